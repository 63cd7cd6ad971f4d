package operator

import (
	"bytes"
	"context"
	"embed"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/windvane-dev/windvane/internal/sandbox"
	"github.com/windvane-dev/windvane/internal/sandbox/proxy"
	"github.com/windvane-dev/windvane/operator"
	"github.com/windvane-dev/windvane/test/harness"
)

//go:embed all:testdata/chart
var files embed.FS

type app struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Tag     string `json:"tag"`
		Note    string `json:"note"`
		Release string `json:"release"`
	} `json:"spec"`
	Status struct {
		operator.Status `json:",inline"`
		Address         string `json:"address,omitempty"`
	} `json:"status"`
}

func (a *app) DeepCopyObject() runtime.Object {
	out := *a
	a.DeepCopyInto(&out.ObjectMeta)
	a.Status.DeepCopyInto(&out.Status.Status)
	return &out
}

type (
	controller = operator.Controller[*app]
	operation  = operator.Operation
)

// serve runs a controller in this process, until the test ends or stop is called.
func (s *scenario) serve(c controller, through ...*proxy.Proxy) (stop func()) {
	s.t.Helper()
	cluster := s.Sandbox.Config()
	for _, p := range through {
		cluster = p.Config()
	}
	mgr, err := manager.New(cluster, manager.Options{
		Metrics: metricsserver.Options{BindAddress: "0"}, Controller: config.Controller{SkipNameValidation: new(true)},
		Cache: cache.Options{DefaultNamespaces: map[string]cache.Config{s.Namespace: {}}},
	})
	s.Must(err)
	c.Kind, c.Files, c.Chart, c.Namespaced = s.empty().GroupVersionKind(), files, "testdata/chart", true
	s.Must(operator.Add(mgr, c))
	ctx, cancel := context.WithCancel(s.t.Context())
	ended := make(chan error)
	go func() { ended <- mgr.Start(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		s.Must(<-ended)
	})
	s.t.Cleanup(stop)
	return stop
}

func TestATranslatorFollowsASecretAndNeverShowsIt(t *testing.T) {
	t.Parallel()
	s := newScenario(t, "App")
	s.serve(controller{Period: -1, Values: func(ctx context.Context, a *app, reader client.Reader) (any, error) {
		var secret corev1.Secret
		if err := reader.Get(ctx, client.ObjectKey{Namespace: a.Namespace, Name: "input"}, &secret); err != nil {
			return nil, err
		}
		switch word := string(secret.Data["word"]); a.Annotations["mode"] {
		case "refuse":
			return nil, fmt.Errorf("%s is weak", word)
		case "reject":
			return map[string]any{"reject": []any{word, struct{ Token operator.Secret }{"marked-token"}}}, nil
		default:
			return map[string]string{"greeting": word}, nil
		}
	}})
	s.setSpec("")
	s.await("Stalled", "ValuesUnavailable", `"input" not found`)
	for _, word := range []string{"first-word", "second-word"} {
		s.Apply("{apiVersion: v1, kind: Secret, metadata: {name: input}, stringData: {word: " + word + "}}")
		s.awaitSetting("greeting", word)
	}
	s.annotate("mode", "refuse")
	s.await("Stalled", "*** is weak")
	s.annotate("mode", "reject")
	s.await("Stalled", "cannot use [*** map[Token:***]]")
	s.wantHidden("second-word")
	s.wantHidden("marked-token")
	s.Delete("input", &corev1.Secret{})
	s.remove()
	s.WantHistory(name)
}

