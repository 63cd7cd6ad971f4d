package apply

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/windvane-dev/windvane/internal/kube"
)

// hpaKind is the kind that every autoscaler of replicas, KEDA too, works through.
var hpaKind = schema.GroupVersionKind{Group: "autoscaling", Version: "v1", Kind: "HorizontalPodAutoscaler"}

// autoscalers knows which workloads have one, asking at most once for each namespace.
type autoscalers struct {
	target   *Target
	manifest []*Object

	mu   sync.Mutex
	live map[string][]*Object
}

func newAutoscalers(target *Target, manifest []*Object) *autoscalers {
	return &autoscalers{target: target, manifest: manifest, live: map[string][]*Object{}}
}

// hasLostReplicas reports whether someone else has set the replicas that the chart states. Their autoscaler may have gone since.
func hasLostReplicas(object *Object, live *kube.Live) bool {
	return object.Field("spec", "replicas") != nil && live.Readiness.Replicas != nil && !live.Fields.Replicas
}

// leaveReplicas keeps a write from changing replicas that an autoscaler
// manages. Leaving the field out would reset it while it is still the
// release's, so until the autoscaler takes it, it is set to what it is.
func (a *autoscalers) leaveReplicas(ctx context.Context, object *Object, live *kube.Live) error {
	running := live.Readiness.Replicas
	wanted, stated := object.Field("spec", "replicas").(int64)
	switch {
	case running == nil, !stated && !live.Fields.Replicas:
		return nil
	case stated && (wanted == *running || wanted == 0): // an autoscaler rests at 0
		return nil
	case stated && live.Fields.Replicas && wanted > *running:
		return nil
	}
	scaled, err := a.scales(ctx, object.Ref, live)
	switch {
	case err != nil || !scaled:
		return err
	case live.Fields.Replicas:
		object.Set(*running, "spec", "replicas")
	default:
		object.Remove("spec", "replicas")
	}
	return nil
}

func (a *autoscalers) scales(ctx context.Context, workload kube.Ref, live *kube.Live) (bool, error) {
	targets := func(scaler *Object) bool {
		kind, _ := scaler.Field("spec", "scaleTargetRef", "kind").(string)
		isScaler := scaler.Ref.Is(hpaKind) || scaler.Ref.Kind == "ScaledObject"
		return isScaler && scaler.Ref.Namespace == workload.Namespace &&
			cmp.Or(kind, "Deployment") == workload.Kind && scaler.Field("spec", "scaleTargetRef", "name") == workload.Name
	}
	if slices.ContainsFunc(a.manifest, targets) {
		return true, nil
	}
	others, err := a.others(ctx, workload.Namespace)
	if kube.IsRefusal(err) {
		return live.Fields.Autoscaled, nil
	}
	return slices.ContainsFunc(others, targets), err
}

// others returns a namespace's autoscalers, without the release's own: those
// are in the manifest, or about to be pruned.
func (a *autoscalers) others(ctx context.Context, namespace string) ([]*Object, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if known, ok := a.live[namespace]; ok {
		return known, nil
	}
	view := a.target.View
	resource, err := view.Locate(ctx, kube.NewRef(hpaKind, namespace, ""))
	if err != nil {
		return nil, err
	}
	var found []*Object
	err = view.Each(ctx, resource, kube.Query{Namespace: namespace}, func(text []byte) error {
		scaler := &Object{Ref: kube.NewRef(hpaKind, namespace, "")}
		if err := json.Unmarshal(text, &scaler.Body); err != nil {
			return err
		}
		if kube.ReleaseOf(scaler.unstructured().GetAnnotations()) != a.target.Release {
			found = append(found, scaler)
		}
		return nil
	})
	if err == nil {
		a.live[namespace] = found
	}
	return found, err
}
