package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// plan is a revision's record, unpacked as far as it has been needed.
type plan struct {
	payload *record.Payload
	content *record.Content
	// objects are the manifest's, stamped.
	objects []*apply.Object
}

var errNotOurs = errors.New("the record is not provably Windvane's")

// isUnusable reports whether err says that nothing can be applied from a record.
func isUnusable(err error) bool {
	_, corrupt := errors.AsType[*record.CorruptError](err)
	_, malformed := errors.AsType[*apply.ManifestError](err)
	return corrupt || malformed || errors.Is(err, errNotOurs)
}

// noteUnusable leaves a head revision from which nothing can be applied to decide, and returns any other error.
func (s *step) noteUnusable(err error) error {
	if !isUnusable(err) {
		return err
	}
	s.head.unusable = true
	return nil
}

func (s *step) remember(uid types.UID, p *plan) {
	if s.plans == nil {
		s.plans = map[types.UID]*plan{}
	}
	s.plans[uid] = p
}

func (s *step) plan(ctx context.Context, revision *record.Revision) (*plan, error) {
	if p := s.plans[revision.Live.UID]; p != nil {
		return p, nil
	}
	payload, err := s.store.Read(ctx, revision)
	if err != nil {
		return nil, err
	}
	p := &plan{payload: payload}
	s.remember(revision.Live.UID, p)
	return p, nil
}

// inHand returns what is known of a revision's record without a request.
func (s *step) inHand(revision *record.Revision) (*record.Payload, *record.Content) {
	if revision == nil {
		return nil, nil
	}
	p := s.plans[revision.Live.UID]
	if p == nil || p.payload.Info.Status != revision.Status {
		return nil, nil
	}
	return p.payload, p.content
}

// content returns what a record holds, for reading only.
func (s *step) content(ctx context.Context, revision *record.Revision) (*record.Content, error) {
	p, err := s.plan(ctx, revision)
	if err == nil && p.content == nil {
		p.content, err = p.payload.Content()
	}
	if err != nil {
		return nil, err
	}
	return p.content, nil
}

// trustedContent returns what a record holds, to be applied.
func (s *step) trustedContent(ctx context.Context, revision *record.Revision) (*record.Content, error) {
	content, err := s.content(ctx, revision)
	if err != nil || !s.desired.Distrust || s.vouched[content.Seal()] {
		return content, err
	}
	if s.desired.Chart == nil || s.desired.Values == nil {
		if s.desired.Deletion != nil {
			return nil, errNotOurs
		}
		return nil, &kube.Wait{For: "the chart and values, to check the record against", Poll: otherPoll}
	}
	matches, err := s.matchesFreshRender(ctx, revision, content)
	if err != nil {
		return nil, err
	} else if !matches {
		return nil, errNotOurs
	}
	s.vouch(content.Seal())
	return content, nil
}

// objects returns a revision's manifest, ready to be applied.
func (s *step) objects(ctx context.Context, revision *record.Revision) ([]*apply.Object, error) {
	if p := s.plans[revision.Live.UID]; p != nil && p.objects != nil {
		return p.objects, nil
	}
	content, err := s.trustedContent(ctx, revision)
	if err != nil {
		return nil, err
	}
	objects, _, err := s.parse(ctx, content.Manifest, revision.Number, nil)
	if err == nil {
		err = s.target.Stamp(objects)
	}
	if err == nil {
		s.plans[revision.Live.UID].objects = objects
	}
	return objects, err
}

// parse returns a manifest's objects with their final names and namespaces,
// and those whose kind is not served, nor defined among them or in definitions.
func (s *step) parse(ctx context.Context, manifest string, revision int, definitions []*apply.Object) (objects, unserved []*apply.Object, err error) {
	if objects, err = apply.Parse(manifest); err != nil {
		return nil, nil, err
	}
	s.secrets.learnObjects(objects)
	for i, object := range objects {
		if object.Ref.Name == "" {
			object.GenerateName(fmt.Sprint(s.desired.Release, revision, i))
		}
	}
	unserved, err = apply.Place(ctx, s.view.Cluster, objects, s.desired.Release.Namespace, slices.Concat(objects, definitions))
	return apply.Unique(objects), unserved, err
}

