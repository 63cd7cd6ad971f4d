package safety

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/windvane-dev/windvane/internal/sandbox/node"
	"github.com/windvane-dev/windvane/internal/sandbox/proxy"
)

// statefulSet is called web, and runs the image web with this tag.
func statefulSet(tag string, spec ...string) string {
	return strings.Replace(workload("StatefulSet", "", spec...), "image: web", "image: 'web:"+tag+"'", 1)
}

const podImage = ".spec.containers[0].image"

// awaitPod waits until a Pod of that name has the image web with this tag.
func (w *world) awaitPod(name, tag string) {
	w.t.Helper()
	w.Eventually(name+" to have the tag "+tag, func() error {
		image, err := w.Kubectl("get", "pod", name, "-o", "jsonpath={"+podImage+"}").Try()
		if err != nil {
			return err
		}
		return holds(image, "web:"+tag)
	})
}

func TestAStatefulSetRecoversFromABadImage(t *testing.T) {
	t.Parallel()
	const replicas = "replicas: 2"
	t.Run("by a corrected revision", func(t *testing.T) {
		t.Parallel()
		w := newWorld(t)
		w.deploy(shop, chart(statefulSet("1", replicas)))
		w.ask(shop, chart(statefulSet(node.MissingTag, replicas)))
		w.awaitPod("web-1", node.MissingTag)
		w.deploy(shop, chart(statefulSet("2", replicas)))
		w.wantField("Pod/web-0", podImage, "web:2")
		w.awaitReport("PodReplaced", w.named("Pod/web-1"))
	})
	t.Run("in its first install", func(t *testing.T) {
		t.Parallel()
		w := newWorld(t)
		const strategy = "updateStrategy: {type: RollingUpdate}"
		w.ask(shop, chart(statefulSet(node.MissingTag, replicas, strategy)))
		w.awaitPod("web-0", node.MissingTag)
		w.deploy(shop, chart(statefulSet("1", replicas, strategy)))
	})
	t.Run("by --atomic", func(t *testing.T) {
		t.Parallel()
		w := &world{Scenario: suite.Scenario(t), t: t, versions: map[string]int{}}
		w.Windvane("deploy", shop, w.publish(shop, chart(statefulSet("1", replicas)))).Run()
		wantSame := w.remember("Pod/web-0")
		output, err := w.Windvane("deploy", shop, w.publish(shop, chart(statefulSet(node.MissingTag, replicas))), "--atomic", "--timeout=15s").Try()
		if err == nil {
			t.Fatalf("the bad image was deployed: %s", output)
		}
		w.WantHistory(shop, "superseded", "failed", "deployed")
		w.wantField("Pod/web-1", podImage, "web:1")
		wantSame()
	})
}

func TestAnOutdatedPodThatMayNotBeDeletedComesWithTheCommand(t *testing.T) {
	t.Parallel()
	for name, prepare := range map[string]func(*world) (badTag, spec string){
		"it runs": func(w *world) (string, string) {
			w.Pods.Hold(node.Image("web:unready"))
			return "unready", ""
		},
		"the account lacks the right": func(w *world) (string, string) {
			w.grant(`"",apps secrets,statefulsets '*'`, `"" pods get,list,watch`)
			return node.MissingTag, "serviceAccountName: deployer"
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			badTag, spec := prepare(w)
			w.ask(shop, chart(statefulSet(badTag)), spec)
			w.awaitPod("web-0", badTag)
			wantSame := w.remember("Pod/web-0")
			w.ask(shop, chart(statefulSet("2")), spec, "timeout: 4s")
			stalled := w.AwaitStalled(shop, "outdated "+w.named("Pod/web-0"))
			wantSame()
			w.follow(stalled.Message, "to replace it")
			w.AwaitReady(shop)
		})
	}
}

func TestAPodThatHasServedIsNotGivenUpForOneThatFails(t *testing.T) {
	t.Parallel()
	for name, update := range map[string]struct{ tag, strategy string }{
		"the new Pod is not ready":  {node.MissingTag, "{}"},
		"it is below the partition": {"2", "{rollingUpdate: {partition: 1} }"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.deploy(shop, chart(statefulSet("1", "replicas: 2")))
			w.ask(shop, chart(statefulSet(update.tag, "replicas: 2", "updateStrategy: "+update.strategy)))
			w.awaitPod("web-1", update.tag)
			wantSame := w.remember("Pod/web-0")
			w.Pods.CrashLoop(node.Named("web-0"))
			w.awaitField("Pod/web-0", ".status.containerStatuses[0].state.waiting.reason", "CrashLoopBackOff")
			if update.tag == node.MissingTag {
				w.awaitMessage("ImagePullBackOff", "outdated "+w.named("Pod/web-0"), "kubectl delete")
			}
			w.Consistently("the Pod to stay", 5*time.Second, func() error { wantSame(); return nil })
		})
	}
}

// storageClass makes a class for this test alone, and returns its name.
func (w *world) storageClass(settings string) string {
	w.t.Helper()
	w.create(fmt.Sprintf(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: %s}, provisioner: example.com/disks, %s}`, w.Namespace, settings))
	return w.Namespace
}

func withClaims(class, size string, replicas int) string {
	return statefulSet("1", fmt.Sprintf(`replicas: %d, volumeClaimTemplates: [{metadata: {name: data},
  spec: {accessModes: [ReadWriteOnce], storageClassName: %s, resources: {requests: {storage: %s} } } }]`, replicas, class, size))
}

const claimSize = ".spec.resources.requests.storage"

func TestALargerClaimTemplateGrowsTheClaimsAndRestartsNoPod(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	class := w.storageClass("allowVolumeExpansion: true")
	w.create(strings.Replace(claim, "name: data", "name: data-web-20260101", 1))
	w.deploy(shop, chart(withClaims(class, "1Gi", 3)))
	w.deploy(shop, chart(withClaims(class, "1Gi", 2)))
	w.awaitField("PersistentVolumeClaim/data-web-1", ".status.phase", "Bound")
	w.patch("PersistentVolumeClaim/data-web-1", `{"spec": {"resources": {"requests": {"storage": "9Gi"}}}}`)
	wantSame := w.remember("Pod/web-0", "Pod/web-1", "PersistentVolumeClaim/data-web-0")

	crash := w.controller.Proxy.On(proxy.Is("delete", "statefulsets", ""), proxy.CutAfter())
	w.ask(shop, chart(withClaims(class, "2Gi", 2)), "recreate: true")
	w.AwaitHit(crash)
	w.restart()
	w.AwaitReady(shop)
	for name, size := range map[string]string{"data-web-0": "2Gi", "data-web-1": "9Gi", "data-web-2": "2Gi", "data-web-20260101": "1Gi"} {
		w.wantField("PersistentVolumeClaim/"+name, claimSize, size)
	}
	wantSame()
	w.WantStarts("web", 3)
}

func TestAClaimThatCannotGrowLeavesItsStatefulSetAlone(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	class := w.storageClass("allowVolumeExpansion: false")
	w.deploy(shop, chart(withClaims(class, "1Gi", 1)))
	w.awaitField("PersistentVolumeClaim/data-web-0", ".status.phase", "Bound")
	w.ask(shop, chart(withClaims(class, "2Gi", 1)), "recreate: true")
	w.AwaitStalled(shop, w.named("PersistentVolumeClaim/data-web-0"), "growing it to 2Gi", "support resize")
	w.wantNoDeletes()
}
