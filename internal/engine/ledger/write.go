package ledger

import (
	"cmp"
	"context"
	"errors"
	"time"

	"helm.sh/helm/v4/pkg/release/common"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"

	"github.com/windvane-dev/windvane/internal/hook"
	"github.com/windvane-dev/windvane/internal/record"
)

// Create writes a new pending record, from which any process can resume. It gets the labels of model, if there is one.
func (l *Ledger) Create(ctx context.Context, journal *record.Journal, next *Stored, model *record.Revision) error {
	revision := &record.Revision{Owner: l.Owner(), Journal: journal}
	if model != nil {
		revision.Labels = model.ReleaseLabels()
	}
	if journal.Action != record.Rollback {
		revision.Relabel = l.Desired.Labels
	}
	l.Trust(journal.Seal)
	err := l.Store.Create(ctx, revision, next.Payload)
	if errors.Is(err, record.ErrStale) {
		return cmp.Or(l.skipTakenNumber(ctx, revision.Number), err)
	} else if err != nil {
		return err
	}
	l.Remember(revision.Live.UID, next)
	l.Working, l.Head = revision, HeadNotes{uid: revision.Live.UID, Since: time.Now()}
	return nil
}

// skipTakenNumber skips a revision number whose name is taken by a Secret that is not a record.
func (l *Ledger) skipTakenNumber(ctx context.Context, number int) error {
	if err := l.Store.Refresh(ctx); err != nil {
		return err
	}
	history, err := l.Store.History(ctx)
	if err == nil && history.Numbered(number) == nil {
		l.NextNumber = number + 1
	}
	return err
}

// Save writes a revision's journal and claim.
func (l *Ledger) Save(ctx context.Context, revision *record.Revision) error {
	return l.Write(ctx, revision, nil)
}

// Write is Save with a new payload.
func (l *Ledger) Write(ctx context.Context, revision *record.Revision, payload *record.Payload) error {
	if revision.Live == nil {
		return nil // an uninstall that has outlived its records
	}
	if journal := revision.Journal; journal != nil && journal.Holder.ID == l.Desired.Holder.ID {
		journal.Holder.Heartbeat = l.Holder().Heartbeat
	}
	if revision == l.Working {
		l.Head.UnsavedSince = time.Time{}
	}
	return l.Store.Save(ctx, revision, payload)
}

// SetStatus is Save with a change of status. Of a corrupt record, only the label can change.
func (l *Ledger) SetStatus(ctx context.Context, revision *record.Revision, status common.Status, description string) error {
	revision.Status = status
	if revision.Live == nil {
		return nil
	}
	stored, err := l.Read(ctx, revision)
	if IsUnusable(err) {
		return l.Save(ctx, revision)
	} else if err != nil {
		return err
	}
	if err := l.NoteLastRuns(ctx, revision); err != nil {
		return err
	}
	if description != "" {
		stored.Payload.Info.Description = description
	}
	if status == common.StatusUninstalling && stored.Payload.Info.Deleted.IsZero() {
		stored.Payload.Info.Deleted = time.Now()
	}
	if journal := revision.Journal; journal != nil && journal.ClientSide {
		stored.Payload.ApplyMethod = string(helmrelease.ApplyMethodClientSideApply)
	}
	return l.Write(ctx, revision, stored.Payload)
}

// NoteLastRuns copies the journal's runs to the hooks of the cached record. The next change of status writes them.
func (l *Ledger) NoteLastRuns(ctx context.Context, revision *record.Revision) error {
	if revision.Journal == nil || len(revision.Journal.Hooks) == 0 {
		return nil
	}
	content, err := l.Content(ctx, revision)
	if IsUnusable(err) {
		return nil
	} else if err != nil {
		return err
	}
	stored := l.Cached(revision)
	stored.Content = stored.Payload.SetLastRuns(content, hook.LastRuns(revision.Journal.Hooks, func(event helmrelease.HookEvent) []*helmrelease.Hook {
		return l.Desired.WithoutSkippedTests(content.Hooks, event)
	}))
	return nil
}

// ConfirmHead makes sure, past every cache, that a revision is still the head and unchanged.
func (l *Ledger) ConfirmHead(ctx context.Context, revision *record.Revision) error {
	if err := l.Store.Refresh(ctx); err != nil {
		return err
	}
	history, err := l.Store.History(ctx)
	if head := history.Head(); err == nil && (head == nil || head.Live.ResourceVersion != revision.Live.ResourceVersion) {
		return record.ErrStale
	}
	return err
}

// Supersede marks a revision as replaced by a later one, and keeps only the remains of its journal.
func (l *Ledger) Supersede(ctx context.Context, revision *record.Revision) error {
	revision.DropJournal()
	err := l.SetStatus(ctx, revision, common.StatusSuperseded, "")
	l.Forget(revision)
	return err
}

// PendingStatus returns Helm's status for an action that is under way.
func PendingStatus(action record.Action) common.Status {
	switch action {
	case record.Install:
		return common.StatusPendingInstall
	case record.Rollback:
		return common.StatusPendingRollback
	case record.Uninstall:
		return common.StatusUninstalling
	default:
		return common.StatusPendingUpgrade
	}
}

// UnderWay returns the description of a record whose action is under way.
func UnderWay(action record.Action) string { return action.Title() + " underway" }

// CloseStale marks another tool's dead operation as failed, and touches nothing else.
func (l *Ledger) CloseStale(ctx context.Context, revision *record.Revision) error {
	revision.Journal = &record.Journal{Abandoned: true, WasDeployed: l.Seen.History.EverDeployed()}
	return l.SetStatus(ctx, revision, common.StatusFailed, "Interrupted while "+revision.Status.String())
}
