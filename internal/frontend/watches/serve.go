package watches

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/windvane-dev/windvane/internal/controller"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/frontend/ownkind"
	"github.com/windvane-dev/windvane/internal/kube"
)

// Options are what the flags say of all watches.
type Options struct {
	Period  time.Duration
	Workers int
	// Selector narrows that of each watch.
	Selector labels.Selector
	// Namespace holds the releases of cluster-scoped objects.
	Namespace string
	// HideOverrides treats all overrides' values as secrets, and not only the computed ones.
	HideOverrides bool
	// Version and Commit are the binary's.
	Version, Commit string
}

// Serve adds a controller for each watch to the runtime's manager.
func Serve(rt *controller.Runtime, watches []Watch, opts Options) error {
	created, err := registerMetrics(opts.Version, opts.Commit)
	if err != nil {
		return err
	}
	for i, w := range watches {
		config, err := w.config(opts)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(watches[:i], func(other Watch) bool { return strings.EqualFold(other.Kind.Kind, w.Kind.Kind) }) {
			config.Name = strings.ToLower(w.Kind.GroupKind().String()) + "-controller" // two groups have this kind
		}
		c, err := ownkind.Serve(rt, config)
		if err != nil {
			return err
		}
		if err := c.Watch(created.source(rt.Manager.GetCache(), w.Kind)); err != nil {
			return err
		}
		if err := rt.Manager.Add(w.announce(rt.Manager, config.Selector)); err != nil {
			return err
		}
	}
	return nil
}

// ForPreview returns the watch's front end for a controller.Previewer. namespace holds the releases of cluster-scoped objects.
func (w *Watch) ForPreview(client *kube.Client, namespace string) (controller.FrontEnd, error) {
	config, err := w.config(Options{Selector: labels.Everything(), Namespace: namespace})
	return ownkind.ForPreview(config, client), err
}

func (w *Watch) config(opts Options) (ownkind.Config, error) {
	shard, _ := opts.Selector.Requirements()
	config := ownkind.Config{
		Kind: w.Kind, Chart: w.Chart, Finalizer: ownkind.SDKFinalizer, Selector: w.Selector.Add(shard...),
		Workers: cmp.Or(w.Workers, opts.Workers), Period: cmp.Or(w.Period, opts.Period),
		Unwatched: !w.WatchDependents, FollowLookups: w.FollowLookups,
	}
	var hidden []string
	for _, path := range slices.Sorted(maps.Keys(w.Overrides)) {
		value := w.Overrides[path]
		if opts.HideOverrides || slices.Contains(w.Computed, path) {
			hidden, value = append(hidden, value), "****"
		}
		config.OverrideEvents = append(config.OverrideEvents, intent.Event{
			Warning: true, Reason: "OverrideValuesInUse", Message: fmt.Sprintf("Chart value %q overridden to %q by operator's watches.yaml", path, value),
		})
	}
	config.Configure = func(_ context.Context, _ *unstructured.Unstructured, _ *ownkind.Access, desired *intent.Desired) error {
		desired.Release.Namespace = cmp.Or(desired.Release.Namespace, opts.Namespace)
		desired.Adopt = intent.Adoption{Release: true, SameChart: true}
		desired.Marks.Labels = map[string]string{ownkind.ChartLabel: w.Chart.Helm.Name()}
		desired.Secrets = slices.Clip(hidden)
		return nil
	}
	var err error
	config.Overrides, err = ownkind.ParseOverrides(w.Overrides)
	return config, err
}

// announce logs the watch once its kind is served. The original often ignores
// the selector, so the objects outside it may be ones that it used to run.
func (w *Watch) announce(mgr manager.Manager, selector labels.Selector) manager.RunnableFunc {
	return func(ctx context.Context) error {
		log := mgr.GetLogger().WithValues("kind", w.Kind.Kind)
		if len(w.Unknown) > 0 {
			log.Info("Ignoring unknown keys of the watches file", "keys", w.Unknown)
		}
		var list unstructured.UnstructuredList
		list.SetGroupVersionKind(w.Kind.GroupVersion().WithKind(w.Kind.Kind + "List"))
		const untilServed = 5 * time.Second
		if wait.PollUntilContextCancel(ctx, untilServed, true, func(ctx context.Context) (bool, error) {
			return mgr.GetCache().List(ctx, &list, client.UnsafeDisableDeepCopy) == nil, nil // the controller logs why not
		}) != nil {
			return nil //nolint:nilerr // the process is ending
		}
		outside := 0
		for i := range list.Items {
			if !selector.Matches(labels.Set(list.Items[i].GetLabels())) {
				outside++
			}
		}
		log.Info("Watching", "apiVersion", w.Kind.GroupVersion().String(), "chart", w.Chart.Helm.Name(), "objects", len(list.Items)-outside)
		if !selector.Empty() {
			log.Info("Objects outside the selector are left alone", "selector", selector.String(), "count", outside)
		}
		return nil
	}
}
