package apply

import (
	"context"
	"encoding/json"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/windvane-dev/windvane/internal/kube"
)

// whyInUse says what deleting a CRD, a Namespace or a claim would take from something that stays, if anything.
func (t *Target) whyInUse(ctx context.Context, ref kube.Ref, staying []kube.Ref) (why string, err error) {
	switch {
	case ref.Is(kube.CRD):
		var used bool
		if used, err = t.hasInstances(ctx, ref); used {
			why = "it has instances"
		}
	case ref.Is(kube.Namespace):
		why, err = t.whyOccupied(ctx, ref.Name, staying)
	case ref.Is(kube.Claim):
		why, err = t.whyMounted(ctx, ref, staying)
	}
	if apierrors.IsForbidden(err) {
		return "the account may not see what would go with it", nil
	}
	return why, err
}

func (t *Target) whyMounted(ctx context.Context, claim kube.Ref, staying []kube.Ref) (string, error) {
	for _, ref := range staying {
		if !IsWorkload(ref) || ref.Namespace != claim.Namespace {
			continue
		}
		names, err := t.mounted.get(ref, func() ([]any, error) {
			workload := &Object{Ref: ref}
			_, err := t.View.Get(ctx, ref, &workload.Body)
			return everyOf(podSpecOf(workload), "volumes", "persistentVolumeClaim", "claimName"), err
		})
		if err != nil || slices.Contains(names, any(claim.Name)) {
			return ref.String() + " stays, and mounts it", err
		}
	}
	return "", nil
}

func (t *Target) whyOccupied(ctx context.Context, namespace string, staying []kube.Ref) (string, error) {
	if i := slices.IndexFunc(staying, func(other kube.Ref) bool { return other.Namespace == namespace }); i >= 0 {
		return "it holds " + staying[i].String(), nil
	}
	records := kube.Query{Namespace: namespace, Labels: kube.RecordLabels, Fields: kube.RecordFields}
	if used, err := t.anyOf(ctx, kube.NewRef(kube.Secret, namespace, ""), records); used || err != nil {
		return "it holds a Helm release", err
	}
	if claim, err := t.survivingClaim(ctx, namespace); claim != "" || err != nil {
		return "it holds " + kube.NewRef(kube.Claim, namespace, claim).String(), err
	}
	// The records of these may be in another namespace.
	for _, kind := range []schema.GroupVersionKind{kube.Secret, kube.ConfigMap, kube.StatefulSet, kube.Deployment} {
		resource, err := t.View.Resource(ctx, kind)
		if err != nil {
			return "", err
		}
		found, err := t.View.List(ctx, resource, kube.Query{Namespace: namespace})
		if err != nil {
			return "", err
		}
		if i := slices.IndexFunc(found, func(live *kube.Live) bool { return !live.Deleting && (live.Keep || t.BelongsElsewhere(live)) }); i >= 0 {
			return "it holds " + kube.NewRef(kind, namespace, found[i].Name).String(), nil
		}
	}
	return "", nil
}

// survivingClaim names a claim that nobody has deleted, and that garbage collection is not about to take.
func (t *Target) survivingClaim(ctx context.Context, namespace string) (name string, err error) {
	resource, err := t.View.Resource(ctx, kube.Claim)
	if err != nil {
		return "", err
	}
	err = t.View.Each(ctx, resource, kube.Query{Namespace: namespace}, func(text []byte) error {
		var claim metav1.PartialObjectMetadata
		if err := json.Unmarshal(text, &claim); err != nil || name != "" || claim.DeletionTimestamp != nil {
			return err
		}
		survives := len(claim.OwnerReferences) == 0
		for _, owner := range claim.OwnerReferences {
			live, err := t.View.Look(ctx, kube.NewRef(schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind), namespace, owner.Name))
			if err != nil {
				return err
			}
			// A Pod owns the claim of its ephemeral volume, and of one that goes with a scale-down.
			survives = survives || (live != nil && live.UID == owner.UID && !live.Deleting && owner.Kind != kube.Pod.Kind)
		}
		if survives {
			name = claim.Name
		}
		return nil
	})
	return name, err
}

func (t *Target) hasInstances(ctx context.Context, ref kube.Ref) (bool, error) {
	crd := &Object{Ref: ref}
	if _, err := t.View.Get(ctx, ref, &crd.Body); err != nil {
		return false, err
	}
	kinds := ServedKinds(crd)
	if len(kinds) == 0 {
		return crd.Body != nil, nil // its stored objects cannot be seen
	}
	return t.anyOf(ctx, kube.NewRef(kinds[0], "", ""), kube.Query{})
}

// anyOf reports whether the query selects an object of ref's kind that is not on its way out.
func (t *Target) anyOf(ctx context.Context, kind kube.Ref, query kube.Query) (bool, error) {
	resource, err := t.View.Locate(ctx, kind)
	var found []*kube.Live
	query.Limit = 100
	if err == nil {
		found, err = t.View.List(ctx, resource, query)
	}
	if kube.IsGone(err) {
		return false, nil
	}
	return len(found) >= query.Limit || slices.ContainsFunc(found, func(live *kube.Live) bool { return !live.Deleting || live.Release != t.Release }), err
}
