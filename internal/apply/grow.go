package apply

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/windvane-dev/windvane/internal/bound"
	"github.com/windvane-dev/windvane/internal/kube"
)

// growClaims gives a StatefulSet's existing claims the larger sizes of its new templates, which Kubernetes
// would use for new claims only. It changes none unless the API server would accept all.
func (w *writer) growClaims(ctx context.Context, set *Object, live map[string]any) error {
	growths, err := w.claimsToGrow(ctx, set, live)
	if err != nil {
		return err
	}
	err = bound.Each(growths, func(g growth) error {
		_, err := w.View.DryRun(ctx, g.claim, g.write())
		return g.explain(err)
	})
	if err != nil {
		return err
	}
	return bound.Each(growths, func(g growth) error {
		_, err := w.View.Write(ctx, g.claim, g.write())
		return g.explain(err)
	})
}

type growth struct {
	claim kube.Ref
	size  resource.Quantity
	bound bool
}

func (g growth) write() kube.Write {
	patch := fmt.Sprintf(`{"spec":{"resources":{"requests":{"storage":%q}}}}`, g.size.String())
	return kube.Write{Patch: types.MergePatchType, Body: json.RawMessage(patch)}
}

func (g growth) explain(err error) error {
	if err == nil {
		return nil
	}
	if !g.bound {
		err = fmt.Errorf("it can grow only once it is bound, so delete it and its Pod if it never will be: %w", err)
	}
	return Explain(g.claim, fmt.Errorf("growing it to %s: %w", g.size.String(), err))
}

// claimsToGrow includes the claims that a scale-down has left.
func (w *writer) claimsToGrow(ctx context.Context, set *Object, live map[string]any) (growths []growth, err error) {
	before, raised := templateSizes(live), map[string]resource.Quantity{}
	for template, size := range templateSizes(set.Body) {
		if former, existed := before[template]; existed && size.Cmp(former) > 0 {
			raised[template+"-"+set.Ref.Name] = size
		}
	}
	if len(raised) == 0 {
		return nil, nil
	}
	var existing appsv1.StatefulSet
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(live, &existing); err != nil {
		return nil, err
	}
	selector, first := labels.SelectorFromSet(existing.Spec.Selector.MatchLabels), int(ptr.Deref(existing.Spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start)
	claims, err := w.View.Resource(ctx, kube.Claim)
	if err != nil {
		return nil, err
	}
	err = w.View.Each(ctx, claims, kube.Query{Namespace: set.Ref.Namespace}, func(text []byte) error {
		var claim corev1.PersistentVolumeClaim
		err := json.Unmarshal(text, &claim)
		stem, ordinal := splitOrdinal(claim.Name)
		size, isRaised := raised[stem]
		// Kubernetes labels the claims that it makes. One that was made beforehand, as by a restore, is known by its Pod.
		isTheSets := selector.Matches(labels.Set(claim.Labels)) || (ordinal >= first && ordinal-first < int(*existing.Spec.Replicas))
		if isRaised && isTheSets && claim.DeletionTimestamp == nil && size.Cmp(*claim.Spec.Resources.Requests.Storage()) > 0 {
			growths = append(growths, growth{kube.NewRef(kube.Claim, set.Ref.Namespace, claim.Name), size, claim.Status.Phase == corev1.ClaimBound})
		}
		return err
	})
	return growths, err
}

// splitOrdinal returns no stem for a name that ends in no ordinal.
func splitOrdinal(name string) (stem string, ordinal int) {
	dash := strings.LastIndex(name, "-")
	ordinal, err := strconv.Atoi(name[dash+1:])
	if dash < 0 || err != nil {
		return "", 0
	}
	return name[:dash], ordinal
}

// templateSizes returns the size of each claim template of a StatefulSet that the API server accepts.
func templateSizes(set map[string]any) map[string]resource.Quantity {
	sizes := map[string]resource.Quantity{}
	for _, item := range everyOf(set, "spec", "volumeClaimTemplates") {
		var template corev1.PersistentVolumeClaim
		if fields, ok := item.(map[string]any); ok && runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &template) == nil {
			sizes[template.Name] = *template.Spec.Resources.Requests.Storage()
		}
	}
	return sizes
}
