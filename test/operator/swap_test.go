package operator

import (
	"encoding/json"
	"fmt"
	"os"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/windvane-dev/windvane/internal/sandbox"
	"github.com/windvane-dev/windvane/internal/sandbox/node"
	"github.com/windvane-dev/windvane/test/harness"
)

const swapSpec = `hooks: "pre-install,pre-upgrade", data: true, password: first-password`

// original is an operator that Windvane replaces.
type original struct {
	name, variable, finalizer string
	// storesOwner says that its manifests hold the ownerReferences.
	storesOwner bool
}

func operatorSDK() original {
	return original{name: "operator-sdk", variable: "WINDVANE_TEST_OPERATOR_SDK", finalizer: sdkPrefix + "uninstall-release"}
}

func plugins() original {
	return original{name: "plugins", variable: "WINDVANE_TEST_PLUGINS", finalizer: "uninstall-helm-release", storesOwner: true}
}

// imitate leaves an installed release as the original does.
func (o original) imitate(s *scenario) {
	s.setSpec(swapSpec)
	object := s.object()
	args := []string{"install", name, s.chart, "--values", s.WriteFile("values.yaml", "{"+swapSpec+"}")}
	if o.storesOwner {
		args = append(args, "--set", "owner="+string(object.GetUID()))
	}
	s.Helm3(args...).Run()
	reference, err := json.Marshal(metav1.NewControllerRef(object, object.GroupVersionKind()))
	s.Must(err)
	own := func(name string, dependent client.Object) {
		dependent.SetNamespace(s.Namespace)
		dependent.SetName(name)
		patch := fmt.Appendf(nil, `{"metadata": {"ownerReferences": [%s], "labels": {"%schart": "shop"}}}`, reference, sdkPrefix)
		if o.storesOwner {
			patch = fmt.Appendf(nil, `{"metadata": {"ownerReferences": [%s]}}`, reference)
		}
		s.Must(s.Client.Patch(s.t.Context(), dependent, client.RawPatch(types.MergePatchType, patch), client.FieldOwner("helm-operator")))
	}
	for _, dependent := range []client.Object{&corev1.ConfigMap{}, &corev1.Secret{}, &corev1.PersistentVolumeClaim{}, &appsv1.Deployment{}} {
		own(name, dependent)
	}
	record := s.History(name)[0]
	own(record.Secret.Name, &corev1.Secret{})
	s.Patch(name, object, fmt.Sprintf(`{"metadata": {"finalizers": [%q]}}`, o.finalizer))
	object.Object["status"] = map[string]any{
		"conditions":      []any{map[string]any{"type": "Deployed", "status": "True", "reason": "InstallSuccessful", "message": record.Info.Notes}},
		"deployedRelease": map[string]any{"name": name, "manifest": record.Manifest},
	}
	s.Must(s.Client.Status().Update(s.t.Context(), object))
}

// start runs the real binary, or skips the test.
func (o original) start(s *scenario) *harness.Process {
	path := os.Getenv(o.variable)
	if path == "" {
		s.t.Skip(o.variable + " is not set")
	}
	command := s.Program(path, sandbox.ControllerArgs(s.watchesFile(), "--reconcile-period=1s")...)
	command.Cmd.Env = append(command.Cmd.Env, "WATCH_NAMESPACE="+s.Namespace)
	return command.Start()
}

func (o original) install(s *scenario) {
	running := o.start(s)
	s.setSpec(swapSpec)
	s.await("Deployed")
	running.Terminate()
}

func eachOriginal(t *testing.T, test func(*scenario, original)) {
	t.Helper()
	for _, o := range []original{operatorSDK(), plugins()} {
		t.Run(o.name, func(t *testing.T) {
			t.Parallel()
			test(newScenario(t, "App"), o)
		})
	}
}

// takeOver starts Windvane on a settled release, and checks that nothing happens to it.
func (s *scenario) takeOver() *harness.Controller {
	s.AwaitStarts(name, 1)
	windvane := s.run()
	s.await("Ready")
	s.WantHistory(name, "deployed")
	s.wantUndisturbed()
	s.wantHidden("first-password", windvane.Log())
	var claim corev1.PersistentVolumeClaim
	s.Get(name, &claim)
	want(s.t, "ownerReferences on the claim and the record", len(claim.OwnerReferences)+len(s.History(name)[0].Secret.OwnerReferences), 0)
	return windvane
}

func (s *scenario) wantUndisturbed() {
	s.WantStarts("migrate", 1)
	s.WantStarts(name, 1)
}

