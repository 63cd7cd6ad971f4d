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
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/windvane-dev/windvane/internal/bound"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// Removal is one pass at deleting objects, and what came of it.
type Removal struct {
	// Spare says why an object is to be kept, whatever its resource policy; "" lets it go.
	Spare func(kube.Ref) string
	// Hooks are the chart's. One that has replaced an object is the release's no longer.
	Hooks sets.Set[kube.ID]
	// Staying are objects that go on existing: a Namespace that holds one is kept.
	Staying []kube.Ref
	// Gone, if not nil, notes the objects that are gone, so that later passes skip them.
	Gone map[kube.ID]bool
	// Dependents is empty for deletion in the background.
	Dependents metav1.DeletionPropagation
	// LookOnly changes nothing: what would be deleted is listed in Blocked.
	LookOnly bool

	// Kept are the objects that exist and were left on purpose.
	Kept []Keeping
	// ClaimsKept are the deleted StatefulSets whose retention policy was overruled.
	ClaimsKept []kube.Ref
	// Blocked are the objects that should be gone and are not.
	Blocked []Blocker
}

// Keeping is an object that was left on purpose.
type Keeping struct {
	Ref kube.Ref
	// Why is a clause, such as "it may hold data".
	Why string
}

// NoteKept adds what was kept to a journal.
func (r *Removal) NoteKept(journal *record.Journal) {
	for _, kept := range r.Kept {
		journal.Keep(kept.Ref, kept.Why)
	}
}

func (r *Removal) keptRefs() (refs []kube.Ref) {
	for _, kept := range r.Kept {
		refs = append(refs, kept.Ref)
	}
	return refs
}

// WhyHoldsData is the reason for keeping what HoldsData or MayHoldData picks.
const WhyHoldsData = "it may hold data"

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
// release's. An error with one object does not stop the others, and it waits for none.
func (t *Target) Remove(ctx context.Context, refs []kube.Ref, removal *Removal) {
	refs = slices.DeleteFunc(slices.Clone(refs), func(ref kube.Ref) bool { return removal.Gone[ref.ID()] })
	slices.SortStableFunc(refs, func(a, b kube.Ref) int {
		// Kinds that Helm does not know, at -1, come first: their controllers still run.
		return cmp.Or(slices.Index(releaseutil.UninstallOrder, a.Kind)-slices.Index(releaseutil.UninstallOrder, b.Kind), cmp.Compare(a.Kind, b.Kind))
	})
	t.View.Follow(ctx, refs)
	var mu sync.Mutex
	for _, batch := range batches(refs, func(ref kube.Ref) kube.Ref { return ref }) {
		staying := slices.Concat(removal.Staying, removal.keptRefs())
		_ = bound.Each(batch, func(ref kube.Ref) error { // each error is kept as a Blocker
			result, err := t.remove(ctx, ref, removal, staying)
			mu.Lock()
			defer mu.Unlock()
			if result.claimsKept {
				removal.ClaimsKept = append(removal.ClaimsKept, ref)
			}
			switch {
			case err != nil:
				removal.Blocked = append(removal.Blocked, Blocker{Ref: ref, Err: err})
			case result.keptBecause != "":
				removal.Kept = append(removal.Kept, Keeping{ref, result.keptBecause})
			case result.left != nil:
				removal.Blocked = append(removal.Blocked, Blocker{Ref: ref, Finalizers: result.left.Finalizers})
			case removal.Gone != nil:
				removal.Gone[ref.ID()] = true
			}
			return nil
		})
	}
	slices.SortFunc(removal.Kept, func(a, b Keeping) int { return cmp.Compare(a.Ref.String(), b.Ref.String()) })
	slices.SortFunc(removal.Blocked, func(a, b Blocker) int { return cmp.Compare(a.Ref.String(), b.Ref.String()) })
}

// removed is what came of removing one object. It is zero if the object is gone, or not the release's.
type removed struct {
	// left is the object, if it should be gone and is not.
	left        *kube.Live
	keptBecause string
	claimsKept  bool
}

