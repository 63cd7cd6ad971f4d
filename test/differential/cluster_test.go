package differential

import (
	"context"
	"errors"
	"path/filepath"
	"sync/atomic"

	"k8s.io/client-go/dynamic"

	"github.com/windvane-dev/windvane/internal/sandbox"
	"github.com/windvane-dev/windvane/internal/sandbox/process"
	"github.com/windvane-dev/windvane/internal/sandbox/proxy"
)

// cluster is a sandbox that many histories share. Nothing in it is cleaned up: a new one costs less.
type cluster struct {
	*sandbox.Sandbox
	objects        dynamic.Interface
	helm, windvane string
	// recorder sees Helm's requests.
	recorder *proxy.Proxy
	lives    atomic.Int64
}

// withCluster calls use with a new cluster, in which one controller serves all namespaces.
func withCluster(ctx context.Context, windvane string, use func(*cluster)) error {
	return sandbox.With(ctx, sandbox.Options{}, func(s *sandbox.Sandbox) (err error) {
		c := &cluster{Sandbox: s, windvane: windvane}
		if c.helm, err = sandbox.Tool("helm3"); err != nil {
			return err
		}
		if c.objects, err = dynamic.NewForConfig(s.Config()); err != nil {
			return err
		}
		if err := errors.Join(s.InstallCRDs(ctx, widgetCRD), s.InstallWindvaneCRDs(ctx, windvane)); err != nil {
			return err
		}
		if c.recorder, err = proxy.Start(s.Config()); err != nil {
			return err
		}
		defer c.recorder.Close()
		controller, err := process.Start(s.Command(ctx, windvane, sandbox.ControllerArgs()...), filepath.Join(s.Dir, "windvane.log"))
		if err != nil {
			return err
		}
		use(c)
		if !controller.Running() {
			return errors.New("the controller ended by itself:\n" + controller.Tail(40))
		}
		return controller.Kill()
	})
}
