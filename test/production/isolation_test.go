package production

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/windvane-dev/windvane/api/v1alpha1"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/sandbox/proxy"
	"github.com/windvane-dev/windvane/test/harness"
)

// anyRelease can hold a Release that the Go type cannot.
func anyRelease() *unstructured.Unstructured {
	return harness.Kind(v1alpha1.GroupVersion.String(), "Release")
}

// postApp creates a Release of testdata/app. spec is the inside of a JSON object.
func (s *scenario) postApp(name, spec string) error {
	return s.Post(v1alpha1.GroupVersion.String(), "releases", fmt.Sprintf(`{"apiVersion": %q, "kind": "Release", "metadata": {"name": %q},
"spec": {"chart": {"repo": %q, "name": "app", "version": "1.0.0"}, %s}}`, v1alpha1.GroupVersion, name, s.Charts.URL, spec))
}

func TestAReleaseThatCannotBeDecodedStallsAloneAndIsDeletedAsItAsks(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	c := s.StartController()
	// More revisions than the default keeps: that must not stand in for the number that cannot be read.
	history := append(slices.Repeat([]string{"superseded"}, intent.DefaultMaxHistory), "deployed")
	for i := range history {
		s.app("kept", "deletion: {policy: Orphan}", "maxHistory: 0", fmt.Sprintf("values: {message: m%d}", i))
		s.AwaitReady("kept")
	}
	s.app("removed")
	for _, name := range []string{"kept", "removed"} {
		s.AwaitReady(name)
		s.Patch(name, anyRelease(), `{"spec": {"maxHistory": 3000000000}}`)
	}
	s.Must(s.postApp("deep", `"values": {"a": `+harness.DeepestValue(3)+`}`))
	for _, from := range []string{"a watch", "a listing"} {
		s.app("healthy", "values: {message: "+from+"}")
		s.awaitData("healthy", "message", from)
		for name, text := range map[string]string{"kept": "spec.maxHistory cannot be read", "removed": "3000000000", "deep": "200 levels"} {
			s.AwaitCondition(name, anyRelease(), "Stalled", "True", "InvalidSpec", text)
		}
		c.Kill()
		c = s.StartController()
	}
	listed, _ := s.Windvane("status").Try() // its exit code says that some are Stalled
	s.Must(holdsAll(listed, "healthy", "kept", "deep"))
	for _, name := range []string{"kept", "removed", "deep"} {
		s.Delete(name, anyRelease())
		s.AwaitGone(name, anyRelease())
	}
	s.WantHistory("kept", history...)
	s.WantHistory("removed")
	s.wantAbsent("removed", &corev1.ConfigMap{})
}

// muteCluster answers /version, and holds every other request until it ends.
type muteCluster struct {
	kubeconfig string
	// held counts those requests, and abandoned those that the client gave up on.
	held, abandoned atomic.Int32
	end             func()
}

func newMuteCluster(t *testing.T) *muteCluster {
	cluster, ended := &muteCluster{}, make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/version" {
			fmt.Fprint(w, `{"gitVersion": "v1.34.0"}`)
			return
		}
		cluster.held.Add(1)
		select {
		case <-ended:
			w.WriteHeader(http.StatusServiceUnavailable)
		case <-r.Context().Done():
			cluster.abandoned.Add(1)
		}
	}))
	cluster.end = sync.OnceFunc(func() { close(ended) })
	t.Cleanup(server.Close)
	t.Cleanup(cluster.end)
	cluster.kubeconfig = fmt.Sprintf("{clusters: [{name: c, cluster: {server: %q}}], contexts: [{name: c, context: {cluster: c}}], current-context: c}", server.URL)
	return cluster
}

func TestAClusterThatHangsHoldsUpOnlyItsOwnReleases(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	mute := newMuteCluster(t)
	s.secret("mute", "value", mute.kubeconfig)
	s.SaveKubeconfig("remote", s.NewProxy(""), nil)
	s.StartController("--max-concurrent-reconciles=1")
	for i := range 20 {
		s.app(fmt.Sprint("mute-", i), "kubeConfig: {secretRef: {name: mute}}")
	}
	s.Eventually("a request to hang", func() error { return harness.Equal(min(mute.held.Load(), 1), 1) })
	s.app("local")
	s.app("elsewhere", inRemote)
	s.AwaitReady("local")
	s.AwaitReady("elsewhere")
	if mute.abandoned.Load() > 0 {
		t.Error("the others waited for a request to time out")
	}
}

func TestEveryReleaseOfASlowClusterGetsItsTurn(t *testing.T) {
	t.Parallel()
	const releases = 12
	s := newScenario(t)
	remote := s.NewProxy("")
	slow := remote.On(proxy.Any, proxy.Hold())
	s.SaveKubeconfig("remote", remote, nil)
	s.StartController()
	for i := range releases {
		s.app(fmt.Sprint("shop-", i), inRemote)
	}
	s.Eventually("all to have been seen", func() error {
		return harness.Equal(len(s.release(fmt.Sprint("shop-", releases-1)).Finalizers), 1)
	})
	slow.Remove()
	for i := range releases {
		s.AwaitReady(fmt.Sprint("shop-", i))
		s.WantHistory(fmt.Sprint("shop-", i), "deployed")
	}
}
