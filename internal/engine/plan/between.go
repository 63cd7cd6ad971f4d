package plan

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/engine/ledger"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
	"github.com/windvane-dev/windvane/internal/redact"
)

// Between sets the objects and hooks of two revisions side by side, as their records have them.
func (pl *Planner) Between(ctx context.Context, history record.History, from, to int) (*Diff, error) {
	diff := &Diff{Plan: &Plan{Number: to, CRDs: &apply.Survey{}}}
	// A record that another tool has written does not say whether its values came from a Secret, as those of an object's release may.
	managed := !history.Claim().IsZero() || slices.ContainsFunc(history, func(r *record.Revision) bool { return r.Remains().Sensitive })
	var sides [2][]*apply.Object
	var suspect []string
	for i, number := range []int{from, to} {
		revision := history.Numbered(number)
		if revision == nil {
			return nil, fmt.Errorf("the history has no revision %d", number)
		}
		objects, content, err := pl.objectsAndHooks(ctx, revision)
		if err != nil {
			return nil, fmt.Errorf("revision %d: %w", number, err)
		}
		sides[i], diff.Values = objects, append(diff.Values, content.Config)
		if (managed || strings.Contains(content.Manifest, kube.FluxNameLabel)) && revision.Remains().Seal == "" {
			suspect = append(suspect, redact.Leaves(content.Config)...)
		}
	}
	before := map[kube.ID]map[string]any{}
	for _, object := range sides[0] {
		before[object.Ref.ID()] = object.Body
	}
	for _, object := range sides[1] {
		diff.Applied = append(diff.Applied, ObjectDiff{object.Ref, apply.Preview{Before: before[object.Ref.ID()], After: object.Body}})
	}
	diff.Pruned, diff.Secrets = ledger.Without(apply.Refs(sides[0]), apply.Refs(sides[1])), pl.Masker.Set()
	diff.Secrets.Add(suspect...)
	return diff, nil
}

// objectsAndHooks reads a record, and learns its secrets.
func (pl *Planner) objectsAndHooks(ctx context.Context, revision *record.Revision) ([]*apply.Object, *record.Content, error) {
	if err := pl.Masker.LearnRecord(ctx, revision); err != nil {
		return nil, nil, err
	}
	content := pl.Ledger.Cached(revision).Content
	documents := []string{content.Manifest}
	for _, h := range content.Hooks {
		documents = append(documents, h.Manifest)
	}
	objects, _, err := pl.Ledger.Parse(ctx, strings.Join(documents, "\n---\n"), 0, nil)
	return objects, content, err
}
