package controller

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/windvane-dev/windvane/internal/render"
)

// shutdownGrace is short because nothing has to be finished: a successor resumes whatever is in flight.
const shutdownGrace = 1500 * time.Millisecond

// ProcessOptions configure a controller process.
type ProcessOptions struct {
	Config *rest.Config
	Log    logr.Logger
	// Namespaces is empty for all.
	Namespaces []string
	// Election is nil for a process that holds none.
	Election *ElectionOptions
	Metrics  metricsserver.Options
	// ProbeAddress is "0" for no probes.
	ProbeAddress string
	Renderer     render.Renderer
	// NotifyURLFile is that of RuntimeOptions.
	NotifyURLFile string
	// AddToScheme registers the front ends' Go types, if they have any.
	AddToScheme func(*runtime.Scheme) error
}

// Run runs the controllers that setUp adds until ctx ends. It does not end for
// an absent API server or a lost Lease.
func Run(ctx context.Context, opts ProcessOptions, setUp func(*Runtime) error) error {
	mgr, err := newManager(opts)
	if err != nil {
		return fmt.Errorf("setting up the manager: %w", err)
	}
	rt, err := NewRuntime(mgr, RuntimeOptions{Renderer: opts.Renderer, Namespaced: len(opts.Namespaces) > 0, NotifyURLFile: opts.NotifyURLFile})
	if err != nil {
		return err
	}
	if opts.AddToScheme != nil {
		shared := mgr.GetHTTPClient()
		shared.Transport = salvager{shared.Transport, serializer.NewCodecFactory(mgr.GetScheme()).UniversalDeserializer()}
	}
	parts := []func(context.Context) error{mgr.Start}
	if opts.Election != nil {
		if rt.election, err = newElection(opts.Config, *opts.Election, opts.Log); err != nil {
			return err
		}
		parts = append(parts, rt.election.campaign)
	}
	if err := setUp(rt); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, part := range parts {
		group.Go(func() error { return part(ctx) })
	}
	ended := make(chan error, 1)
	go func() { ended <- group.Wait() }()
	<-ctx.Done()
	select {
	case err := <-ended:
		return err
	case <-time.After(shutdownGrace):
		return nil
	}
}

func newManager(opts ProcessOptions) (manager.Manager, error) {
	scheme := runtime.NewScheme()
	if opts.AddToScheme != nil {
		if err := opts.AddToScheme(scheme); err != nil {
			return nil, err
		}
	}
	caching := cache.Options{DefaultTransform: shed, SyncPeriod: new(never)}
	if len(opts.Namespaces) > 0 {
		caching.DefaultNamespaces = map[string]cache.Config{}
	}
	for _, namespace := range opts.Namespaces {
		caching.DefaultNamespaces[namespace] = cache.Config{}
	}
	mgr, err := manager.New(opts.Config, manager.Options{
		Scheme: scheme, Logger: opts.Log, Cache: caching, Metrics: opts.Metrics, HealthProbeBindAddress: opts.ProbeAddress,
	})
	if err != nil {
		return nil, err
	}
	// A standby is ready too, or a rolling update would wait for it for ever.
	return mgr, errors.Join(mgr.AddHealthzCheck("ping", healthz.Ping), mgr.AddReadyzCheck("ping", healthz.Ping))
}

// shed drops from a cached object what is large and never read.
func shed(cached any) (any, error) {
	if object, ok := cached.(client.Object); ok {
		object.SetManagedFields(onlyWriters(object))
		if annotations := object.GetAnnotations(); annotations[corev1.LastAppliedConfigAnnotation] != "" {
			delete(annotations, corev1.LastAppliedConfigAnnotation)
			object.SetAnnotations(annotations)
		}
	}
	return cached, nil
}