func (t *Target) remove(ctx context.Context, ref kube.Ref, removal *Removal, staying []kube.Ref) (removed, error) {
	live, err := t.View.Object(ctx, ref)
	if err == nil && t.isPlainlyDoomed(ref, live, removal) {
		// The deletion names the version that the cache has, so the API server confirms all that was judged by it.
		if err = t.View.DeleteUnchanged(ctx, ref, live, removal.propagation()); err == nil {
			return t.awaitRemoval(ctx, ref)
		} else if kube.IsOutdated(err) {
			err = nil
		}
	}
	if err == nil && (live == nil || !live.Deleting) {
		// Whose it is, and whether it is to be kept, must not come from a cache alone.
		live, err = t.View.Fresh(ctx, ref)
	}
	if err != nil || live == nil || t.BelongsElsewhere(live) {
		return removed{}, err
	}
	isOurs := t.Has(live) || (t.IsHookCopy(live) && !removal.Hooks.Has(ref.ID()))
	switch {
	case !isOurs && HoldsData(ref) && !live.Deleting: // a CRD that has moved to crds/, or an object that someone took out
		return removed{keptBecause: WhyHoldsData}, nil
	case !isOurs, live.Deleting && (ref.Is(kube.Namespace) || removal.Spare(ref) != ""): // none of these is waited for
		return removed{}, nil
	case live.Deleting && !removal.LookOnly:
		return t.awaitRemoval(ctx, ref)
	}
	why, err := t.whyKeep(ctx, ref, live, removal, staying)
	if err != nil || removal.LookOnly {
		return removed{left: live, keptBecause: why}, err
	} else if why != "" {
		return removed{keptBecause: why}, t.Disown(ctx, ref, live)
	}
	return t.deleteObject(ctx, ref, live, removal)
}

// isPlainlyDoomed reports whether an object is to be deleted, with nothing but its own summary to look at first.
func (t *Target) isPlainlyDoomed(ref kube.Ref, live *kube.Live, removal *Removal) bool {
	return live != nil && t.Has(live) && !live.Deleting && !live.Keep && !removal.LookOnly && !HoldsData(ref) && !ref.Is(kube.StatefulSet) && removal.Spare(ref) == ""
}

func (r *Removal) propagation() metav1.DeletionPropagation {
	return cmp.Or(r.Dependents, metav1.DeletePropagationBackground)
}

func (t *Target) whyKeep(ctx context.Context, ref kube.Ref, live *kube.Live, removal *Removal, staying []kube.Ref) (string, error) {
	if live.Keep {
		return "its resource policy is keep", nil
	} else if why := removal.Spare(ref); why != "" {
		return why, nil
	}
	return t.whyInUse(ctx, ref, staying)
}

func (t *Target) deleteObject(ctx context.Context, ref kube.Ref, live *kube.Live, removal *Removal) (removed, error) {
	claimsKept := false
	if ref.Is(kube.StatefulSet) {
		var err error
		claimsKept, err = t.releaseClaims(ctx, ref, removal.Spare(kube.NewRef(kube.Claim, ref.Namespace, "")) != "")
		if apierrors.IsForbidden(err) {
			return removed{keptBecause: "its claims would go with it, and the account may not change that"}, t.Disown(ctx, ref, live)
		} else if err != nil {
			return removed{}, err
		}
	}
	if err := t.View.DeleteWith(ctx, ref, live, removal.propagation()); err != nil || ref.Is(kube.Namespace) {
		return removed{}, err
	}
	result, err := t.awaitRemoval(ctx, ref)
	result.claimsKept = claimsKept
	return result, err
}

// awaitRemoval says whether an object whose deletion has been accepted is still to be waited for.
func (t *Target) awaitRemoval(ctx context.Context, ref kube.Ref) (removed, error) {
	left, err := t.View.Object(ctx, ref)
	if left == nil {
		return removed{}, err
	}
	if willGo, err := t.FreeClaim(ctx, ref); !willGo {
		return removed{}, err
	}
	return removed{left: left}, nil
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
