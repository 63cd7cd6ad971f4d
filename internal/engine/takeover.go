package engine

import (
	"context"

	"github.com/windvane-dev/windvane/internal/record"
)

// stamp takes over another tool's deployed record that holds what the desired inputs give. It adds no revision.
func (s *step) stamp(ctx context.Context, revision *record.Revision, content *record.Content) error {
	s.vouch(content.Seal())
	objects, err := s.objects(ctx, revision)
	if err != nil {
		return err
	}
	for _, object := range objects {
		if s.desired.Marks.Owner == nil || !s.target.Precious(object.Ref) {
			continue
		}
		live, err := s.view.Confirmed(ctx, object.Ref)
		if err == nil {
			err = s.target.Disown(ctx, object.Ref, live)
		}
		if err != nil {
			return err
		}
	}
	before, err := s.takeStock(ctx, s.seen.history)
	if err != nil {
		return err
	}
	journal, err := s.newJournal(ctx, revision.Number, record.Upgrade, objects, before)
	if err != nil {
		return err
	}
	stamped := &record.Revision{Number: revision.Number, Live: revision.Live, Journal: journal}
	if len(journal.Leftover) > 0 { // Helm has not pruned what only a failed revision applied
		if err := s.prune(ctx, stamped, content.Hooks); err != nil {
			return err
		}
	}
	// Nothing tells what the chart's own Jobs and servers have set from what has drifted.
	if err := s.handOverChanges(ctx, stamped, s.view.Confirmed); err != nil {
		return err
	}
	if !s.renderedAsUpgrade(revision) {
		journal.Action = record.Install
	}
	journal.Phase, journal.Seal, journal.Chart, journal.Sensitive = record.Done, content.Seal(), content.ChartName(), len(s.desired.Secrets) > 0
	journal.SecretsRead, journal.APIs, journal.TakenOver = s.lookedUp.secrets(), s.apis, true
	revision.Journal = journal
	s.head.joined = true
	return s.restamp(ctx, revision)
}
