// Package sandbox runs a real Kubernetes control plane on loopback, for tests, the demo and benchmarks:
// etcd, kube-apiserver and kube-controller-manager, with a simulated node in place of a kubelet.
package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/windvane-dev/windvane/internal/bound"
	"github.com/windvane-dev/windvane/internal/sandbox/node"
	"github.com/windvane-dev/windvane/internal/sandbox/process"
)

const (
	startTimeout = 3 * time.Minute
	longestPause = 200 * time.Millisecond
)

// Options changes how the control plane runs. The zero value suits nearly every test.
type Options struct {
	// Webhooks turns admission webhooks on. Only those with a loopback URL can answer.
	Webhooks bool
	// AuditedUser, if set, has each of its requests written to the file at AuditLog as it arrives.
	AuditedUser string
	// NodeAddress, if set, is where a real node and its Pods reach the API server. The control plane is then
	// an ordinary one, with all controllers and admission plugins, and no node is simulated.
	NodeAddress string
	// Existing, if set, is the kubeconfig of a cluster to use. Nothing is started or simulated.
	Existing string
}

func (o Options) address() string { return cmp.Or(o.NodeAddress, loopback) }

// Sandbox is a running control plane.
type Sandbox struct {
	// Dir holds the data and logs, and is removed by Stop.
	Dir string
	// Kubeconfig is the path of an administrator's kubeconfig.
	Kubeconfig string
	// Client has an administrator's rights and no rate limit.
	Client kubernetes.Interface
	// Node moves Pods along, unless they are real.
	Node *node.Node

	config    *rest.Config
	processes []*process.Process
}

// Start returns once the control plane is ready. The context bounds only the start.
func Start(ctx context.Context, options Options) (*Sandbox, error) {
	dir, err := os.MkdirTemp("", "windvane-sandbox-")
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	s := &Sandbox{Dir: dir, Kubeconfig: filepath.Join(dir, "kubeconfig"), Node: node.Absent()}
	if err := s.start(ctx, options); err != nil {
		return nil, errors.Join(fmt.Errorf("starting the sandbox: %w", err), s.Stop())
	}
	return s, nil
}

func (s *Sandbox) start(ctx context.Context, options Options) error {
	if options.Existing != "" {
		return s.attach(options.Existing)
	}
	port, err := reservePort(ctx)
	if err != nil {
		return err
	}
	if err := s.writeCredentials(options.address(), port); err != nil {
		return err
	}
	if err := s.startEtcd(ctx); err != nil {
		return err
	}
	if err := s.startAPIServer(ctx, port, options); err != nil {
		return err
	}
	if err := s.startControllerManager(ctx, options); err != nil || options.NodeAddress != "" {
		return err
	}
	s.Node, err = node.Start(ctx, s.Client)
	return err
}

// Config returns a copy of the administrator's client configuration.
func (s *Sandbox) Config() *rest.Config { return rest.CopyConfig(s.config) }

// AuditLog returns the path of the log that Options.AuditedUser asks for: one JSON event a line.
func (s *Sandbox) AuditLog() string { return filepath.Join(s.Dir, auditLogFile) }

// Stop ends every program and removes all data.
func (s *Sandbox) Stop() error {
	if s.Node != nil {
		s.Node.Stop()
	}
	var errs []error
	for _, p := range slices.Backward(s.processes) {
		errs = append(errs, p.Kill())
	}
	return errors.Join(append(errs, os.RemoveAll(s.Dir))...)
}

// Run starts a Tool in Dir, with env added to its environment, and waits until ready returns nil. Stop ends it.
func (s *Sandbox) Run(ctx context.Context, name string, args []string, ready func(context.Context) error, env ...string) error {
	path, err := Tool(name)
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(context.WithoutCancel(ctx), path, args...)
	cmd.Dir = s.Dir
	// Memory is spent to leave more CPU to what is being tested.
	cmd.Env = slices.Concat(Environment(s.Kubeconfig, s.Dir), []string{"GOGC=300"}, env)
	p, err := process.Start(cmd, filepath.Join(s.Dir, name+".log"))
	if err != nil {
		return err
	}
	s.processes = append(s.processes, p)

	ctx, cancel := p.Context(ctx)
	defer cancel()
	if err := Poll(ctx, ready); err != nil {
		return fmt.Errorf("%s is not ready: %w\n%s", name, err, p.Tail(20))
	}
	return nil
}

// Poll calls check until it returns nil. If the context ends first, the error says what check last saw.
func Poll(ctx context.Context, check func(context.Context) error) error {
	var last error
	for tries := 1; ; tries++ {
		err := check(ctx)
		if err == nil {
			return nil
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w; last seen: %w", context.Cause(ctx), last)
		case <-time.After(bound.Doubling(longestPause/16, longestPause, tries)):
		}
	}
}