func TestAnExtraWatchAndAList(t *testing.T) {
	t.Parallel()
	s := newScenario(t, "App")
	wake := make(chan event.GenericEvent)
	s.serve(controller{
		Period: -1, Watches: []source.Source{source.Channel(wake, &handler.EnqueueRequestForObject{})},
		Values: func(ctx context.Context, a *app, reader client.Reader) (any, error) {
			var list corev1.ConfigMapList
			err := reader.List(ctx, &list, client.InNamespace(a.Namespace), client.MatchingLabels{"counted": "yes"})
			return map[string]int{"greeting": len(list.Items)}, err
		},
	})
	s.deploy("")
	s.awaitSetting("type", "int64")
	s.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: one, labels: {counted: "yes"}}}`)
	wake <- event.GenericEvent{Object: s.object()}
	s.awaitSetting("greeting", "1")
}

func TestAPostRendererSeesEachChangeOfTheObject(t *testing.T) {
	t.Parallel()
	s := newScenario(t, "App")
	s.serve(controller{
		Values: func(context.Context, *app, client.Reader) (any, error) { return struct{}{}, nil },
		PostRender: func(_ context.Context, a *app, manifests []byte) ([]byte, error) {
			return bytes.ReplaceAll(manifests, []byte("hello"), []byte(a.Spec.Note)), nil
		},
	})
	for _, note := range []string{"first", "second"} {
		s.deploy("note: " + note)
		s.awaitSetting("greeting", note)
	}
}

func TestOptionsForEachObject(t *testing.T) {
	t.Parallel()
	s := newScenario(t, "App")
	target, requests := suite.Scenario(t), s.NewProxy("")
	target.Apply(strings.Replace(rights, "kind: ServiceAccount, name: operator", "kind: ServiceAccount, name: operator, namespace: "+s.Namespace, 1))
	s.serve(controller{Options: operator.Options{MaxHistory: 1}, OptionsFor: func(a *app, options *operator.Options) {
		options.ReleaseName, options.Namespace, options.ServiceAccount = a.Spec.Release, target.Namespace, "operator"
		options.Paused = a.Annotations["paused"] == "true"
	}}, requests)
	s.deploy("release: store")
	var config corev1.ConfigMap
	target.Get("store", &config)
	want(t, "ownerReferences across namespaces", len(config.OwnerReferences), 0)
	want(t, "the acting user", requests.Requests(proxy.Is("patch", "configmaps", "store"))[0].As, "system:serviceaccount:"+s.Namespace+":operator")

	s.annotate("paused", "true")
	s.setSpec("release: store, tag: v2")
	s.AwaitCondition(name, s.empty(), "Ready", metav1.ConditionFalse, "Suspended")
	s.await("Paused")
	want(t, "the revision", target.History("store")[0].Version, 1)
	s.annotate("paused", "false")
	s.await("Ready")
	target.WantHistory("store", "deployed")

	s.setSpec("release: renamed")
	s.await("Stalled", "cannot move")
	s.remove()
	target.WantHistory("store")
	target.WantHistory("renamed")
}

func TestAReleaseInAnotherClusterHasNoOwnerReference(t *testing.T) {
	t.Parallel()
	s := newScenario(t, "App")
	remote := s.NewProxy("")
	path := filepath.Join(t.TempDir(), "kubeconfig")
	s.Must(sandbox.WriteKubeconfig(path, remote.Config(), s.Namespace))
	text, err := os.ReadFile(path)
	s.Must(err)
	s.Apply(fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: remote}, stringData: {kubeconfig: %q}}", text))
	s.serve(controller{Options: operator.Options{KubeconfigSecret: "remote"}})
	s.deploy("")
	var config corev1.ConfigMap
	s.Get(name, &config)
	want(t, "ownerReferences", len(config.OwnerReferences), 0)
	want(t, "writes to the other cluster", len(remote.Requests(proxy.Is("patch", "configmaps", name))), 1)
}

func TestWaitAndRollback(t *testing.T) {
	t.Parallel()
	s := newScenario(t, "App")
	s.serve(controller{Options: operator.Options{Wait: true, OnFailure: operator.Rollback}, OptionsFor: func(a *app, options *operator.Options) {
		if a.Spec.Tag == "missing" {
			options.Timeout = time.Second
		}
	}})
	s.deploy("")
	s.setSpec("tag: missing")
	s.await("Stalled", "RolledBack")
	s.AwaitHistory(name, "superseded", "failed", "deployed")
}

func TestAnUnknownDeletionPolicyStallsAndDeletesNothing(t *testing.T) {
	t.Parallel()
	s := newScenario(t, "App")
	s.serve(controller{OptionsFor: func(a *app, options *operator.Options) { options.OnDelete = operator.DeletionPolicy(a.Spec.Note) }})
	s.deploy("")
	s.setSpec("note: Keep")
	s.await("Stalled", "InvalidSpec", `OnDelete is "Keep"`)
	s.remove()
	s.WantHistory(name, "deployed")
}

func TestAnAuthorsStatusSurvivesAStaleWrite(t *testing.T) {
	t.Parallel()
	s := newScenario(t, "App")
	requests := s.NewProxy("")
	held := requests.On(func(r proxy.Request) bool { return r.Subresource == "status" }, proxy.Hold())
	s.serve(controller{}, requests)
	s.setSpec("")
	s.AwaitHit(held)
	patch := `{"status": {"address": "mine", "conditions": [{"type": "Mine", "status": "True", "detail": "odd shape"}]}}`
	s.Must(s.Client.Status().Patch(t.Context(), s.object(), client.RawPatch(types.MergePatchType, []byte(patch))))
	held.Remove()
	s.await("Ready")
	status := fmt.Sprint(s.object().Object["status"])
	s.Must(harness.Equal(strings.Contains(status, "address:mine") && strings.Contains(status, "map[detail:odd shape status:True type:Mine]"), true))
}
