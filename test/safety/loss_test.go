package safety

import (
	"fmt"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/windvane-dev/windvane/api/v1alpha1"
	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
	"github.com/windvane-dev/windvane/internal/sandbox/proxy"
	"github.com/windvane-dev/windvane/test/harness"
)

func TestAnAdoptedServiceOutlivesAFailedInstall(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.create(service)
	wantSame := w.remember("Service/web")
	w.ask(shop, chart(service, refused), "adopt: true", "onFailure: Rollback")
	w.AwaitStalled(shop, "ObjectRefused")
	w.wantField("Service/web", `.metadata.annotations.meta\.helm\.sh/release-name`, shop)
	w.deploy(shop, chart(service))
	wantSame()
	w.wantNoDeletes()
}

func TestAnUnownedObjectIsTakenOnlyWhenAsked(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.create(service)
	wantSame := w.remember("Service/web")
	const everydaySecret = `{apiVersion: v1, kind: Secret, metadata: {name: settings}, stringData: {debug: "true"}}` // the command is not masked for it
	w.ask(shop, chart(configMap("new"), everydaySecret, service))
	w.AwaitStalled(shop, "ObjectExists", w.named("Service/web"), `"adopt":true`)
	w.WantHistory(shop)
	w.wantGone("ConfigMap/new")
	w.uninstall()
	wantSame()
	w.wantField("Service/web", ".metadata.annotations", "")
}

func TestAdoptionNeverTakesAnotherReleasesObject(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.deploy("other", chart(service))
	w.ask(shop, chart(service), "adopt: true")
	w.AwaitStalled(shop, "ObjectExists", "belongs to release "+w.Namespace+"/other")
	w.uninstall()
	w.wantField("Service/web", `.metadata.annotations.meta\.helm\.sh/release-name`, "other")
}

func TestARenamedChartUpgradesInPlace(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	files := chart(claim, deployment(""))
	w.deploy(shop, files)
	wantSame := w.remember("PersistentVolumeClaim/data", "Deployment/web")
	w.publish("store", files)
	w.Apply(w.ReleaseOfYAML(shop, "store", w.version("store")))
	w.AwaitReady(shop)
	w.WantHistory(shop, "superseded", "deployed")
	w.Must(harness.Equal(w.History(shop)[1].Chart.Metadata.Name, "store"))
	wantSame()
	w.WantStarts("web", 1)
}

func TestTheReleasesNameAndNamespaceCannotBeEdited(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for i, edit := range []struct{ field, from, to string }{
		{"releaseName", "", "releaseName: b"},
		{"releaseName", "releaseName: a", "releaseName: b"},
		{"releaseName", "releaseName: a", ""},
		{"targetNamespace", "", "targetNamespace: b"},
		{"targetNamespace", "targetNamespace: a", "targetNamespace: b"},
		{"targetNamespace", "targetNamespace: a", ""},
	} {
		name := fmt.Sprint("edit", i)
		w.Apply(w.ReleaseYAML(name, "1.0.0", "suspend: true", edit.from))
		err := w.TryApply(w.ReleaseYAML(name, "1.0.0", "suspend: true", edit.to))
		if !apierrors.IsInvalid(err) {
			t.Fatalf("from %q to %q: got %v, want a refusal", edit.from, edit.to, err)
		}
		w.Must(holds(err.Error(), edit.field+" is immutable"))
	}
}