func (s *scenario) upgradeAndRemove() {
	s.setSpec(swapSpec + ", tag: v2")
	s.await("Deployed", "UpgradeSuccessful")
	s.awaitSetting("early", "")
	s.WantStarts("migrate", 2)
	s.remove()
	s.WantHistory(name)
	s.AwaitGone(name, &appsv1.Deployment{})
	s.Get("kept", &corev1.ConfigMap{})
}

func TestTakingOverWhatAnOriginalLeaves(t *testing.T) {
	t.Parallel()
	eachOriginal(t, func(s *scenario, o original) {
		o.imitate(s)
		s.takeOver()
		s.upgradeAndRemove()
	})
}

// operator-sdk upgrades a release unless its manifest is, to the byte, what Helm 3 renders.
func TestWhatWindvaneInstallsIsReadyToBeSwappedBack(t *testing.T) {
	t.Parallel()
	s := newScenario(t, "App")
	s.run()
	s.deploy("data: true")
	want(t, "the manifest", s.History(name)[0].Manifest, s.Helm3("template", name, s.chart, "--set", "data=true").Run())
}

func TestADeletionThatAnOriginalHasNotSeen(t *testing.T) {
	t.Parallel()
	s := newScenario(t, "App")
	plugins().imitate(s)
	s.Delete(name, s.empty())
	s.run()
	s.AwaitGone(name, s.empty())
	s.WantHistory(name)
	s.Get("kept", &corev1.ConfigMap{})
}

func TestTakingOverAPendingUpgrade(t *testing.T) {
	t.Parallel()
	s := newScenario(t, "App")
	plugins().imitate(s)
	stuck := s.History(name)[0].Secret
	stuck.ObjectMeta = metav1.ObjectMeta{Namespace: s.Namespace, Name: "sh.helm.release.v1.shop.v2", Labels: stuck.Labels, OwnerReferences: stuck.OwnerReferences}
	stuck.Labels["version"], stuck.Labels["status"] = "2", "pending-upgrade"
	s.rewrite(&stuck, func(release map[string]any) {
		release["version"], release["hooks"] = 2, nil
		release["info"] = map[string]any{"status": "pending-upgrade", "last_deployed": time.Now().Add(-2 * time.Minute)}
	})
	s.Must(s.Client.Create(t.Context(), &stuck))
	s.setSpec(swapSpec + ", tag: v2")
	s.wantRecovery()
}

func (s *scenario) wantRecovery() {
	uid := s.UID(name, &appsv1.Deployment{})
	s.run()
	s.await("Ready")
	s.WantHistory(name, "superseded", "failed", "deployed")
	want(s.t, "the Deployment", s.UID(name, &appsv1.Deployment{}), uid)
}

func TestSwappingARealOriginalForWindvane(t *testing.T) {
	t.Parallel()
	eachOriginal(t, func(s *scenario, o original) {
		o.install(s)
		s.takeOver()
		s.upgradeAndRemove()
	})
}

func TestSwappingBackToARealOriginal(t *testing.T) {
	t.Parallel()
	eachOriginal(t, func(s *scenario, o original) {
		o.install(s)
		s.takeOver().Terminate()
		o.start(s)
		s.awaitOriginal()
		s.WantHistory(name, "deployed")
		s.wantUndisturbed()
		s.upgradeAndRemove()
	})
}

// awaitOriginal waits for the manifest in the status, which shows that an original has had its turn.
func (s *scenario) awaitOriginal() {
	s.Eventually("the original's status", func() error {
		status, _ := s.object().Object["status"].(map[string]any)
		release, _ := status["deployedRelease"].(map[string]any)
		return harness.Equal(release["manifest"] != nil, true)
	})
}

func TestARealOperatorSDKTakesWhatWindvaneInstalled(t *testing.T) {
	t.Parallel()
	s := newScenario(t, "App")
	operatorSDK().start(s).Kill()
	windvane := s.run()
	s.deploy(swapSpec)
	windvane.Terminate()
	operatorSDK().start(s)
	s.awaitOriginal()
	s.WantHistory(name, "deployed")
	s.wantUndisturbed()
	s.upgradeAndRemove()
}

func TestTakingOverWhereRealPluginsGotStuck(t *testing.T) {
	t.Parallel()
	s := newScenario(t, "App")
	running := plugins().start(s)
	s.setSpec(swapSpec)
	s.await("Deployed")
	s.Pods.Hold(node.Named("migrate"))
	s.setSpec(swapSpec + ", tag: v2")
	s.AwaitStarts("migrate", 2)
	running.Kill()
	s.Pods.Release(node.Named("migrate"))
	running = plugins().start(s)
	s.await("Irreconcilable", "another operation")
	running.Kill()
	s.wantRecovery()
}
