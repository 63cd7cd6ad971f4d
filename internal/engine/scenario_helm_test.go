package engine_test

import (
	"encoding/base64"
	"encoding/json"
	"maps"
	"strconv"
	"time"

	"helm.sh/helm/v4/pkg/release/common"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
	"github.com/windvane-dev/windvane/internal/render"
)

// What the Helm CLI leaves in a cluster is written here directly. The real one runs in test/recovery.

func recordRef(number int) kube.Ref { return record.Store{Release: shop}.Ref(number) }

// helm does `helm upgrade --install` or `helm rollback` with no hooks, or leaves a record as one that is under way has it.
func (w *world) helm(c *command) {
	history := w.history()
	number := 1
	if head := history.Head(); head != nil {
		number = head.Number + 1
	}
	var next *helmrelease.Release
	switch c.args[0] {
	case "leaves":
		w.putHelmRecord(w.render(w.chart, number), common.Status(c.args[1]), history.Claim())
		return
	case "rollback":
		target, err := strconv.Atoi(c.args[1])
		w.must(err)
		next = w.readRecord(target)
		next.Version = number
	case "install", "upgrade":
		next = w.render(w.chart, number)
	default:
		w.t.Fatalf("helm %s is not known", c.args[0])
	}
	w.applyAsHelm(next.Manifest)
	for _, revision := range history {
		if revision.Deployed() {
			w.putHelmRecord(w.readRecord(revision.Number), common.StatusSuperseded, revision.Owner)
		}
	}
	w.putHelmRecord(next, common.StatusDeployed, history.Claim())
}

func (w *world) render(chart *testChart, number int) *helmrelease.Release {
	request := render.Request{Chart: chart.Chart, Name: shop.Name, Namespace: namespace, Revision: number, IsUpgrade: number > 1, KubeVersion: "v1.35.0", APIVersions: []string{}}
	result, err := render.NewInProcess().Render(w.t.Context(), request)
	w.must(err)
	return &helmrelease.Release{Name: shop.Name, Namespace: namespace, Version: number, Chart: chart.Helm, Manifest: result.Manifest, Hooks: result.Hooks}
}

func (w *world) applyAsHelm(manifest string) {
	objects, err := apply.Parse(manifest)
	w.must(err)
	for _, object := range objects {
		object.Set(kube.ManagedByHelm, "metadata", "labels", kube.ManagedByLabel)
		object.Set(shop.Name, "metadata", "annotations", kube.ReleaseNameAnnotation)
		object.Set(namespace, "metadata", "annotations", kube.ReleaseNamespaceAnnotation)
		w.write(w.ref(object.Ref.Kind+"/"+object.Ref.Name), kube.Write{Patch: types.ApplyPatchType, Manager: kube.FieldManager, Body: object.Body})
	}
}

func (w *world) readRecord(number int) *helmrelease.Release {
	var secret corev1.Secret
	_, err := w.kubectl.Get(w.t.Context(), recordRef(number), &secret)
	w.must(err)
	stored, err := record.DecodeRelease(secret.Data["release"])
	w.must(err)
	return stored
}

// putHelmRecord writes a record as Helm does: with no journal, and with the labels of the claim passed on.
func (w *world) putHelmRecord(stored *helmrelease.Release, status common.Status, claim record.Owner) {
	stored.Info = &helmrelease.Info{Status: status, LastDeployed: time.Now()}
	w.putRecord(stored.Version, w.recordSecret(stored, claim))
}

func (w *world) recordSecret(stored *helmrelease.Release, claim record.Owner) *corev1.Secret {
	text, err := json.Marshal(stored)
	w.must(err)
	labels := map[string]string{"owner": "helm", "name": shop.Name, "version": strconv.Itoa(stored.Version), "status": stored.Info.Status.String()}
	if !claim.IsZero() {
		const prefix = "windvane.dev/owner-"
		maps.Copy(labels, map[string]string{prefix + "group": claim.Group, prefix + "kind": claim.Kind, prefix + "namespace": claim.Namespace, prefix + "name": claim.Name})
	}
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: recordRef(stored.Version).Name, Labels: labels},
		Type:       "helm.sh/release.v1",
		Data:       map[string][]byte{"release": base64.StdEncoding.AppendEncode(nil, text)},
	}
}

func (w *world) putRecord(number int, secret *corev1.Secret) {
	w.write(recordRef(number), kube.Write{Body: secret, Update: w.look(recordRef(number)) != nil, Manager: "Helm"})
}
