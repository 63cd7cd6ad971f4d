package production

import (
	"fmt"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
	"github.com/windvane-dev/windvane/internal/sandbox/proxy"
	"github.com/windvane-dev/windvane/test/harness"
)

func (s *scenario) editMessage(configMap, message string) {
	s.t.Helper()
	s.Patch(configMap, &corev1.ConfigMap{}, fmt.Sprintf(`{"data":{"message":%q}}`, message))
}

// awaitDrift waits until status.drift has every text or, with none, is empty.
func (s *scenario) awaitDrift(name string, texts ...string) {
	s.t.Helper()
	s.Eventually("the drift of "+name, func() error {
		drift := strings.Join(s.release(name).Status.Drift, "\n")
		if len(texts) == 0 {
			return harness.Equal(drift, "")
		}
		return holdsAll(drift, texts...)
	})
}

func TestDriftIsRestoredAndWhatOthersAddIsLeft(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.mutate("deployments", `[{"op":"add","path":"/spec/template/spec/containers/0/env","value":[{"name":"INJECTED","value":"yes"}]}]`)
	s.publishApp("shop", chartrepo.Files{"templates/more.yaml": `{apiVersion: v1, kind: Secret, metadata: {name: key}, stringData: {key: {{ randAlphaNum 20 | quote }}}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: seed}
spec: {ttlSecondsAfterFinished: 0, template: {spec: {restartPolicy: Never, containers: [{name: seed, image: seed}]}}}`})
	c := s.StartController()
	s.Apply(s.ReleaseYAML("shop", "1.0.0", "values: {tag: v1, migrate: true}"))
	s.AwaitReady("shop")
	s.AwaitGone("seed", &batchv1.Job{})
	key := func() string {
		var secret corev1.Secret
		s.Get("key", &secret)
		return string(secret.Data["key"])
	}
	original := key()

	s.timed("until a deleted Deployment is back", func() {
		s.Delete("shop", &appsv1.Deployment{})
		s.Await("shop", &appsv1.Deployment{})
	})
	s.timed("until an edited Secret is restored", func() {
		s.Patch("key", &corev1.Secret{}, `{"stringData":{"key":"edited"}}`)
		s.Eventually("the first key", func() error { return harness.Equal(key(), original) })
	})
	s.awaitEvent("DriftCorrected", "Deployment", "was deleted")
	s.awaitEvent("DriftCorrected", "data.key")
	s.AwaitStarts("shop", 2)
	s.AwaitReady("shop")

	s.awaitSilence(c.Proxy, proxy.Writes, 2*time.Second)
	s.Must(harness.Equal(s.deployment("shop").Spec.Template.Spec.Containers[0].Env[0].Name, "INJECTED"))
	s.wantAbsent("seed", &batchv1.Job{})
	s.WantStarts("seed", 1)
	s.WantStarts("shop-migrate", 1)
	s.WantHistory("shop", "deployed")
}

func TestDriftIsRestoredWhenAWebhookRewritesTheChartsOwnField(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.mutate("configmaps", `[{"op":"add","path":"/data/version","value":"rewritten"}]`)
	c := s.StartController()
	s.app("shop")
	s.AwaitReady("shop")

	s.editMessage("shop", "edited")
	s.awaitData("shop", "message", "hello")
	s.awaitSilence(c.Proxy, proxy.Writes, 2*time.Second)
	s.wantData("shop", "version", "rewritten")
	s.awaitDrift("shop")
}

func TestDriftWhileTheControllerWasDownIsRestored(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	c := s.StartController()
	s.app("edited")
	s.app("unlabelled")
	s.AwaitReady("edited")
	s.AwaitReady("unlabelled")
	c.Kill()

	s.editMessage("edited", "edited")
	s.Patch("unlabelled", &corev1.ConfigMap{}, `{"metadata":{"labels":null},"data":{"message":null}}`)
	s.StartController()
	s.awaitData("edited", "message", "hello")
	s.awaitData("unlabelled", "message", "hello")
	s.WantHistory("edited", "deployed")
}

func TestReportedDriftIsLeftAsItIs(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.StartController()
	s.app("ignored", "drift: {mode: Ignore}")
	s.app("shop", "drift: {mode: Report}")
	s.AwaitReady("ignored")
	s.AwaitReady("shop")

	s.editMessage("ignored", "edited")
	s.editMessage("shop", "edited")
	s.awaitDrift("shop", "ConfigMap", "data.message", "by scenario")
	s.awaitEvent("shop DriftDetected", "data.message")
	s.AwaitReady("shop")
	s.wantData("shop", "message", "edited")

	s.editMessage("shop", "hello")
	s.awaitDrift("shop")
	s.Delete("shop", &corev1.ConfigMap{})
	s.awaitDrift("shop", "was deleted")
	s.app("shop")
	s.awaitData("shop", "message", "hello")
	s.awaitDrift("shop")
	s.WantHistory("shop", "deployed")

	s.wantData("ignored", "message", "edited")
	s.awaitDrift("ignored")
}

func TestAnIgnoreRuleHoldsInRepairsAndUpgrades(t *testing.T) {
	t.Parallel()
	const rules = "drift: {ignore: [{paths: [/data/message], target: {kind: ConfigMap}}, {paths: [/spec/replicas]}]}"
	s := newScenario(t)
	s.StartController()
	s.app("shop", rules, "values: {tag: v1}")
	s.AwaitReady("shop")
	s.wantData("shop", "message", "hello")

	s.Patch("shop", &appsv1.Deployment{}, `{"spec":{"replicas":2}}`)
	s.Patch("shop", &corev1.ConfigMap{}, `{"data":{"message":"theirs","version":"edited"}}`)
	s.awaitData("shop", "version", "1.0.0")
	s.wantData("shop", "message", "theirs")

	s.app("shop", rules, "values: {tag: v2, message: ours}")
	s.AwaitReady("shop")
	s.Must(harness.Equal(s.image("shop"), "app:v2"))
	s.Must(harness.Equal(*s.deployment("shop").Spec.Replicas, 2))
	s.wantData("shop", "message", "theirs")

	s.app("shop", "drift: {ignore: [{paths: [spec.replicas]}]}", "values: {tag: v2, message: ours}")
	s.AwaitStalled("shop", "InvalidSpec", "spec.drift.ignore[0]")
	s.wantData("shop", "message", "theirs")
}

func TestAFightOverAFieldIsSlowedAndReported(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	c := s.StartController()
	s.app("shop")
	s.AwaitReady("shop")

	s.Eventually("the fight to be reported", func() error {
		s.Kubectl("patch", "configmap", "shop", "-p", `{"data": {"message": "theirs"}}`).Run() // a program would be given the field
		return holdsAll(strings.Join(s.release("shop").Status.Drift, ""), "data.message", "by kubectl-patch", "again and again")
	})
	repairs := c.Proxy.Requests(func(r proxy.Request) bool { return proxy.Writes(r) && r.Resource == "configmaps" })
	if len(repairs) > 7 {
		t.Errorf("the ConfigMap was written %d times before the fight was reported", len(repairs))
	}
	s.awaitData("shop", "message", "hello")

	s.app("shop", "drift: {ignore: [{paths: [/data/message]}]}")
	s.AwaitReady("shop")
	s.editMessage("shop", "theirs")
	s.awaitSilence(c.Proxy, proxy.Writes, time.Second)
	s.awaitDrift("shop")
	s.wantData("shop", "message", "theirs")
}
