package drift

import (
	"context"
	"slices"
	"strings"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/bound"
	"github.com/windvane-dev/windvane/internal/engine/rules"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// A chart may mean its own Job or server to change what it has applied. Such
// fields are handed over: they are no drift, until the next revision.

// Reader is one of a View's ways to read an object.
type Reader func(context.Context, kube.Ref) (*kube.Live, error)

// HandOverChanges hands over all in which the objects now differ from a revision's
// manifest. It looks only at those that do not match their entries, and saves nothing.
func (r *Repairer) HandOverChanges(ctx context.Context, revision *record.Revision, read Reader) error {
	journal := revision.Journal
	suspects, err := r.changedObjects(ctx, journal.Inventory, read)
	if len(suspects) == 0 {
		return err
	}
	inspector, objects, err := r.inspector(ctx, revision)
	if err != nil {
		return err
	}
	findings := make([]apply.Inspection, len(journal.Inventory))
	err = bound.Each(suspects, func(i int) (err error) {
		if object := objects[journal.Inventory[i].Ref.ID()]; object != nil {
			findings[i], err = inspector.Inspect(ctx, object)
		}
		if apply.IsRefused(err) || kube.IsRefusal(err) {
			return nil // the search for drift meets that again, and reports it
		}
		return err
	})
	if err != nil {
		return err
	}
	for i, found := range findings {
		entry := &journal.Inventory[i]
		if found.Live == nil {
			continue
		}
		HandOver(journal, entry.Ref, found.Filled)
		if found.Drift != nil {
			HandOver(journal, entry.Ref, found.Drift.Pointers)
		}
		if found.Drift == nil || !found.Drift.Unmarked {
			*entry = entry.Seen(found.Live)
		}
	}
	return nil
}

// changedObjects returns the indexes in an inventory of the objects that someone else may have written.
func (r *Repairer) changedObjects(ctx context.Context, inventory []record.Entry, read Reader) ([]int, error) {
	r.View.Follow(ctx, record.Refs(inventory))
	lives, err := bound.Map(inventory, func(entry record.Entry) (*kube.Live, error) { return read(ctx, entry.Ref) })
	if err != nil {
		return nil, err
	}
	var changed []int
	for i, live := range lives {
		if live != nil && !live.Deleting && !r.Target.BelongsElsewhere(live) && !inventory[i].Matches(live) && !rules.IsLateWrite(inventory[i], live) {
			changed = append(changed, i)
		}
	}
	return changed, nil
}

// HandOver adds to the fields of an object that are left to others.
func HandOver(journal *record.Journal, ref kube.Ref, pointers []string) {
	shared := journal.Shared[ref]
	shared.HandedOver = compactPointers(slices.Concat(shared.HandedOver, pointers))
	shared.Repaired = slices.DeleteFunc(slices.Clone(shared.Repaired), func(pointer string) bool { return slices.Contains(pointers, pointer) })
	journal.Share(ref, shared)
}

// compactPointers sorts pointers. If there are too many for a journal, it replaces the deepest with their parents.
func compactPointers(pointers []string) []string {
	const most = 32
	for depth := 8; ; depth-- {
		slices.Sort(pointers)
		pointers = slices.Compact(pointers)
		if len(pointers) <= most || depth == 0 {
			return pointers
		}
		for i, pointer := range pointers {
			// An item of a list cannot be handed over whole, and the metadata holds Windvane's marks.
			if parts := strings.Split(pointer, "/"); len(parts) > depth+1 && !strings.HasPrefix(parts[depth], "name=") && parts[1] != "metadata" {
				pointers[i] = strings.Join(parts[:depth+1], "/")
			}
		}
	}
}

// DescribeHandedOver names the fields that are handed over, a line for each object.
func DescribeHandedOver(journal *record.Journal) (lines []string) {
	for ref, shared := range journal.Shared {
		switch {
		case slices.Contains(shared.HandedOver, apply.WholeObject):
			lines = append(lines, ref.String()+": all of it, to the hook of that name")
		case len(shared.HandedOver) > 0:
			lines = append(lines, ref.String()+": "+strings.Join(shared.HandedOver, ", "))
		}
	}
	slices.Sort(lines)
	return lines
}
