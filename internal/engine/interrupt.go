package engine

import (
	"context"

	"helm.sh/helm/v4/pkg/release/common"

	"github.com/windvane-dev/windvane/internal/record"
)

// unlock closes the pending record of a release that has been suspended, so that Helm can work on it. It waits for a
// hook that is running and on time, which Helm would delete. The journal stays, and a resumed release goes on from it.
func (s *step) unlock(ctx context.Context, revision *record.Revision) (*Verdict, error) {
	verdict, err := s.join(ctx, revision)
	if err != nil {
		return nil, err
	} else if verdict != nil && verdict.State != Stalled {
		verdict.State, verdict.Reason, verdict.Message = Suspended, ReasonSuspended, "The release is suspended. "+verdict.Message
		return verdict, nil
	}
	return nil, s.leaveUnfinished(ctx, revision, "suspended")
}

// leaveUnfinished marks this holder's operation failed, which locks nobody out. Any but an uninstall can still be resumed.
func (s *step) leaveUnfinished(ctx context.Context, revision *record.Revision, how string) error {
	journal := revision.Journal
	journal.Abandoned = journal.Action == record.Uninstall
	if err := s.setStatus(ctx, revision, common.StatusFailed, title(journal.Action)+" "+how); err != nil {
		return err
	}
	return s.restoreTTLs(ctx, revision)
}

// cancel fails an upgrade whose command has been interrupted, so that it is rolled back.
func (s *step) cancel(ctx context.Context, revision *record.Revision) error {
	return s.fail(ctx, revision, record.Failure{Reason: ReasonCancelled, Message: "the command was interrupted."})
}
