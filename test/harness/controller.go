package harness

import (
	"cmp"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/windvane-dev/windvane/internal/sandbox"
	"github.com/windvane-dev/windvane/internal/sandbox/proxy"
)

const writesShown = 60

// ControllerOptions changes how a controller runs.
type ControllerOptions struct {
	// Args and Env are added to those of `windvane run`, and win over them.
	Args, Env []string
	// AlsoWatch names namespaces to serve, and trust, besides the scenario's.
	AlsoWatch []string
	// Untrusted leaves the served namespaces out of --trusted-namespaces.
	Untrusted bool
	// Proxy is one from NewProxy that no other controller uses: for faults that are in place from the
	// first request, or to run as a ServiceAccount.
	Proxy *proxy.Proxy
}

// Controller is a real `windvane run`. It fails the test if it ends unasked.
type Controller struct {
	*Process
	// Proxy sees all of its requests, and no others.
	Proxy *proxy.Proxy
}

// StartController runs a controller that serves and trusts only the scenario's namespace.
func (s *Scenario) StartController(args ...string) *Controller {
	s.t.Helper()
	return s.StartControllerWith(ControllerOptions{Args: args})
}

// StartControllerWith is StartController with options.
func (s *Scenario) StartControllerWith(options ControllerOptions) *Controller {
	s.t.Helper()
	c := &Controller{Proxy: options.Proxy}
	if c.Proxy == nil {
		c.Proxy = s.NewProxy("")
	}
	watched := strings.Join(append([]string{s.Namespace}, options.AlsoWatch...), ",")
	trusted := watched
	if options.Untrusted {
		trusted = metav1.NamespaceSystem
	}
	args := append(sandbox.ControllerArgs("--trusted-namespaces="+trusted), options.Args...)
	command := s.Through(c.Proxy).Windvane(args...)
	command.Cmd.Env = append(append(command.Cmd.Env, "WATCH_NAMESPACE="+watched), options.Env...)
	c.Process = command.Start()
	s.t.Cleanup(func() {
		c.wantAlive()
		if s.t.Failed() {
			s.t.Logf("last writes of controller %d:%s", c.PID(), c.lastWrites())
		}
	})
	return c
}

// Kill sends SIGKILL. When it returns, no write of this controller is still on its way.
func (c *Controller) Kill() {
	c.scenario.t.Helper()
	c.wantAlive()
	c.Process.Kill()
	c.Proxy.Close()
}

func (c *Controller) wantAlive() {
	c.scenario.t.Helper()
	if !c.mayEnd && !c.Running() {
		c.scenario.t.Errorf("controller %d ended by itself: %v", c.PID(), c.process.Wait())
	}
}

func (c *Controller) lastWrites() string {
	writes := c.Proxy.Requests(proxy.Writes)
	var text strings.Builder
	for i := max(0, len(writes)-writesShown); i < len(writes); i++ {
		fmt.Fprintf(&text, "\n%4d %s", i+1, writes[i])
	}
	return cmp.Or(text.String(), " none")
}
