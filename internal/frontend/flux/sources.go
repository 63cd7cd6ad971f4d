package flux

import (
	"context"
	"sync"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	crcontroller "sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	crsource "sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/windvane-dev/windvane/internal/controller"
	"github.com/windvane-dev/windvane/internal/frontend/fluxsource"
)

// sources reads source-controller's objects from the cache, and wakes their readers when they change.
type sources struct {
	cache cache.Cache

	mu sync.Mutex
	// readers are woken once: the pass that follows reads again.
	readers map[fluxsource.Key]map[types.NamespacedName]func()
}

func newSources(from cache.Cache) *sources {
	return &sources{cache: from, readers: map[fluxsource.Key]map[types.NamespacedName]func(){}}
}

func (s *sources) watch(c crcontroller.Controller, external bool) error {
	kinds := map[string]client.Object{sourcev1.HelmChartKind: &sourcev1.HelmChart{}, sourcev1.OCIRepositoryKind: &sourcev1.OCIRepository{}}
	if external {
		kinds[sourcev1.ExternalArtifactKind] = &sourcev1.ExternalArtifact{}
	}
	type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]
	for kind, object := range kinds {
		if err := c.Watch(crsource.Kind(s.cache, object, handler.Funcs{
			CreateFunc: func(_ context.Context, e event.CreateEvent, _ queue) { s.changed(kind, e.Object) },
			UpdateFunc: func(_ context.Context, e event.UpdateEvent, _ queue) { s.changed(kind, e.ObjectNew) },
			DeleteFunc: func(_ context.Context, e event.DeleteEvent, _ queue) { s.changed(kind, e.Object) },
		})); err != nil {
			return err
		}
	}
	return nil
}

func (s *sources) changed(kind string, object client.Object) {
	key := fluxsource.NewKey(kind, object.GetNamespace(), object.GetName())
	s.mu.Lock()
	readers := s.readers[key]
	delete(s.readers, key)
	s.mu.Unlock()
	for _, wake := range readers {
		wake()
	}
}

// read fills into, which then shares memory with the cache.
func (s *sources) read(ctx context.Context, pass *controller.Pass, key fluxsource.Key, into client.Object) error {
	s.mu.Lock()
	if s.readers[key] == nil {
		s.readers[key] = map[types.NamespacedName]func(){}
	}
	s.readers[key][client.ObjectKeyFromObject(pass.Object)] = pass.Waker()
	s.mu.Unlock()
	return s.cache.Get(ctx, key.NamespacedName, into, client.UnsafeDisableDeepCopy)
}
