package ledger

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// Inventory is what a release may have in the cluster.
type Inventory struct {
	// Refs are the objects that its revisions have applied, or were about to.
	Refs []kube.Ref
	// Kept are those that have left the chart and were not deleted.
	Kept []kube.Ref
	// DataKeys are the Secrets that may be the key to claims which were kept, by the workload that used them.
	DataKeys map[kube.Ref][]kube.Ref
}

// CollectInventory reads the revisions in effect. A corrupt record names nothing, and
// a forged one is harmless: only what is the release's is ever deleted.
func (l *Ledger) CollectInventory(ctx context.Context, history record.History) (Inventory, error) {
	all := Inventory{DataKeys: map[kube.Ref][]kube.Ref{}}
	for _, revision := range slices.Backward(history.InEffect()) {
		if revision.Journal != nil {
			all.Kept = append(all.Kept, revision.Journal.Kept...)
			maps.Copy(all.DataKeys, revision.Journal.DataKeys)
		}
		if revision.HasInventory() {
			all.Refs = slices.Concat(all.Refs, record.Refs(revision.Journal.Inventory), revision.Journal.Leftover)
			continue
		}
		refs, err := l.ManifestRefs(ctx, revision)
		if err != nil && !IsUnusable(err) {
			return Inventory{}, err
		}
		all.Refs = append(all.Refs, refs...)
	}
	if head := history.Head(); head == nil || !head.HasInventory() {
		// The journal that knew of them is lost, or another tool has wiped it.
		remembered, err := l.rememberedRefs(ctx)
		if err != nil {
			return Inventory{}, err
		}
		all.Refs, all.Kept = append(all.Refs, remembered...), append(all.Kept, l.Desired.Memo.Kept...)
		for _, ref := range l.Desired.Memo.Kept {
			if ref.Is(kube.Secret) { // nothing tells any more why it was kept
				all.DataKeys[ref] = []kube.Ref{ref}
			}
		}
	}
	all.Refs = Without(all.Refs, nil)
	all.Kept = Without(all.Kept, all.Refs)
	return all, nil
}

// rememberedRefs returns the inventory in the owner's status, which another controller may have written.
// It clears the namespace of cluster-scoped objects: with one they would not match the manifest's, and be pruned.
func (l *Ledger) rememberedRefs(ctx context.Context) ([]kube.Ref, error) {
	refs := slices.Clone(l.Desired.Memo.Inventory)
	for i, ref := range refs {
		namespaced, err := l.View.IsNamespaced(ctx, ref)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", ref, err)
		}
		if !namespaced {
			refs[i].Namespace = ""
		}
	}
	return refs, nil
}

// RebuildInventory fills in the inventory of a journal that was stored without one.
func (l *Ledger) RebuildInventory(ctx context.Context, revision *record.Revision) error {
	if revision.HasInventory() {
		return nil
	}
	all, err := l.CollectInventory(ctx, l.Seen.History)
	if err != nil {
		return err
	}
	inventory := NewInventory(all.Refs)
	if revision.Journal.Action != record.Uninstall {
		objects, err := l.ManifestObjects(ctx, revision)
		if err != nil {
			return err
		}
		inventory = NewInventoryOf(objects)
	}
	revision.Journal.Inventory, revision.Journal.Leftover = inventory, Without(all.Refs, record.Refs(inventory))
	return nil
}

// NewInventory returns a journal's entries for objects of which only the names are known.
func NewInventory(refs []kube.Ref) []record.Entry {
	inventory := make([]record.Entry, len(refs))
	for i, ref := range refs {
		inventory[i].Ref = ref
	}
	return inventory
}

// NewInventoryOf returns a journal's entries for objects that are still to be applied.
func NewInventoryOf(objects []*apply.Object) []record.Entry {
	inventory := make([]record.Entry, len(objects))
	for i, object := range objects {
		inventory[i] = apply.NewEntry(object)
	}
	return inventory
}

// Without returns the first of each identity in refs, leaving out those of others.
func Without(refs, others []kube.Ref) []kube.Ref {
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

// DeployedEntries returns the deployed revision's inventory, so that a new revision can skip the objects that have not changed.
func (l *Ledger) DeployedEntries() apply.Applied {
	last := l.Seen.History.LastDeployed()
	if last == nil || !last.HasInventory() || last.Journal.TakenOver {
		return nil
	}
	entries := apply.NewApplied(last.Journal.Inventory)
	for ref, shared := range last.Journal.Shared {
		if len(shared.HandedOver) > 0 {
			delete(entries, ref.ID()) // a new revision takes those back
		}
	}
	return entries
}
