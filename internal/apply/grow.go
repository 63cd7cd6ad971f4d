package apply

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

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
}

func (g growth) write() kube.Write {
	patch := fmt.Sprintf(`{"spec":{"resources":{"requests":{"storage":%q}}}}`, g.size.String())
	return kube.Write{Patch: types.MergePatchType, Body: json.RawMessage(patch)}
}

func (g growth) explain(err error) error {
	if err == nil {
		return nil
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
	claims, err := w.View.Resource(ctx, kube.Claim)
	if err != nil {
		return nil, err
	}
	err = w.View.Each(ctx, claims, kube.Query{Namespace: set.Ref.Namespace}, func(text []byte) error {
		var claim corev1.PersistentVolumeClaim
		err := json.Unmarshal(text, &claim)
		size, isRaised := raised[withoutOrdinal(claim.Name)]
		if isRaised && claim.DeletionTimestamp == nil && size.Cmp(*claim.Spec.Resources.Requests.Storage()) > 0 {
			growths = append(growths, growth{kube.NewRef(kube.Claim, set.Ref.Namespace, claim.Name), size})
		}
		return err
	})
	return growths, err
}

// withoutOrdinal is empty for a name that ends in no ordinal.
func withoutOrdinal(name string) string {
	dash := strings.LastIndex(name, "-")
	if _, err := strconv.Atoi(name[dash+1:]); dash < 0 || err != nil {
		return ""
	}
	return name[:dash]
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
