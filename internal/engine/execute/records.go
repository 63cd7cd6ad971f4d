package execute

import (
	"context"
	"fmt"

	"helm.sh/helm/v4/pkg/release/common"

	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// yield closes a pending revision that another tool has put a higher one on top of.
func (e *Executor) yield(ctx context.Context, revision *record.Revision) error {
	return e.Ledger.SetStatus(ctx, revision, common.StatusFailed, fmt.Sprintf("Overtaken by revision %d", e.Seen.History.Head().Number))
}

func (e *Executor) closeStale(ctx context.Context, revision *record.Revision) error {
	message := fmt.Sprintf("Revision %d was left %s, and is now marked failed: %s.", revision.Number, revision.Status, e.Seen.OtherOperation.Why)
	if err := e.Ledger.CloseStale(ctx, revision); err != nil {
		return err
	}
	e.Warn(intent.ReasonStaleRecordClosed, message)
	return nil
}

// takeOver makes a dead holder's operation this one's.
func (e *Executor) takeOver(ctx context.Context, revision *record.Revision) error {
	journal := revision.Journal
	options := journal.Holder.Options
	journal.Holder, revision.Owner = e.Holder(), e.Ledger.Owner()
	switch {
	case !e.Desired.IsCommand():
		journal.Retry = e.Desired.Retry // a request to retry from before the takeover was not meant for this operation
	case journal.Action != record.Uninstall && !e.Seen.BuiltFromInputs(revision):
		journal.Holder.Options = options // this command's own flags are for the revision that it will make next
	case journal.Action != record.Rollback:
		revision.Relabel = e.Desired.Labels
	}
	if e.Seen.RetriesOnTakeover(revision) {
		journal.Attempts = 0
		return e.reopen(ctx, revision)
	}
	return e.Ledger.Save(ctx, revision)
}

// updateClaim brings a deployed record's claim and journal up to date, where no new revision is called for.
func (e *Executor) updateClaim(ctx context.Context, revision *record.Revision) error {
	adopted := !e.Seen.IsOurs()
	revision.Owner, revision.Journal.Holder = e.Ledger.Owner(), e.Holder()
	revision.Journal.Inputs.Source, revision.Journal.Inputs.Range = e.Inputs.Source, e.Inputs.Range
	if err := e.Ledger.Save(ctx, revision); err != nil {
		return err
	}
	if adopted {
		e.Tell(intent.ReasonAdopted, fmt.Sprintf("Took over Helm release %s at revision %d.", e.Desired.Release, revision.Number))
	}
	return nil
}

// trim deletes a surplus record. A refusal is not worth holding the release up for.
func (e *Executor) trim(ctx context.Context, revision *record.Revision) error {
	err := e.Store.Delete(ctx, revision)
	if kube.IsRefusal(err) {
		e.Ledger.Head.TrimRefused = true
		e.Warn(intent.ReasonAccessDenied, fmt.Sprintf("The history is not trimmed: %v.", err))
		return nil
	}
	return err
}

func (e *Executor) supersede(ctx context.Context, revision *record.Revision) error {
	return e.Ledger.Supersede(ctx, revision)
}

// disownRecord takes operator-sdk's ownerReference off a record, as every write does.
func (e *Executor) disownRecord(ctx context.Context, revision *record.Revision) error {
	return e.Ledger.Save(ctx, revision)
}
