// Package witness follows objects through watches and keeps every change, so that a test can tell
// what held all along and not only at the end. It uses none of the product's code.
package witness

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
)

// Source is the objects of one resource in a namespace, or the one with a name.
type Source struct {
	Resource        schema.GroupVersionResource
	Namespace, Name string
}

func (s Source) narrow(options metav1.ListOptions) metav1.ListOptions {
	if s.Name != "" {
		options.FieldSelector = "metadata.name=" + s.Name
	}
	return options
}

// Objects holds objects by their Key.
type Objects map[string]*unstructured.Unstructured

// Key is an object's kind and name, such as "Secret/shop".
func Key(object *unstructured.Unstructured) string { return object.GetKind() + "/" + object.GetName() }

// Witness is safe for concurrent use. The objects that it returns must not be changed.
type Witness struct {
	client  dynamic.Interface
	sources []Source

	mu      sync.Mutex
	changes Changes
	objects Objects
	broken  error
}

// Start follows the sources until the context ends.
func Start(ctx context.Context, client dynamic.Interface, sources ...Source) (*Witness, error) {
	w := &Witness{client: client, sources: sources, objects: Objects{}}
	for _, source := range sources {
		if err := w.follow(ctx, source); err != nil {
			return nil, fmt.Errorf("watching %s: %w", source.Resource.Resource, err)
		}
	}
	return w, nil
}

func (w *Witness) list(ctx context.Context, source Source) (*unstructured.UnstructuredList, error) {
	return w.client.Resource(source.Resource).Namespace(source.Namespace).List(ctx, source.narrow(metav1.ListOptions{}))
}

// follow uses no informer, which would list again after a gap and so hide what it missed.
func (w *Witness) follow(ctx context.Context, source Source) error {
	list, err := w.list(ctx, source)
	if err != nil {
		return err
	}
	for i := range list.Items {
		w.note(watch.Event{Type: watch.Added, Object: &list.Items[i]})
	}
	watcher, err := watchtools.NewRetryWatcherWithContext(ctx, list.GetResourceVersion(), &cache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return w.client.Resource(source.Resource).Namespace(source.Namespace).Watch(ctx, source.narrow(options))
		},
	})
	if err != nil {
		return err
	}
	go func() {
		for event := range watcher.ResultChan() {
			w.note(event)
		}
	}()
	return nil
}

func (w *Witness) note(event watch.Event) {
	w.mu.Lock()
	defer w.mu.Unlock()
	object, ok := event.Object.(*unstructured.Unstructured)
	if !ok || event.Type == watch.Error {
		w.broken = cmp.Or(w.broken, fmt.Errorf("a watch broke off: %v", event.Object))
		return
	}
	w.changes = append(w.changes, Change{Object: object, Deleted: event.Type == watch.Deleted})
	if w.objects[Key(object)] = object; event.Type == watch.Deleted {
		delete(w.objects, Key(object))
	}
}

// Objects returns what exists, as far as the watches have told.
func (w *Witness) Objects() Objects {
	w.mu.Lock()
	defer w.mu.Unlock()
	return maps.Clone(w.objects)
}

// Changes returns all that the watches have told.
func (w *Witness) Changes() Changes {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clip(w.changes)
}

// CaughtUp returns an error unless the watches have told of everything up to this moment.
func (w *Witness) CaughtUp(ctx context.Context) error {
	live, seen := map[string]string{}, map[string]string{}
	for _, source := range w.sources {
		list, err := w.list(ctx, source)
		if err != nil {
			return err
		}
		for i, object := range list.Items {
			live[Key(&list.Items[i])] = object.GetResourceVersion()
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for key, object := range w.objects {
		seen[key] = object.GetResourceVersion()
	}
	if !maps.Equal(live, seen) {
		return cmp.Or(w.broken, fmt.Errorf("the watches show %v, and the API server %v", seen, live))
	}
	return w.broken
}
