package apply

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/windvane-dev/windvane/internal/kube"
)

// Removal is one pass at deleting objects, and what came of it.
type Removal struct {
	// Spare names the objects to keep, beside those whose resource policy says so.
	Spare func(kube.Ref) bool
	// Staying are objects that go on existing: a Namespace that holds one is kept.
	Staying []kube.Ref
	// Gone, if not nil, notes the objects that are gone, so that later passes skip them.
	Gone map[kube.ID]bool
	// Dependents is empty for deletion in the background.
	Dependents metav1.DeletionPropagation
	// LookOnly changes nothing: what would be deleted is listed in Blocked.
	LookOnly bool

	// Kept are the objects that exist and were left on purpose.
	Kept []kube.Ref
	// Blocked are the objects that should be gone and are not.
	Blocked []Blocker
}

// Blocker is an object that has not gone.
type Blocker struct {
	Ref kube.Ref
	// Err is why it could not be deleted; without one, its deletion is under way.
	Err        error
	Finalizers []string
}

func (b Blocker) String() string {
	switch {
	case b.Err != nil:
		return b.Err.Error()
	case len(b.Finalizers) > 0:
		return fmt.Sprintf("%s is held by the finalizer %s", b.Ref, strings.Join(b.Finalizers, ", "))
	}
	return b.Ref.String() + " is terminating"
}

// Remove deletes, by UID and in Helm's order, those of refs that are still the
// release's. One object's trouble does not stop the others, and it waits for none.
func (t *Target) Remove(ctx context.Context, refs []kube.Ref, removal *Removal) {
	refs = slices.DeleteFunc(slices.Clone(refs), func(ref kube.Ref) bool { return removal.Gone[ref.ID()] })
	slices.SortStableFunc(refs, func(a, b kube.Ref) int {
		// Kinds that Helm does not know, at -1, come first: their controllers still run.
		return cmp.Or(slices.Index(releaseutil.UninstallOrder, a.Kind)-slices.Index(releaseutil.UninstallOrder, b.Kind), cmp.Compare(a.Kind, b.Kind))
	})
	t.View.Follow(ctx, refs)
	var mu sync.Mutex
	for _, batch := range batches(refs, func(ref kube.Ref) kube.Ref { return ref }) {
		staying := slices.Concat(removal.Staying, removal.Kept)
		_ = inParallel(batch, func(ref kube.Ref) error { // each error is kept as a Blocker
			left, kept, err := t.remove(ctx, ref, removal, staying)
			mu.Lock()
			defer mu.Unlock()
			switch {
			case err != nil:
				removal.Blocked = append(removal.Blocked, Blocker{Ref: ref, Err: err})
			case kept:
				removal.Kept = append(removal.Kept, ref)
			case left != nil:
				removal.Blocked = append(removal.Blocked, Blocker{Ref: ref, Finalizers: left.Finalizers})
			case removal.Gone != nil:
				removal.Gone[ref.ID()] = true
			}
			return nil
		})
	}
	slices.SortFunc(removal.Kept, func(a, b kube.Ref) int { return cmp.Compare(a.String(), b.String()) })
	slices.SortFunc(removal.Blocked, func(a, b Blocker) int { return cmp.Compare(a.Ref.String(), b.Ref.String()) })
}

func (t *Target) remove(ctx context.Context, ref kube.Ref, removal *Removal, staying []kube.Ref) (left *kube.Live, kept bool, err error) {
	live, err := t.View.Object(ctx, ref)
	if err == nil && (live == nil || !live.Deleting) {
		// Whose it is, and whether it is to be kept, must not come from a cache.
		live, err = t.View.Fresh(ctx, ref)
	}
	switch {
	case err != nil || live == nil || t.BelongsElsewhere(live):
		return nil, false, err
	case !t.Has(live): // a CRD that has moved to crds/, or an object that someone took out
		return nil, HoldsData(ref) && !live.Deleting, nil
	case live.Deleting && (ref.Is(kube.Namespace) || removal.Spare(ref)): // neither is waited for
		return nil, false, nil
	case live.Deleting:
		return live, false, nil
	}
	if kept = removal.Spare(ref) || live.Keep; !kept {
		if kept, err = t.inUse(ctx, ref, staying); err != nil {
			return nil, false, err
		}
	}
	if removal.LookOnly {
		return live, kept, nil
	} else if kept {
		return nil, true, t.Disown(ctx, ref, live)
	}
	if t.KeepData && ref.Is(statefulSetKind) && removal.Spare(kube.NewRef(claimKind, ref.Namespace, "")) {
		if err := t.releaseClaims(ctx, ref); err != nil {
			return nil, false, err
		}
	}
	if err := t.View.DeleteWith(ctx, ref, live, cmp.Or(removal.Dependents, metav1.DeletePropagationBackground)); err != nil || ref.Is(kube.Namespace) {
		return nil, false, err
	}
	left, err = t.View.Object(ctx, ref)
	return left, false, err
}

