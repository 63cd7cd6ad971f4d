package recovery_test

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
	"github.com/windvane-dev/windvane/internal/sandbox/node"
	"github.com/windvane-dev/windvane/test/harness"
)

func TestAnObjectIsRestoredEachTimeItIsDeleted(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.installed()
	for range 3 {
		s.Delete("shop", &corev1.ConfigMap{})
		s.Await("shop", &corev1.ConfigMap{})
	}
	s.WantHistory("shop", "deployed")
}

func TestAnObjectThatHasLostItsMarksStillCountsForHealth(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.StartController()
	s.want("drift: {mode: Ignore}")
	s.AwaitReady("shop")
	s.Patch("shop", &appsv1.Deployment{}, `{"metadata":{"annotations":null}}`)
	s.Pods.CrashLoop(node.Named("shop"))
	s.AwaitCondition("shop", harness.Release(), "Ready", metav1.ConditionFalse, "CrashLoopBackOff")
}

// withWidget publishes the shop with a CRD in crds/ and an instance in its first version, and returns the CRD's group.
func (s *shop) withWidget() string {
	s.t.Helper()
	group := s.Namespace + ".example.com"
	s.Publish("shop", "1.0.0", s.chart.With(chartrepo.Files{
		"crds/widget.yaml": strings.ReplaceAll(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.GROUP}
spec:
  group: GROUP
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - {name: v1, served: true, storage: false, schema: {openAPIV3Schema: {type: object}}}
    - {name: v2, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
`, "GROUP", group),
		"templates/widget.yaml": "{apiVersion: " + group + "/v1, kind: Widget, metadata: {name: shop}}",
	}))
	return group
}

func TestADeletedCRDComesBackWithItsInstance(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	group := s.withWidget()
	s.installed()
	before := s.UID("shop", harness.Kind(group+"/v1", "Widget"))
	s.Delete("widgets."+group, &apiextensionsv1.CustomResourceDefinition{})
	s.Eventually("a new Widget", func() error {
		widget := harness.Kind(group+"/v1", "Widget")
		if err := s.TryGet("shop", widget); err != nil {
			return err
		}
		return harness.Equal(widget.GetUID() != before, true)
	})
	s.AwaitReady("shop")
	s.WantHistory("shop", "deployed")
}

func TestAnUninstallFindsAnObjectWhoseVersionIsNoLongerServed(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	group := s.withWidget()
	s.StartController()
	s.want("drift: {mode: Ignore}")
	s.AwaitReady("shop")
	s.Kubectl("patch", "crd", "widgets."+group, "--type=json", "-p", `[{"op":"replace","path":"/spec/versions/0/served","value":false}]`).Run()
	s.Eventually("the version to go", func() error { return harness.Equal(s.TryGet("shop", harness.Kind(group+"/v1", "Widget")) != nil, true) })
	s.Delete("shop", harness.Release())
	s.AwaitGone("shop", harness.Release())
	s.Must(harness.Equal(s.Exists("shop", harness.Kind(group+"/v2", "Widget")), false))
}

func TestANamespaceWithAnotherReleasesObjectIsKept(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	shared := s.Namespace + "-shared"
	s.Publish("shop", "1.0.0", chartrepo.Files{"templates/namespace.yaml": "{apiVersion: v1, kind: Namespace, metadata: {name: " + shared + "}}"})
	s.Publish("guest", "1.0.0", chartrepo.Files{"templates/data.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: data, namespace: " + shared + "}}"})
	s.installed()
	s.Apply(s.ReleaseYAML("guest", "1.0.0"))
	s.AwaitReady("guest")
	s.Delete("shop", harness.Release())
	s.AwaitGone("shop", harness.Release())
	var namespace corev1.Namespace
	s.Get(shared, &namespace)
	s.Must(harness.Equal(namespace.Status.Phase, corev1.NamespaceActive))
}
