package production

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/windvane-dev/windvane/internal/sandbox/node"
	"github.com/windvane-dev/windvane/internal/sandbox/proxy"
	"github.com/windvane-dev/windvane/test/harness"
)

const inRemote = "kubeConfig: {secretRef: {name: remote}}"

func TestAReleaseLivesInTheClusterOfItsKubeconfig(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	there := s.neighbour()
	there.account("deployer", "admin")
	remote := there.NewProxy("deployer")
	s.SaveKubeconfig("remote", remote, nil)
	s.secret("given", "values.yaml", "message: from home")
	c := s.StartController("--max-concurrent-reconciles=1")
	spec := []string{inRemote, fromSecret, "targetNamespace: " + there.Namespace}
	s.app("shop", append(spec, "values: {tag: v1}")...)
	s.AwaitReady("shop")
	there.WantHistory("shop", "deployed")
	there.editMessage("shop", "edited")
	there.awaitData("shop", "message", "from home")

	remote.Cut()
	s.app("shop", append(spec, "values: {tag: v2}")...)
	s.awaitNotReady("shop", "does not answer")
	s.app("local")
	s.AwaitReady("local")
	remote.Restore()
	s.AwaitReady("shop")
	there.WantHistory("shop", "superseded", "deployed")

	s.Delete("shop", harness.Release())
	s.AwaitGone("shop", harness.Release())
	there.wantAbsent("shop", &corev1.ConfigMap{})
	if strays := c.Proxy.Requests(func(r proxy.Request) bool { return r.Namespace == there.Namespace }); len(strays) > 0 {
		t.Errorf("these went to the controller's own cluster: %v", strays)
	}
}

func TestACommandForARemoteHookCannotHitANamesakeAtHome(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.SaveKubeconfig("remote", s.NewProxy(""), nil)
	s.Pods.Finish(node.Named("shop-migrate"), 1)
	s.StartController()
	s.app("shop", inRemote, "values: {migrate: true}", "onFailure: Halt")
	stalled := s.AwaitStalled("shop", "HookFailed", "job/shop-migrate --context CONTEXT-OF-THE-REMOTE-CLUSTER\n", "windvane retry")
	s.Must(harness.Equal(strings.Count(stalled.Message, "--context"), 1))
}

func TestAKubeconfigCannotRunAProgramOrReadAFile(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	remote, trace, file := s.NewProxy(""), filepath.Join(t.TempDir(), "ran"), s.WriteFile("token", "token")
	s.StartController()
	s.app("shop", inRemote)
	s.AwaitStalled("shop", "ClusterUnavailable", "does not exist")
	for _, test := range []struct {
		edit func(*clientcmdapi.Cluster, *clientcmdapi.AuthInfo)
		want []string
	}{
		{func(_ *clientcmdapi.Cluster, user *clientcmdapi.AuthInfo) { user.TokenFile = file }, []string{"user", "names a file"}},
		{func(_ *clientcmdapi.Cluster, user *clientcmdapi.AuthInfo) {
			user.Exec = &clientcmdapi.ExecConfig{APIVersion: "client.authentication.k8s.io/v1", Command: "touch", Args: []string{trace}, InteractiveMode: "Never"}
		}, []string{"plugin", "never run"}},
		{func(_ *clientcmdapi.Cluster, user *clientcmdapi.AuthInfo) { user.ClientKey = file }, []string{"user", "names a file"}},
		{func(cluster *clientcmdapi.Cluster, _ *clientcmdapi.AuthInfo) { cluster.CertificateAuthority = file }, []string{`cluster "`, "names a file"}},
	} {
		s.SaveKubeconfig("remote", remote, test.edit)
		s.AwaitStalled("shop", test.want...)
	}
	if _, err := os.Stat(trace); err == nil {
		t.Error("the exec plugin ran")
	}
	s.Must(harness.Equal(len(remote.Requests(proxy.Any)), 0))

	s.Delete("shop", harness.Release())
	s.AwaitGone("shop", harness.Release())
}

func TestDeletionNamesALostKubeconfigAndCanGiveUp(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.SaveKubeconfig("remote", s.NewProxy(""), nil)
	s.StartController()
	s.app("shop", inRemote)
	s.AwaitReady("shop")

	s.Delete("remote", &corev1.Secret{})
	s.AwaitStalled("shop", "ClusterUnavailable")
	s.Delete("shop", harness.Release())
	s.AwaitStalled("shop", "ClusterUnavailable", "windvane.dev/uninstall-failure-ignore=true")
	s.Patch("shop", harness.Release(), `{"metadata":{"annotations":{"windvane.dev/uninstall-failure-ignore":"true"}}}`)
	s.AwaitGone("shop", harness.Release())
	s.WantHistory("shop", "deployed")
}
