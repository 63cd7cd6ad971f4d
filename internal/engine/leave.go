package engine

import (
	"context"
	"fmt"
	"slices"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// orphan leaves the release running, as a plain Helm release.
func (s *step) orphan(ctx context.Context) (*Verdict, error) {
	if _, err := s.letGo(ctx, false); err != nil {
		return nil, err
	}
	message := fmt.Sprintf("Helm release %s is left as it is.", s.desired.Release)
	s.tell(ReasonOrphaned, message)
	return &Verdict{State: Gone, Reason: ReasonOrphaned, Message: message}, nil
}

// letGo takes the owner's references off all that exists and its claim off the
// records, and leaves no record that would lock the Helm CLI out. What the
// account may no longer do does not hold it up, unless garbage collection would
// then take an orphan. Nor does an object's API that is down keep it from giving up.
func (s *step) letGo(ctx context.Context, givingUp bool) (left []kube.Ref, err error) {
	bearable := func(err error) bool {
		return err == nil || (kube.IsRefusal(err) && (givingUp || s.desired.Marks.Owner == nil))
	}
	// An object that keeps the owner's reference is collected as garbage, so a passing error gets more tries first.
	const triesToDisown = 6
	regardless := givingUp && (s.desired.Marks.Owner == nil || s.trouble.errors >= triesToDisown)
	var history record.History
	if s.seen != nil {
		history = s.seen.history
	}
	all, err := s.takeStock(ctx, history)
	if !regardless && !bearable(err) {
		return nil, err
	}
	if givingUp || s.desired.Marks.Owner != nil {
		for _, ref := range without(slices.Concat(all.refs, s.desired.Memo.Inventory, s.ownedHooks(ctx, history)), nil) {
			live, err := s.view.Look(ctx, ref)
			if err == nil {
				err = s.target.Disown(ctx, ref, live)
			}
			if !regardless && !bearable(err) {
				return nil, err
			} else if err != nil || (live != nil && s.target.Has(live)) {
				left = append(left, ref)
			}
		}
	}
	// The newest last: until then the release is still the owner's, and a successor finishes this.
	for _, revision := range history {
		if err := s.unclaim(ctx, revision); !bearable(err) {
			return nil, err
		}
	}
	return left, nil
}

// ownedHooks names the hooks that may carry the owner's reference: one may be the Secret with the data's key.
func (s *step) ownedHooks(ctx context.Context, history record.History) []kube.Ref {
	if s.desired.Marks.Owner == nil || len(history) == 0 {
		return nil
	}
	hooks, _ := s.hookObjects(ctx, history.Head()) // a record that cannot be read names no hooks
	return apply.Refs(hooks)
}

func (s *step) unclaim(ctx context.Context, revision *record.Revision) error {
	claimed := !revision.Owner.IsZero() && !s.desired.isCommand()
	if claimed {
		revision.Owner = record.Owner{}
	}
	switch {
	case revision.Newer != nil:
		return nil //nolint:nilerr // a later Windvane's record is left as it is
	case revision.Busy() && revision.Journal != nil && revision.Journal.Holder.ID == s.desired.Holder.ID:
		return s.leaveUnfinished(ctx, revision, "left unfinished")
	case claimed || len(revision.Live.Owners) > 0:
		return s.save(ctx, revision)
	}
	return nil
}
