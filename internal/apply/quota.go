package apply

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/windvane-dev/windvane/internal/kube"
)

// BeyondQuota returns a refusal for each of some new objects that a quota has no room for once those before it exist.
// Dry runs cannot tell that: each is judged as if it were the only one. It knows counts of objects and the storage of claims.
func (t *Target) BeyondQuota(ctx context.Context, created []*Object) (refusals []*RefusedError, err error) {
	byNamespace := map[string][]*Object{}
	for _, object := range created {
		byNamespace[object.Ref.Namespace] = append(byNamespace[object.Ref.Namespace], object)
	}
	for namespace, objects := range byNamespace {
		if namespace == "" || len(objects) < 2 {
			continue
		}
		quotas, err := t.quotasIn(ctx, namespace)
		if err != nil {
			return nil, err
		}
		for _, object := range objects {
			if cause := charge(quotas, t.usageOf(ctx, object)); cause != nil {
				refusals = append(refusals, &RefusedError{Ref: object.Ref, Cause: cause})
			}
		}
	}
	return refusals, nil
}

// quotasIn leaves out the quotas that hold for only some objects, and all if the account may not list them.
func (t *Target) quotasIn(ctx context.Context, namespace string) (quotas []corev1.ResourceQuota, err error) {
	kind, err := t.View.Resource(ctx, corev1.SchemeGroupVersion.WithKind("ResourceQuota"))
	if err == nil {
		err = t.View.Each(ctx, kind, kube.Query{Namespace: namespace}, func(text []byte) error {
			var quota corev1.ResourceQuota
			err := json.Unmarshal(text, &quota)
			if len(quota.Spec.Scopes) == 0 && quota.Spec.ScopeSelector == nil && quota.Status.Used != nil {
				quotas = append(quotas, quota)
			}
			return err
		})
	}
	if apierrors.IsForbidden(err) || kube.IsGone(err) {
		return nil, nil
	}
	return quotas, err
}

func (t *Target) usageOf(ctx context.Context, object *Object) corev1.ResourceList {
	kind, err := t.View.Locate(ctx, object.Ref)
	if err != nil {
		return nil // its own dry run tells
	}
	one := resource.MustParse("1")
	usage := corev1.ResourceList{corev1.ResourceName(strings.TrimSuffix("count/"+kind.Name+"."+kind.Kind.Group, ".")): one}
	if kind.Kind.Group == "" {
		usage[corev1.ResourceName(kind.Name)] = one
	}
	if size, err := resource.ParseQuantity(fmt.Sprint(object.Field("spec", "resources", "requests", "storage"))); err == nil && object.Ref.Is(kube.Claim) {
		usage[corev1.ResourceRequestsStorage] = size
	}
	return usage
}

// charge adds usage to what the quotas have used, and says which of them that exceeds.
func charge(quotas []corev1.ResourceQuota, usage corev1.ResourceList) (exceeded error) {
	for _, quota := range quotas {
		for _, name := range slices.Sorted(maps.Keys(usage)) {
			hard, limited := quota.Status.Hard[name]
			if !limited {
				continue
			}
			used := quota.Status.Used[name]
			used.Add(usage[name])
			quota.Status.Used[name] = used
			if used.Cmp(hard) > 0 {
				exceeded = fmt.Errorf("with the other new objects it exceeds the quota %s, which limits %s to %s", quota.Name, name, hard.String())
			}
		}
	}
	return exceeded
}
