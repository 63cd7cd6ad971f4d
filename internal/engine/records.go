package engine

import (
	"context"
	"fmt"
	"time"

	"helm.sh/helm/v4/pkg/release/common"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"

	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// save writes a revision's journal and claim.
func (s *step) save(ctx context.Context, revision *record.Revision) error {
	return s.write(ctx, revision, nil)
}

func (s *step) write(ctx context.Context, revision *record.Revision, payload *record.Payload) error {
	if revision.Live == nil {
		return nil // an uninstall that has outlived its records
	}
	if journal := revision.Journal; journal != nil && journal.Holder.ID == s.desired.Holder.ID {
		journal.Holder.Heartbeat = s.holder().Heartbeat
	}
	if revision == s.working {
		s.head.unsavedSince = time.Time{}
	}
	return s.store.Save(ctx, revision, payload)
}

// setStatus is save with a change of status. Of a corrupt record, only the label can change.
func (s *step) setStatus(ctx context.Context, revision *record.Revision, status common.Status, description string) error {
	revision.Status = status
	if revision.Live == nil {
		return nil
	}
	p, err := s.plan(ctx, revision)
	if isUnusable(err) {
		return s.save(ctx, revision)
	} else if err != nil {
		return err
	}
	if err := s.noteLastRuns(ctx, revision); err != nil {
		return err
	}
	if description != "" {
		p.payload.Info.Description = description
	}
	if status == common.StatusUninstalling && p.payload.Info.Deleted.IsZero() {
		p.payload.Info.Deleted = time.Now()
	}
	if journal := revision.Journal; journal != nil && journal.ClientSide {
		p.payload.ApplyMethod = string(helmrelease.ApplyMethodClientSideApply)
	}
	return s.write(ctx, revision, p.payload)
}

// confirmHead makes sure, past every cache, that a revision is still the head and unchanged.
func (s *step) confirmHead(ctx context.Context, revision *record.Revision) error {
	if err := s.store.Refresh(ctx); err != nil {
		return err
	}
	history, err := s.store.History(ctx)
	if head := history.Head(); err == nil && (head == nil || head.Live.ResourceVersion != revision.Live.ResourceVersion) {
		return record.ErrStale
	}
	return err
}

func (s *step) yield(ctx context.Context, revision *record.Revision) error {
	return s.setStatus(ctx, revision, common.StatusFailed, fmt.Sprintf("Overtaken by revision %d", s.seen.history.Head().Number))
}

// closeStale marks another tool's dead operation as failed, and touches nothing else.
func (s *step) closeStale(ctx context.Context, revision *record.Revision) error {
	message := fmt.Sprintf("Revision %d was left %s, and is now marked failed: %s.", revision.Number, revision.Status, s.seen.other.Why)
	revision.Journal = &record.Journal{Abandoned: true, WasDeployed: s.seen.history.EverDeployed()}
	if err := s.setStatus(ctx, revision, common.StatusFailed, "Interrupted while "+revision.Status.String()); err != nil {
		return err
	}
	s.warn(ReasonStaleRecordClosed, message)
	return nil
}

// takeOver makes a dead holder's operation this one's. If that had failed with
// these same inputs, asking for them again is a reason to retry at once. Only a
// command, which a person has run again, repeats what is to run once.
func (s *step) takeOver(ctx context.Context, revision *record.Revision) error {
	journal := revision.Journal
	options := journal.Holder.Options
	journal.Holder, revision.Owner = s.holder(), s.claim()
	if !s.desired.isCommand() {
		journal.Retry = s.desired.Retry // what the object has long carried is no request about this operation
	} else if journal.Action != record.Uninstall && !s.seen.made(revision) {
		journal.Holder.Options = options // this command's are about the revision that it wants instead
	}
	wanted := journal.Action == record.Uninstall || (s.seen.made(revision) && s.seen.comparison != differs)
	mayRerun := !journal.HasHook(record.HookUnknown) && (s.desired.isCommand() || s.desired.MayRerun(journal))
	if journal.Failure != nil && wanted && mayRerun {
		journal.Attempts = 0
		return s.reopen(ctx, revision)
	}
	return s.save(ctx, revision)
}

// restamp brings a deployed record's claim and journal up to date, where no new revision is called for.
func (s *step) restamp(ctx context.Context, revision *record.Revision) error {
	adopted := !s.seen.isOurs()
	revision.Owner, revision.Journal.Holder = s.claim(), s.holder()
	revision.Journal.Inputs.Source, revision.Journal.Inputs.Range = s.inputs.Source, s.inputs.Range
	if err := s.save(ctx, revision); err != nil {
		return err
	}
	if adopted {
		s.tell(ReasonAdopted, fmt.Sprintf("Took over Helm release %s at revision %d.", s.desired.Release, revision.Number))
	}
	return nil
}

// trim deletes a surplus record. A refusal is not worth holding the release up for.
func (s *step) trim(ctx context.Context, revision *record.Revision) error {
	err := s.store.Delete(ctx, revision)
	if kube.IsRefusal(err) {
		s.head.untrimmable = true
		s.warn(ReasonAccessDenied, fmt.Sprintf("The history is not trimmed: %v.", err))
		return nil
	}
	return err
}

func (s *step) supersede(ctx context.Context, revision *record.Revision) error {
	revision.Journal = nil
	err := s.setStatus(ctx, revision, common.StatusSuperseded, "")
	delete(s.plans, revision.Live.UID)
	return err
}
