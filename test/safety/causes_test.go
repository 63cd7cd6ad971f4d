package safety

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/windvane-dev/windvane/internal/sandbox/node"
	"github.com/windvane-dev/windvane/internal/sandbox/proxy"
	"github.com/windvane-dev/windvane/test/harness"
)

// awaitMessage waits until the Release is not Ready with a message that holds every text, and returns that.
func (w *world) awaitMessage(texts ...string) string {
	w.t.Helper()
	return w.AwaitCondition(shop, harness.Release(), "Ready", metav1.ConditionFalse, texts...).Message
}

// awaitScheduledPod returns the one Pod that has a node.
func (w *world) awaitScheduledPod() *corev1.Pod {
	w.t.Helper()
	var pods corev1.PodList
	w.Eventually("a Pod to be scheduled", func() error {
		w.Must(w.Client.List(w.t.Context(), &pods, client.InNamespace(w.Namespace), client.MatchingFields{"spec.nodeName": node.Name}))
		return harness.Equal(len(pods.Items), 1)
	})
	return &pods.Items[0]
}

func TestTheNewPodIsBlamedAndNotAFormerOne(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.Pods.Hold(node.Named("web"))
	w.ask(shop, chart(deployment("resources: {requests: {cpu: 2000} }")))
	w.awaitMessage("Unschedulable", "Insufficient cpu")

	w.ask(shop, chart(deployment("")))
	pod := w.awaitScheduledPod()
	w.awaitMessage(w.named("Pod/"+pod.Name), "container web is running, but not ready")
	w.Must(w.Client.Create(t.Context(), &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: w.Namespace, Name: "probe"},
		InvolvedObject: corev1.ObjectReference{Kind: "Pod", Namespace: w.Namespace, Name: pod.Name, UID: pod.UID},
		Type:           corev1.EventTypeWarning, Reason: "Unhealthy", Message: "Readiness probe failed: login with hunter2: connection refused",
	}))
	if message := w.awaitMessage("its readiness probe fails (connection refused)"); strings.Contains(message, "hunter2") {
		t.Errorf("the probe's output is shown: %s", message)
	}
}

func TestARefusalOfPodsIsNamed(t *testing.T) {
	t.Parallel()
	refusals := map[string]func(*world){
		"violates PodSecurity": func(w *world) {
			w.Kubectl("label", "namespace", w.Namespace, "pod-security.kubernetes.io/enforce=restricted").Run()
		},
		"exceeded quota": func(w *world) {
			w.create(`{apiVersion: v1, kind: ResourceQuota, metadata: {name: none}, spec: {hard: {pods: "0"} } }`)
			w.Eventually("the quota to hold", func() error {
				output, _ := w.Kubectl("get", "resourcequota", "none", "-o", "jsonpath={.status.used.pods}").Try()
				return holds(output, "0")
			})
		},
	}
	for kind, object := range map[string]string{
		"Deployment": deployment(""), "StatefulSet": workload("StatefulSet", ""), "DaemonSet": workload("DaemonSet", ""),
		"hook": job(hookAt("pre-install"), ""), "hook with a deadline": job(hookAt("pre-install"), "activeDeadlineSeconds: 1"),
	} {
		for cause, refuse := range refusals {
			t.Run(kind+" "+cause, func(t *testing.T) {
				t.Parallel()
				w := newWorld(t)
				refuse(w)
				w.ask(shop, chart(object))
				w.awaitMessage("its Pods are refused: " + cause)
			})
		}
	}
}

func TestAClaimThatWaitsForItsFirstConsumerHoldsNothingUp(t *testing.T) {
	t.Parallel()
	for name, spec := range map[string]string{"by its class": "", "by its Events": "serviceAccountName: deployer"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.grant(`"",batch secrets,persistentvolumeclaims,events,jobs '*'`)
			class := w.storageClass("volumeBindingMode: WaitForFirstConsumer")
			lazy := strings.Replace(claim, "spec: {", fmt.Sprintf("spec: {storageClassName: %s, ", class), 1)
			w.deploy(shop, chart(lazy), spec)
			w.wantField("PersistentVolumeClaim/data", ".status.phase", "Pending")

			consumer := strings.Replace(job(hookAt("post-upgrade"), ""), "restartPolicy:", "volumes: [{name: data, persistentVolumeClaim: {claimName: data} }], restartPolicy:", 1)
			w.deploy(shop, chart(lazy, consumer), spec)
			w.awaitField("PersistentVolumeClaim/data", ".status.phase", "Bound")
		})
	}
}

func TestAnInputsOldErrorIsGoneBeforeTheChartIsApplied(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.ask(shop, chart(service), "valuesFrom: [{kind: ConfigMap, name: values}]")
	w.AwaitCondition(shop, harness.Release(), "Ready", metav1.ConditionFalse, "ConfigMap")
	applying := w.controller.Proxy.On(proxy.Is("patch", "services", ""), proxy.Hold())
	w.create(`{apiVersion: v1, kind: ConfigMap, metadata: {name: values}, data: {values.yaml: "a: b"} }`)
	w.AwaitHit(applying)
	ready, err := w.Condition(shop, harness.Release(), "Ready", metav1.ConditionFalse)
	w.Must(err)
	w.Must(harness.Equal(ready.Reason, "Progressing"))
	applying.Remove()
	w.AwaitReady(shop)
}
