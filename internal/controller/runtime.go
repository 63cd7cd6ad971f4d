package controller

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/lru"
	crcontroller "sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	crsource "sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/windvane-dev/windvane/internal/engine"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/notify"
	"github.com/windvane-dev/windvane/internal/render"
	"github.com/windvane-dev/windvane/internal/source"
)

const (
	// DefaultWorkers is enough to keep an API server busy: no worker ever waits for a rollout.
	DefaultWorkers = 16
	// never stands for no limit on waiting for the API server, or for a CRD to be installed.
	never = 100 * 365 * 24 * time.Hour
)

// Runtime is what all controllers of one manager share.
type Runtime struct {
	Manager manager.Manager
	Cluster *kube.Cluster
	Fetcher *source.Fetcher

	engine   *engine.Engine
	election *election
	// webhook is nil if no news is sent.
	webhook *notify.Poster
	// lifetime ends with the manager.
	lifetime context.Context //nolint:containedctx // watches on other clusters begin long after set-up
	remotes  *lru.Cache
	lanes    *lanes
	// passes is read-locked by each pass, which may outlast its worker.
	passes *sync.RWMutex
}

// RuntimeOptions configure a Runtime.
type RuntimeOptions struct {
	Renderer render.Renderer
	// Namespaced is for a process that may watch only some namespaces.
	Namespaced bool
	// NotifyURLFile holds the URL of a webhook for news of releases. It defaults to $WINDVANE_NOTIFY_URL_FILE; with neither, none is sent.
	NotifyURLFile string
}

// NewRuntime returns a Runtime that lives as long as the manager, which must not have started.
func NewRuntime(mgr manager.Manager, opts RuntimeOptions) (*Runtime, error) {
	lifetime, stop := context.WithCancel(logr.NewContext(context.Background(), mgr.GetLogger()))
	passes := &sync.RWMutex{}
	if err := mgr.Add(everywhere(func(ctx context.Context) error {
		<-ctx.Done()
		stop()
		passes.Lock() // the manager gives up its Lease only once all have ended
		defer passes.Unlock()
		return nil
	})); err != nil {
		stop()
		return nil, err
	}
	cluster, err := kube.NewCluster(lifetime, mgr.GetConfig(), kube.Options{Namespaced: opts.Namespaced})
	if err != nil {
		return nil, err
	}
	webhook, err := addWebhook(mgr, cmp.Or(opts.NotifyURLFile, os.Getenv("WINDVANE_NOTIFY_URL_FILE")))
	if err != nil {
		return nil, err
	}
	// The manager's cache lists and watches through this client.
	shared := mgr.GetHTTPClient()
	shared.Transport = kube.LimitNesting(cmp.Or(shared.Transport, http.DefaultTransport))
	return &Runtime{
		Manager: mgr, Cluster: cluster, Fetcher: source.NewFetcher(source.FetcherOptions{}),
		engine: engine.New(opts.Renderer), lifetime: lifetime, remotes: lru.New(remoteClusters), lanes: newLanes(), passes: passes, webhook: webhook,
	}, nil
}

// everywhere is a manager.Runnable that runs on a standby too.
type everywhere func(context.Context) error

func (e everywhere) Start(ctx context.Context) error { return e(ctx) }
func (e everywhere) NeedLeaderElection() bool        { return false }

// Options configure the controller of one kind.
type Options struct {
	// Name labels the controller's logs and metrics.
	Name string
	// Workers defaults to DefaultWorkers.
	Workers int
	// CountRemote has a release in another cluster keep its worker too, so that no more than Workers are ever worked on.
	CountRemote bool
	// Selector, if set, limits the controller to the objects that it matches. Others are never touched.
	Selector labels.Selector
}

// Serve adds a controller for a front end to the manager. The caller may give it more to watch.
func (rt *Runtime) Serve(front FrontEnd, opts Options) (crcontroller.Controller, error) {
	if opts.Selector == nil {
		opts.Selector = labels.Everything()
	}
	l := &loop{
		Runtime: rt, front: front, selector: opts.Selector, countRemote: opts.CountRemote, log: rt.Manager.GetLogger().WithValues("controllerKind", front.Kind().Kind),
		tracked: map[types.NamespacedName]*tracked{}, graph: newGraph(),
	}
	workers := cmp.Or(opts.Workers, DefaultWorkers)
	c, err := crcontroller.New(opts.Name, rt.Manager, crcontroller.Options{
		Reconciler: l, MaxConcurrentReconciles: workers, CacheSyncTimeout: never,
		NewQueue: func(name string, limiter workqueue.TypedRateLimiter[reconcile.Request]) queue {
			return l.newQueue(name, limiter, workers)
		},
	})
	if err == nil {
		err = c.Watch(crsource.Kind(rt.Manager.GetCache(), front.NewObject(), handler.EventHandler(objectEvents{l})))
	}
	if err != nil {
		return nil, fmt.Errorf("setting up the controller for %s: %w", front.Kind().Kind, err)
	}
	if rt.election != nil {
		rt.election.onChange(l.wakeAll)
	}
	return c, nil
}
