// Package apply writes a release's objects to the cluster and removes them. It
// applies server-side, in Helm's order of kinds and in parallel within a kind,
// and touches nothing that belongs to another release.
package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/windvane-dev/windvane/internal/bound"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// conflictTries is how often a write that names a resourceVersion is made again at once.
const conflictTries = 5

// Target is a release in a cluster, and how its objects are to be written.
type Target struct {
	View    *kube.View
	Release kube.Release
	Marks   Marks
	Ignore  []IgnoreRule
	// Recreate allows deleting an object, though never data, to change an immutable field.
	Recreate bool
	// KeepData says that all that may hold data is to outlive the release.
	KeepData bool

	// These cache what uses claims, so that it is read once for all of them. A Target lasts only one step.
	finishedPods onceEach[string, []corev1.Pod]
	mounted      onceEach[kube.Ref, []any]
}

// onceEach remembers one answer for each key. It is safe for concurrent use.
type onceEach[K comparable, V any] struct{ answers sync.Map }

func (o *onceEach[K, V]) get(key K, ask func() (V, error)) (V, error) {
	answer, _ := o.answers.LoadOrStore(key, sync.OnceValues(ask))
	return answer.(func() (V, error))() // it holds nothing else
}

// RefusedError says that an object cannot be written or removed as things stand.
type RefusedError struct {
	Ref   kube.Ref
	Cause error
	// Immutable says that the object would have to be made anew.
	Immutable bool
}

func (e *RefusedError) Error() string { return fmt.Sprintf("%s was refused: %v", e.Ref, e.Cause) }
func (e *RefusedError) Unwrap() error { return e.Cause }

// IsRefused reports whether err is a *RefusedError.
func IsRefused(err error) bool {
	_, refused := errors.AsType[*RefusedError](err)
	return refused
}

// Explain names the object in an error, and marks the error if it is a refusal.
func Explain(ref kube.Ref, err error) error {
	_, isWait := errors.AsType[*kube.Wait](err)
	switch {
	case err == nil || isWait || IsRefused(err):
		return err
	case kube.IsRefusal(err):
		return &RefusedError{Ref: ref, Cause: err}
	}
	return fmt.Errorf("writing %s: %w", ref, err)
}

// Applied is what is known to have been applied, by object.
type Applied map[kube.ID]record.Entry

// NewApplied indexes an inventory.
func NewApplied(inventory []record.Entry) Applied {
	applied := make(Applied, len(inventory))
	for _, entry := range inventory {
		applied[entry.Ref.ID()] = entry
	}
	return applied
}

// Pass is one attempt at applying a revision's manifest, and what came of it.
type Pass struct {
	Revision int
	// Before is what the deployed revision applied. What is the same, and has not drifted, is not written.
	Before Applied
	// Done is what this revision has applied. Apply adds to it, also when it fails further on.
	Done Applied
	// Resumed says that the revision may have applied more than Done shows, and that a digest on an object which Before lacks proves it.
	Resumed bool
	Former  Former
	// Replace writes each object anew, changed or not, without what others have added.
	Replace bool

	// ClientSide says that some object is not under server-side apply.
	ClientSide bool
	// Filled points to the fields that the manifest leaves empty, and others have filled.
	Filled map[kube.Ref][]string
}