// inUse reports whether deleting a CRD or a Namespace would take something else
// with it. Where the account may not look, it has to be assumed.
func (t *Target) inUse(ctx context.Context, ref kube.Ref, staying []kube.Ref) (bool, error) {
	var used bool
	var err error
	switch {
	case ref.Is(kube.CRD):
		used, err = t.hasInstances(ctx, ref)
	case ref.Is(kube.Namespace):
		if slices.ContainsFunc(staying, func(other kube.Ref) bool { return other.Namespace == ref.Name }) {
			return true, nil
		}
		used, err = t.anyOf(ctx, kube.NewRef(kube.Secret, ref.Name, ""), kube.Query{Namespace: ref.Name, Labels: kube.RecordLabels, Fields: kube.RecordFields})
		if err == nil && !used {
			used, err = t.holdsOthers(ctx, ref.Name)
		}
	}
	if apierrors.IsForbidden(err) {
		return true, nil
	}
	return used, err
}

// holdsOthers looks for the data or workloads of a release whose records are in another namespace.
func (t *Target) holdsOthers(ctx context.Context, namespace string) (bool, error) {
	for _, kind := range []schema.GroupVersionKind{claimKind, kube.Secret, kube.ConfigMap, statefulSetKind, statefulSetKind.GroupVersion().WithKind("Deployment")} {
		resource, err := t.View.Resource(ctx, kind)
		var found []*kube.Live
		if err == nil {
			found, err = t.View.List(ctx, resource, kube.Query{Namespace: namespace, Labels: kube.ManagedByLabel + "=" + kube.ManagedByHelm})
		}
		if err != nil || slices.ContainsFunc(found, t.BelongsElsewhere) {
			return true, err
		}
	}
	return false, nil
}

func (t *Target) hasInstances(ctx context.Context, ref kube.Ref) (bool, error) {
	crd := &Object{Ref: ref}
	if _, err := t.View.Get(ctx, ref, &crd.Body); err != nil {
		return false, err
	}
	kinds := servedKinds(crd)
	if len(kinds) == 0 {
		return crd.Body != nil, nil // its stored objects cannot be seen
	}
	return t.anyOf(ctx, kube.NewRef(kinds[0], "", ""), kube.Query{})
}

// anyOf reports whether the query selects an object of ref's kind that is not on its way out.
func (t *Target) anyOf(ctx context.Context, kind kube.Ref, query kube.Query) (bool, error) {
	resource, err := t.View.Locate(ctx, kind)
	var found []*kube.Live
	if query.Limit = 100; err == nil {
		found, err = t.View.List(ctx, resource, query)
	}
	if kube.IsGone(err) {
		return false, nil
	}
	return len(found) >= query.Limit || slices.ContainsFunc(found, func(live *kube.Live) bool { return !live.Deleting || live.Release != t.Release }), err
}

// Disown takes the owner's reference off an object, so that garbage collection leaves it.
func (t *Target) Disown(ctx context.Context, ref kube.Ref, live *kube.Live) error {
	if t.Marks.Owner == nil {
		return nil
	}
	return t.dropOwner(ctx, ref, live, t.Marks.Owner.UID)
}

func (t *Target) dropOwner(ctx context.Context, ref kube.Ref, live *kube.Live, owner types.UID) error {
	if live == nil || !slices.Contains(live.Owners, owner) {
		return nil
	}
	meta, err := t.View.Metadata(ctx, ref)
	if meta == nil {
		return err
	}
	var patch struct {
		Metadata struct {
			ResourceVersion string                  `json:"resourceVersion"`
			OwnerReferences []metav1.OwnerReference `json:"ownerReferences"`
		} `json:"metadata"`
	}
	patch.Metadata.ResourceVersion = meta.ResourceVersion
	patch.Metadata.OwnerReferences = slices.DeleteFunc(meta.OwnerReferences, func(r metav1.OwnerReference) bool { return r.UID == owner })
	if _, err := t.View.Write(ctx, ref, kube.Write{Patch: types.MergePatchType, Body: &patch}); err != nil && !kube.IsGone(err) {
		return fmt.Errorf("taking the owner's reference off %s: %w", ref, err)
	}
	return nil
}
