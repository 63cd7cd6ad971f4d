package watches

import (
	"context"
	"errors"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/windvane-dev/windvane/internal/frontend/ownkind"
)

// creationTimes is the gauge resource_created_at_seconds.
type creationTimes struct{ *prometheus.GaugeVec }

// registerMetrics adds the two metrics that are the original's own.
func registerMetrics(version, commit string) (creationTimes, error) {
	build := prometheus.NewGauge(prometheus.GaugeOpts{
		Name: "helm_operator_build_info", Help: "The version of the binary.", ConstLabels: prometheus.Labels{"version": version, "commit": commit},
	})
	build.Set(1)
	created := prometheus.NewGaugeVec(prometheus.GaugeOpts{
		Name: "resource_created_at_seconds", Help: "When an object was created.",
	}, []string{"name", "namespace", "group", "version", "kind"})
	return creationTimes{created}, errors.Join(metrics.Registry.Register(build), metrics.Registry.Register(created))
}

// source keeps the gauge up to date for a kind. It queues nothing.
func (c creationTimes) source(objects cache.Cache, kind schema.GroupVersionKind) source.Source {
	type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]
	labels := func(object client.Object) []string {
		return []string{object.GetName(), object.GetNamespace(), kind.Group, kind.Version, kind.Kind}
	}
	set := func(object client.Object) {
		c.WithLabelValues(labels(object)...).Set(float64(object.GetCreationTimestamp().Unix()))
	}
	return source.Kind[client.Object](objects, ownkind.NewObject(kind), handler.Funcs{
		CreateFunc: func(_ context.Context, e event.CreateEvent, _ queue) { set(e.Object) },
		UpdateFunc: func(_ context.Context, e event.UpdateEvent, _ queue) { set(e.ObjectNew) },
		DeleteFunc: func(_ context.Context, e event.DeleteEvent, _ queue) { c.DeleteLabelValues(labels(e.Object)...) },
	})
}