func TestDataThatLeavesTheChartStaysAndIsListed(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	space := w.Namespace + "-own"
	volume := fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %s},
  spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, hostPath: {path: /data} } }`, space)
	w.deploy(shop, chart(w.crd(), claim, volume, namespace(space), configMap("old")))
	w.create(w.widget("users", ""))
	wantSame := w.remember(w.crdID(), "Widget/users", "PersistentVolumeClaim/data", "PersistentVolume/"+space, "Namespace/"+space)

	moved := chart(configMap("new")).With(chartrepo.Files{"crds/widgets.yaml": w.crd()})
	for range 2 { // the list outlives the revision that began it
		w.deploy(shop, moved)
		wantSame()
		w.Must(holds(w.field("Release/shop", ".status.kept"), "CustomResourceDefinition.", "PersistentVolumeClaim.", "PersistentVolume.", "Namespace."))
	}
	w.wantGone("ConfigMap/old")
	w.awaitReport("Kept", w.named("PersistentVolumeClaim/data"))
	w.uninstall()
	wantSame()
}

func TestPruneDataDeletesWhatLeavesTheChartButNoCRDInUse(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	space := w.Namespace + "-own"
	w.deploy(shop, chart(w.crd(), claim, namespace(space)))
	w.create(w.widget("users", ""))
	wantSame := w.remember(w.crdID(), "Widget/users")
	w.deploy(shop, chart(configMap("new")), "pruneData: true")
	w.AwaitGone(w.object("PersistentVolumeClaim/data"))
	w.AwaitGone(w.object("Namespace/" + space))
	wantSame()
}

func TestACRDThatMovesToItsDirectoryOutlivesPruneData(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.deploy(shop, chart(w.crd()))
	wantSame := w.remember(w.crdID())
	w.deploy(shop, chart(configMap("new")).With(chartrepo.Files{"crds/widgets.yaml": w.crd()}), "pruneData: true")
	wantSame()
}

func TestAnObjectMovesBetweenReleasesWithoutBeingDeleted(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.deploy(shop, chart(configMap("dropped"), configMap("last"), configMap("own")))
	wantSame := w.remember("ConfigMap/dropped", "ConfigMap/last")
	w.Kubectl("annotate", "--overwrite", "configmap/dropped", "configmap/last", "meta.helm.sh/release-name=other").Run()
	w.deploy("other", chart(configMap("dropped"), configMap("last")))
	w.AwaitReady(shop)

	w.deploy(shop, chart(configMap("own")))
	w.uninstall()
	w.wantGone("ConfigMap/own")
	wantSame()
	w.Delete("other", harness.Release())
	w.AwaitGone("other", harness.Release())
	w.wantGone("ConfigMap/dropped", "ConfigMap/last")
}

func TestDeletingAReleaseLeavesWhatAnotherHasTakenOver(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.deploy(shop, chart(configMap("shared"), configMap("own")))
	wantSame := w.remember("ConfigMap/shared")
	w.Helm3("install", "other", w.publish("other", chart(configMap("shared"))), "--take-ownership").Run()
	w.uninstall()
	w.wantGone("ConfigMap/own")
	wantSame()
}

func TestAPruneSparesANamesakeThatReplacedItsObject(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.deploy(shop, chart(configMap("old"), configMap("own")))
	late := w.controller.Proxy.On(proxy.Is("delete", "configmaps", "old"), proxy.Hold())
	w.ask(shop, chart(configMap("own")))
	w.AwaitHit(late)
	w.Delete(w.object("ConfigMap/old"))
	w.create(configMap("old"))
	wantSame := w.remember("ConfigMap/old")
	late.Remove()
	w.AwaitReady(shop)
	wantSame()
}

func TestTheKeepPolicyHoldsInTheChartAndOnTheLiveObject(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.deploy(shop, chart(configMap("dropped", keep), configMap("stays", keep), configMap("marked"), configMap("plain")))
	w.patch("ConfigMap/marked", `{"metadata":{"annotations":{"helm.sh/resource-policy":"keep"}}}`)
	wantSame := w.remember("ConfigMap/dropped", "ConfigMap/stays", "ConfigMap/marked")
	w.deploy(shop, chart(configMap("stays", keep), configMap("marked"), configMap("plain")))
	w.uninstall()
	w.wantGone("ConfigMap/plain")
	wantSame()
	w.awaitReport("Uninstalled", w.named("ConfigMap/dropped"), w.named("ConfigMap/stays"), w.named("ConfigMap/marked"))
}

func TestDeletingTheReleaseCRDLeavesWorkloadsRunning(t *testing.T) { //nolint:paralleltest // it disturbs the whole cluster
	w := newWorld(t)
	w.deploy(shop, chart(claim, deployment("")))
	wantSame := w.remember("PersistentVolumeClaim/data", "Deployment/web")
	name, crd := w.object("CustomResourceDefinition/releases.windvane.dev")
	var all v1alpha1.ReleaseList
	w.Must(w.Client.List(t.Context(), &all))
	for _, leftover := range all.Items { // earlier tests' controllers have ended
		if leftover.Namespace != w.Namespace {
			w.Must(w.Client.Patch(t.Context(), &leftover, client.RawPatch(types.MergePatchType, []byte(letGo))))
		}
	}
	w.Delete(name, crd)
	w.AwaitGone(name, crd)
	w.Must(w.Sandbox.InstallCRDs(t.Context(), w.Windvane("crds").Run()))

	wantSame()
	w.wantNoDeletes()
	w.restart()
	w.create(w.ReleaseYAML(shop, w.version(shop), "adopt: true"))
	w.AwaitReady(shop)
	w.WantHistory(shop, "deployed")
	w.WantStarts("web", 1)
}

func TestDeletingWithoutCascadeOrWhileSuspendedOrphans(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.deploy(shop, chart(configMap("own")))
	w.Kubectl("delete", "release", shop, "--cascade=orphan", "--wait=false").Run()
	w.awaitReport("Orphaned", shop)
	w.deploy("other", chart(configMap("other")))
	w.specify("other", "suspend: true")
	w.Delete("other", harness.Release())
	w.AwaitGone("other", harness.Release())
	w.WantHistory(shop, "deployed")
	w.WantHistory("other", "deployed")
	w.wantNoDeletes()
}

func TestKeepDataKeepsTheClaimsThatAStatefulSetWouldTakeWithIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	scaledTo := func(replicas string) chartrepo.Files {
		return chart(workload("StatefulSet", "", "replicas: "+replicas, "persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}", "volumeClaimTemplates: ["+claim+"]"))
	}
	w.deploy(shop, scaledTo("2"))
	w.deploy(shop, scaledTo("1"), "deletion: {policy: KeepData}")
	claims := []string{"PersistentVolumeClaim/data-web-0", "PersistentVolumeClaim/data-web-1"}
	wantSame := w.remember(claims...)
	w.uninstall()
	w.AwaitGone(w.object("Pod/web-0"))
	wantSame()
	for _, id := range claims {
		w.wantField(id, ".metadata.ownerReferences", "")
	}
}
