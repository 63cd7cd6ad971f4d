package safety

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/windvane-dev/windvane/test/harness"
)

const claimTemplate = `volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi} } } }]`

const mountsClaim = "volumes: [{name: data, persistentVolumeClaim: {claimName: data} }]"

// database uses the Secret key, and would take its claim data-web-0 with it.
func database() string {
	return workload("StatefulSet", "envFrom: [{secretRef: {name: key} }]", claimTemplate, "persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}")
}

func TestAWorkloadThatLeavesKeepsItsClaimsAndTheirSecrets(t *testing.T) {
	t.Parallel()
	other := strings.Replace(secret, "name: key", "name: other", 1)
	for name, steps := range map[string][][]string{
		"together":     {{service}},
		"secret later": {{secret, claim, withPodSpec(deployment("envFrom: [{secretRef: {name: key} }]"), mountsClaim)}, {claim, deployment("")}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.deploy(shop, chart(secret, other, database()))
			w.awaitField("PersistentVolumeClaim/data-web-0", ".metadata.ownerReferences[0].name", "web")
			wantSame := w.remember("PersistentVolumeClaim/data-web-0", "Secret/key")
			for _, templates := range append(steps, []string{configMap("later")}) {
				w.deploy(shop, chart(templates...))
			}
			w.wantGone("StatefulSet/web", "Secret/other")
			w.wantField("PersistentVolumeClaim/data-web-0", ".metadata.ownerReferences", "")
			w.awaitReport("Kept", "the claims of "+w.named("StatefulSet/web"), w.named("Secret/key")+" (it may be the key")
			w.Must(holds(w.field("Release/"+shop, ".status.keptReasons"), w.named("Secret/key")+" (it may be the key"))
			w.deploy(shop, chart(secret, database()))
			wantSame()
		})
	}
}

func TestPruneDataLetsAWorkloadTakeItsClaimsAndSecrets(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.deploy(shop, chart(secret, database()))
	w.awaitField("PersistentVolumeClaim/data-web-0", ".metadata.ownerReferences[0].name", "web")
	w.deploy(shop, chart(service), "pruneData: true")
	w.wantGone("Secret/key")
	w.AwaitGone("data-web-0", &corev1.PersistentVolumeClaim{})
}

func TestANamespaceStaysForTheClaimsThatAStatefulSetLeavesInIt(t *testing.T) {
	t.Parallel()
	for policy, stays := range map[string]bool{"Retain": true, "Delete": false} {
		t.Run(policy, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			inner := w.Namespace + "-data"
			set := workload("StatefulSet", "", claimTemplate, "persistentVolumeClaimRetentionPolicy: {whenDeleted: "+policy+"}")
			w.deploy(shop, chart(namespace(inner), strings.Replace(set, "name: web}", "name: web, namespace: "+inner+"}", 1)))
			w.Eventually("the claim to have its owner", func() error {
				var claim corev1.PersistentVolumeClaim
				w.Must(w.Client.Get(t.Context(), client.ObjectKey{Namespace: inner, Name: "data-web-0"}, &claim))
				return harness.Equal(len(claim.OwnerReferences) == 0, stays)
			})
			w.uninstall()
			var left corev1.Namespace
			w.Must(harness.Equal(w.Exists(inner, &left) && left.DeletionTimestamp == nil, stays))
			if stays {
				w.awaitReport("Uninstalled", "it holds PersistentVolumeClaim "+inner+"/data-web-0")
			}
		})
	}
}

func TestAHookThatMayNotBeReplacedKeepsItsKeyInAReinstall(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	key := `{apiVersion: v1, kind: Secret, metadata: {name: key, %s}, stringData: {key: "{{ randAlphaNum 24 }}"} }`
	files := chart(fmt.Sprintf(key, hookAt("pre-install", "helm.sh/hook-delete-policy: hook-failed")), service)
	w.deploy(shop, files)
	first := w.field("Secret/key", ".data.key")
	w.uninstall()
	w.deploy(shop, files)
	w.wantField("Secret/key", ".data.key", first)
	w.awaitReport("Kept", w.named("Secret/key"), "forbids replacing")
}

func TestAnObjectThatBecomesAHookIsPrunedOnlyIfAnInstallWouldNotLeaveIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.deploy(shop, chart(configMap("install"), configMap("kept"), configMap("upgrade"), configMap("test"), configMap("reused")))
	wantSame := w.remember("ConfigMap/install", "ConfigMap/kept", "ConfigMap/reused")
	w.deploy(shop, chart(
		configMap("install", hookAt("pre-install")), configMap("kept", hookAt("test", "helm.sh/resource-policy: keep")),
		configMap("upgrade", hookAt("pre-upgrade")), configMap("test", hookAt("test")),
		configMap("reused", hookAt("pre-upgrade", "helm.sh/hook-delete-policy: hook-failed")),
	))
	wantSame()
	w.read("ConfigMap/upgrade")
	w.wantGone("ConfigMap/test")
	w.awaitReport("Kept", "the chart has it as a hook")
}

func TestAFinishedHookDoesNotHoldAClaimThatIsUninstalled(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	mounting := strings.Replace(job(hookAt("post-install"), ""), "restartPolicy", mountsClaim+", restartPolicy", 1)
	w.deploy(shop, chart(claim, mounting, hookJob("name: other", "post-install", 0)))
	w.uninstall()
	w.wantGone("PersistentVolumeClaim/data")
	w.read("Job/other")
}

func TestAClaimThatAKeptWorkloadMountsIsKept(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.deploy(shop, chart(claim, withPodSpec(strings.Replace(deployment(""), "name: web}", "name: web, "+keep+" }", 1), mountsClaim)))
	wantSame := w.remember("PersistentVolumeClaim/data")
	w.uninstall()
	wantSame()
	w.awaitReport("Uninstalled", w.named("Deployment/web")+" stays, and mounts it")
}
