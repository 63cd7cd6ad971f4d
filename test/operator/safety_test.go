package operator

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/windvane-dev/windvane/internal/sandbox/node"
	"github.com/windvane-dev/windvane/internal/sandbox/proxy"
	"github.com/windvane-dev/windvane/test/harness"
)

func TestGarbageCollectionHasNoHoldOnWhatIsKept(t *testing.T) {
	t.Parallel()
	s := newScenario(t, "App")
	s.run()
	s.deploy("data: true")
	var kept corev1.ConfigMap
	var claim corev1.PersistentVolumeClaim
	s.Get("kept", &kept)
	s.Get(name, &claim)
	want(t, "ownerReferences", len(kept.OwnerReferences)+len(claim.OwnerReferences)+len(s.History(name)[0].Secret.OwnerReferences), 0)
	want(t, "its owner", kept.Annotations["operator-sdk/primary-resource"], s.Namespace+"/shop")
	want(t, "its owner's kind", kept.Annotations["operator-sdk/primary-resource-type"], "App.test.windvane.dev")
	s.remove()
	want(t, "the kept ConfigMap", s.UID("kept", &corev1.ConfigMap{}), kept.UID)
}

// ownCRD gives the scenario a kind of its own, which is App with the edits of a strings.Replacer.
func (s *scenario) ownCRD(kind string, edits ...string) (crdName string) {
	app, _, _ := strings.Cut(crds, "---")
	plural := strings.ToLower(kind) + "s"
	s.kind = kind
	s.Must(s.Sandbox.InstallCRDs(s.t.Context(), strings.NewReplacer(append(edits, "App", kind, "apps", plural)...).Replace(app)))
	s.Apply(strings.ReplaceAll(rights, "strictapps", plural))
	return plural + ".test.windvane.dev"
}

func TestDeletingTheCRDLeavesTheReleasesRunning(t *testing.T) {
	t.Parallel()
	s := newScenario(t, "")
	crd := s.ownCRD("Doomed")
	s.run()
	s.deploy("")
	s.Delete(crd, &apiextensionsv1.CustomResourceDefinition{})
	s.AwaitGone(crd, &apiextensionsv1.CustomResourceDefinition{})
	s.WantHistory(name, "deployed")
	var config corev1.ConfigMap
	s.Get(name, &config)
	want(t, "ownerReferences", len(config.OwnerReferences), 0)
}

func TestAStatusThatAnyoneCanWriteIsNotBelieved(t *testing.T) {
	t.Parallel()
	s := newScenario(t, "")
	s.ownCRD("Plain", "subresources: {status: {}}", "")
	s.run()
	s.Apply("{apiVersion: " + apiVersion + ", kind: Plain, metadata: {name: shop}, status: {windvane: {release: elsewhere/other}}}")
	s.awaitEvent("NoStatusSubresource")
	s.AwaitHistory(name, "deployed")
	s.remove()
	s.WantHistory(name)
}

// The operator has an administrator's rights here, so only its distrust stands in the way.
func TestAForgedRecordIsNeverApplied(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"App", "StrictApp"} {
		for _, state := range []string{"deployed", "pending", "deleted"} {
			t.Run(kind+"/"+state, func(t *testing.T) {
				t.Parallel()
				testForgery(newScenario(t, kind), state)
			})
		}
	}
}

func testForgery(s *scenario, state string) {
	first := s.StartController(s.watchesFile())
	if state == "pending" {
		s.Pods.Hold(node.Named("migrate"))
		s.setSpec("hooks: pre-install")
		s.AwaitStarts("migrate", 1)
	} else {
		s.deploy("")
	}
	first.Kill()

	binding := fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: %s},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}}`, s.Namespace)
	record := s.History(name)[0].Secret
	s.rewrite(&record, func(release map[string]any) {
		release["manifest"] = fmt.Sprintf("%s\n---\n%s\n", release["manifest"], binding)
		if state == "deleted" {
			release["hooks"] = []any{map[string]any{"name": s.Namespace, "kind": "ClusterRoleBinding", "manifest": binding, "events": []string{"pre-delete"}}}
		}
	})
	s.Must(s.Client.Update(s.t.Context(), &record))
	switch state {
	case "deployed":
		s.Delete(name, &corev1.ConfigMap{}) // so that the record is needed
	case "deleted":
		s.Delete(name, s.empty())
	}

	second := s.StartController(s.watchesFile())
	s.Pods.Release(node.Named("migrate"))
	if state == "deleted" {
		s.AwaitGone(name, s.empty())
	} else {
		s.awaitSetting("greeting", "hello")
		s.Eventually("a new revision", func() error { return harness.Equal(len(s.History(name)), 2) })
		s.await("Ready")
	}
	want(s.t, "the binding exists", s.Exists(s.Namespace, &rbacv1.ClusterRoleBinding{}), false)
	for _, request := range second.Proxy.Requests(proxy.Writes) {
		if request.Resource == "clusterrolebindings" {
			s.t.Errorf("it sent %s", request)
		}
	}
}
