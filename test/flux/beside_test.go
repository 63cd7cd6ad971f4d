package flux

import (
	"fmt"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/windvane-dev/windvane/internal/sandbox"
	"github.com/windvane-dev/windvane/internal/sandbox/proxy"
	"github.com/windvane-dev/windvane/test/harness"
)

const lease = "helm-controller-leader-election"

func (s scenario) holdLeaseAsHelmController() (giveUp func()) {
	s.t.Helper()
	s.Apply(fmt.Sprintf(`{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: %s},
  spec: {holderIdentity: helm-controller, leaseDurationSeconds: 3600, renewTime: %q}}`, lease, time.Now().Format(metav1.RFC3339Micro)))
	return func() { s.Patch(lease, &coordinationv1.Lease{}, `{"spec": {"holderIdentity": ""}}`) }
}

func TestItDoesNotStartBesideAHelmControllerThatItWouldNotWaitFor(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	giveUpLease := s.holdLeaseAsHelmController()
	s.want("shop")
	env := []string{"RUNTIME_NAMESPACE=" + s.Namespace, "WATCH_NAMESPACE=" + s.Namespace}
	for _, args := range [][]string{{"--flux"}, {"--flux", "--leader-elect", "--leader-election-namespace=default"}} {
		command := s.Windvane(sandbox.ControllerArgs(args...)...)
		command.Cmd.Env = append(command.Cmd.Env, env...)
		if _, err := command.Try(); err == nil || !strings.Contains(err.Error(), "--leader-election-namespace "+s.Namespace) {
			t.Fatalf("with %v: got %v", args, err)
		}
	}
	s.WantHistory("shop")

	giveUpLease()
	s.StartControllerWith(harness.ControllerOptions{Args: []string{"--flux"}, Env: env})
	s.awaitReady("shop")
}

func TestNothingIsDoneWhileHelmControllerHoldsItsLease(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	giveUpLease := s.holdLeaseAsHelmController()
	s.want("shop")
	c := s.start("--enable-leader-election", "--watch-all-namespaces", "--concurrent=4", "--requeue-dependency=5s", "--feature-gates=OOMWatch=true")
	s.Eventually("the Lease to be asked for again and again", func() error {
		return harness.Equal(min(len(c.Proxy.Requests(proxy.Is("get", "leases", lease))), 3), 3)
	})
	s.Must(harness.Equal(len(c.Proxy.Requests(proxy.Writes)), 0))
	giveUpLease()
	s.awaitReady("shop")
}