// Apply writes stamped objects. It writes none twice for one revision, which
// would undo what others have changed since, or run a Job again.
func (t *Target) Apply(ctx context.Context, objects []*Object, pass *Pass) error {
	t.View.Follow(ctx, Refs(objects))
	w := t.newWriter(objects, false)
	w.revision, w.replacing, pass.Filled = pass.Revision, pass.Replace, map[kube.Ref][]string{}
	if pass.Replace {
		pass.Before = nil
	}
	if pass.Former != nil {
		w.former = pass.Former
	}
	var mu sync.Mutex
	for _, batch := range batches(webhooksLate(objects), func(o *Object) kube.Ref { return o.Ref }) {
		err := bound.Each(batch, func(object *Object) error {
			mu.Lock()
			known := knownWrites{pass.Before[object.Ref.ID()], pass.Done[object.Ref.ID()], pass.Resumed}
			mu.Unlock()
			result, err := w.apply(ctx, object, known)
			if err != nil {
				return Explain(object.Ref, err)
			}
			mu.Lock()
			defer mu.Unlock()
			pass.Done[object.Ref.ID()] = result.entry
			pass.ClientSide = pass.ClientSide || result.clientSide
			if len(result.filled) > 0 {
				pass.Filled[object.Ref] = result.filled
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// writer holds what the writes of one pass over a manifest share.
type writer struct {
	*Target
	scalers  *autoscalers
	former   Former
	revision int
	// shared names the fields that are handed over.
	shared map[kube.Ref]record.SharedFields
	// repairing says that the chart has not changed: the live object has.
	repairing bool
	// previewing says that all writes are dry runs.
	previewing bool
	replacing  bool
}

func (t *Target) newWriter(manifest []*Object, repairing bool) *writer {
	return &writer{Target: t, scalers: newAutoscalers(t, manifest), former: noFormer, repairing: repairing}
}

// knownWrites is what a Pass knows of one object.
type knownWrites struct {
	before, done record.Entry
	resumed      bool
}

// standing returns the entry for an object that need not be written.
func (k knownWrites) standing(object *Object, live *kube.Live) (_ record.Entry, stands bool) {
	entry, isDone := NewEntry(object), k.done.Applied != ""
	switch {
	case live == nil:
		return k.done, isDone && object.RunsToCompletion()
	case live.Applied != object.Applied:
		return entry, false
	case isDone:
		return k.done, true
	case k.before.Matches(live) && !hasLostReplicas(object, live):
		return entry.Seen(live), true
	case !k.resumed || k.before.Applied == object.Applied:
		return entry, false
	case object.RunsToCompletion():
		return entry.Seen(live), true
	}
	// This revision has written it, and others may have since: a digest that matches nothing makes the commit inspect it.
	entry.Applied, entry.Fields = live.Applied, "unknown"
	return entry, true
}

// applied is what came of applying one object.
type applied struct {
	entry      record.Entry
	clientSide bool
	filled     []string
}

func (w *writer) apply(ctx context.Context, object *Object, known knownWrites) (applied, error) {
	if err := AwaitServed(ctx, w.View.Cluster, object.Ref.GVK()); err != nil {
		return applied{}, err
	}
	read := w.View.Confirmed
	if !w.previewing {
		object.checked = nil
	}
	if object.absent {
		read = w.View.Object
		object.absent = w.previewing // only a real write puts that out of date
	}
	live, err := read(ctx, object.Ref)
	for try := 1; err == nil; try++ {
		var result applied
		result, err = w.applyOver(ctx, object, live, known)
		if (!apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err)) || try == conflictTries {
			return result, err
		}
		live, err = w.View.Fresh(ctx, object.Ref)
	}
	return applied{}, err
}

func (w *writer) applyOver(ctx context.Context, object *Object, live *kube.Live, known knownWrites) (applied, error) {
	switch {
	case live == nil && w.repairing && object.RunsToCompletion(): // it has gone since it was inspected
		return applied{entry: NewEntry(object)}, nil
	case live == nil:
	case w.BelongsElsewhere(live):
		return applied{}, &RefusedError{Ref: object.Ref, Cause: fmt.Errorf("it belongs to release %s", live.Release)}
	case live.Deleting && known.done.MayBeGone() && known.done.Applied != "":
		return applied{entry: known.done}, nil
	case live.Deleting:
		_, err := w.FreeClaim(ctx, object.Ref)
		return applied{}, cmp.Or(err, awaitDeletion(object.Ref))
	case !w.repairing && w.isSpent(live):
		return applied{}, cmp.Or(w.View.Delete(ctx, object.Ref, live), awaitDeletion(object.Ref))
	}
	if entry, stands := known.standing(object, live); stands {
		return applied{entry: entry, clientSide: live != nil && live.Fields.Scattered && !object.RunsToCompletion()}, nil
	}
	current := &liveBody{view: w.View, ref: object.Ref, live: live}
	if err := w.replace(ctx, object, current); err != nil {
		return applied{}, err
	}
	if err := w.putWithholdingTTL(ctx, object, current); err != nil {
		return applied{}, err
	}
	entry := NewEntry(object).Seen(current.live)
	return applied{entry, current.live.Fields.Scattered, current.filled}, nil
}

// awaitDeletion polls, since the object may lack the label that the watches select.
func awaitDeletion(ref kube.Ref) error {
	return &kube.Wait{For: ref.String() + " to be deleted, so that it can be made again", Poll: quickPoll}
}

// BelongsElsewhere reports whether an object is another release's.
func (t *Target) BelongsElsewhere(live *kube.Live) bool {
	return live.Release.Name != "" && live.Release != t.Release
}

// Has reports whether an object is the release's. operator-sdk's upgrades can
// wipe the annotations that say so, and leave only the owner's reference.
func (t *Target) Has(live *kube.Live) bool {
	owner := t.Marks.Owner
	return live.Release == t.Release || (live.Release.Name == "" && owner != nil && slices.Contains(live.Owners, owner.UID))
}

// Refs returns the objects' references.
func Refs(objects []*Object) []kube.Ref {
	refs := make([]kube.Ref, len(objects))
	for i, object := range objects {
		refs[i] = object.Ref
	}
	return refs
}

// webhooksLate moves webhook configurations to where Helm 3 has them: among the
// kinds that it does not know, by name. Helm 4 puts them before those, which
// locks out a chart's custom resources until a post-install hook has readied the webhook.
func webhooksLate(objects []*Object) []*Object {
	isWebhook := func(object *Object) bool { return strings.HasSuffix(object.Ref.Kind, "WebhookConfiguration") }
	first := slices.IndexFunc(objects, isWebhook)
	if first < 0 {
		return objects
	}
	rank := func(object *Object) string {
		if !isWebhook(object) && slices.Contains(releaseutil.InstallOrder, object.Ref.Kind) {
			return ""
		}
		return object.Ref.Kind
	}
	objects = slices.Clone(objects)
	slices.SortStableFunc(objects[first:], func(a, b *Object) int { return cmp.Compare(rank(a), rank(b)) })
	return objects
}

// batches splits items into runs of one kind.
func batches[T any](items []T, ref func(T) kube.Ref) [][]T {
	var runs [][]T
	for start, i := 0, 1; i <= len(items); i++ {
		if i == len(items) || ref(items[i]).Kind != ref(items[start]).Kind {
			runs, start = append(runs, items[start:i]), i
		}
	}
	return runs
}