// stock is what a release may have in the cluster.
type stock struct {
	// refs are the objects that its revisions have applied, or were about to.
	refs []kube.Ref
	// kept are those that have left the chart and were not deleted.
	kept []kube.Ref
	// dataKeys are the Secrets that may be the key to claims which were kept, by the workload that used them.
	dataKeys map[kube.Ref][]kube.Ref
}

// takeStock reads the revisions in effect. A corrupt record names nothing, and
// a forged one is harmless: only what is the release's is ever deleted.
func (s *step) takeStock(ctx context.Context, history record.History) (stock, error) {
	all := stock{dataKeys: map[kube.Ref][]kube.Ref{}}
	for _, revision := range slices.Backward(history.InEffect()) {
		if revision.Journal != nil {
			all.kept = append(all.kept, revision.Journal.Kept...)
			maps.Copy(all.dataKeys, revision.Journal.DataKeys)
		}
		if revision.HasInventory() {
			all.refs = slices.Concat(all.refs, record.Refs(revision.Journal.Inventory), revision.Journal.Leftover)
			continue
		}
		refs, err := s.manifestRefs(ctx, revision)
		if err != nil && !isUnusable(err) {
			return stock{}, err
		}
		all.refs = append(all.refs, refs...)
	}
	if head := history.Head(); head == nil || !head.HasInventory() {
		// The journal that knew of them is lost, or another tool has wiped it.
		remembered, err := s.rememberedRefs(ctx)
		if err != nil {
			return stock{}, err
		}
		all.refs, all.kept = append(all.refs, remembered...), append(all.kept, s.desired.Memo.Kept...)
		for _, ref := range s.desired.Memo.Kept {
			if ref.Is(kube.Secret) { // nothing tells any more why it was kept
				all.dataKeys[ref] = []kube.Ref{ref}
			}
		}
	}
	all.refs = without(all.refs, nil)
	all.kept = without(all.kept, all.refs)
	return all, nil
}

// rememberedRefs returns the inventory in the owner's status, which another controller may have written.
// With a namespace, a cluster's object would pass for another than the manifest's, and be pruned.
func (s *step) rememberedRefs(ctx context.Context) ([]kube.Ref, error) {
	refs := slices.Clone(s.desired.Memo.Inventory)
	for i, ref := range refs {
		if resource, err := s.view.Locate(ctx, ref); err == nil && !resource.Namespaced {
			refs[i].Namespace = ""
		} else if err != nil && !kube.IsGone(err) {
			return nil, fmt.Errorf("%s: %w", ref, err)
		}
	}
	return refs, nil
}

func (s *step) manifestRefs(ctx context.Context, revision *record.Revision) ([]kube.Ref, error) {
	objects, err := s.manifestObjects(ctx, revision)
	return apply.Refs(objects), err
}

// manifestObjects returns a revision's manifest, for reading only.
func (s *step) manifestObjects(ctx context.Context, revision *record.Revision) ([]*apply.Object, error) {
	content, err := s.content(ctx, revision)
	if err != nil {
		return nil, err
	}
	objects, _, err := s.parse(ctx, content.Manifest, revision.Number, nil)
	return objects, err
}

// restock fills in the inventory of a journal that was stored without one.
func (s *step) restock(ctx context.Context, revision *record.Revision) error {
	if revision.HasInventory() {
		return nil
	}
	all, err := s.takeStock(ctx, s.seen.history)
	if err != nil {
		return err
	}
	inventory := newInventory(all.refs)
	if revision.Journal.Action != record.Uninstall {
		objects, err := s.manifestObjects(ctx, revision)
		if err != nil {
			return err
		}
		inventory = newInventoryOf(objects)
	}
	revision.Journal.Inventory, revision.Journal.Leftover = inventory, without(all.refs, record.Refs(inventory))
	return nil
}

func newInventory(refs []kube.Ref) []record.Entry {
	inventory := make([]record.Entry, len(refs))
	for i, ref := range refs {
		inventory[i].Ref = ref
	}
	return inventory
}

// without returns the first of each identity in refs, leaving out those of others.
func without(refs, others []kube.Ref) []kube.Ref {
	seen := make(map[kube.ID]bool, len(refs)+len(others))
	for _, ref := range others {
		seen[ref.ID()] = true
	}
	var rest []kube.Ref
	for _, ref := range refs {
		if !seen[ref.ID()] {
			seen[ref.ID()], rest = true, append(rest, ref)
		}
	}
	return rest
}
