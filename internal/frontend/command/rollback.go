package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"helm.sh/helm/v4/pkg/release/common"

	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/record"
)

// RollbackTarget says which revision a rollback goes to, where 0 asks for the last that was good before the highest.
// isHead says that the highest revision is that rollback already, finished or not, so that a command which is run again goes no further back.
func RollbackTarget(history record.History, asked int) (target int, isHead bool, _ error) {
	head := history.Head()
	if head == nil {
		return 0, false, errors.New("there is no revision to go back to")
	}
	if journal := head.Journal; journal != nil && journal.Action == record.Rollback && (head.Deployed() || head.Unfinished()) {
		if asked == 0 || asked == journal.Origin.Restores {
			return cmp.Or(journal.Origin.Restores, head.Number), true, nil
		}
	}
	if asked > 0 {
		return asked, false, nil
	}
	good := history.Last(func(r *record.Revision) bool {
		return r != head && (r.Deployed() || r.Status == common.StatusSuperseded)
	})
	if good == nil {
		return 0, false, fmt.Errorf("no revision before %d was ever deployed: name the one to go back to", head.Number)
	}
	return good.Number, false, nil
}

// NewRollback returns the operation that takes a release back to a revision; see RollbackTarget.
// With desired.AlwaysRevise, it makes a revision even if the highest is that rollback and has been finished.
func NewRollback(desired *intent.Desired, revision int, acrossMigrations bool) *Operation {
	// It has no chart, so nothing but the rollback may start.
	desired.Obstacle = &intent.Obstacle{Reason: intent.ReasonOvertaken, Stalled: true, Message: "The rollback cannot go on: another tool has changed the release's history."}
	return &Operation{Desired: desired, Prepare: func(_ context.Context, _ record.Store, history record.History) error {
		target, isHead, err := RollbackTarget(history, revision)
		if err != nil {
			return err
		}
		head := history.Head()
		desired.Rollback = intent.RollbackRequest{To: target, AcrossMigrations: acrossMigrations}
		if isHead && (!desired.AlwaysRevise || head.Unfinished() || head.Journal.Holder.ID == desired.Holder.ID) {
			desired.Recorded = &head.Journal.Inputs
			return nil
		}
		// These stand for inputs that no deploy can have.
		digest := intent.Digest(fmt.Append(nil, "rollback from ", head.Number, " to ", target))
		desired.Rollback.From, desired.Recorded = head.Number, &record.Inputs{Chart: digest, Config: digest}
		return nil
	}}
}
