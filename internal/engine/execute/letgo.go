package execute

import (
	"context"
	"fmt"
	"slices"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/engine/ledger"
	"github.com/windvane-dev/windvane/internal/engine/rules"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// orphan leaves the release running, as a plain Helm release.
func (e *Executor) orphan(ctx context.Context) (*intent.Verdict, error) {
	if _, err := e.letGo(ctx, false); err != nil {
		return nil, err
	}
	message := fmt.Sprintf("Helm release %s is left as it is.", e.Desired.Release)
	e.Tell(intent.ReasonOrphaned, message)
	return &intent.Verdict{Condition: intent.Gone, Reason: intent.ReasonOrphaned, Message: message}, nil
}

// giveUp ends a deletion where it stands, and names all that is left.
func (e *Executor) giveUp(ctx context.Context) (*intent.Verdict, error) {
	left, err := e.letGo(ctx, true)
	if err != nil {
		return nil, err
	}
	message := fmt.Sprintf("Gave up uninstalling Helm release %s.", e.Desired.Release)
	e.Out.Events = append(e.Out.Events, rules.GaveUpEvents(message, left)...)
	return &intent.Verdict{Condition: intent.Gone, Reason: intent.ReasonGaveUp, Message: message}, nil
}

// letGo removes the owner's references from the objects and its claim from the records, and
// leaves no pending record to lock the Helm CLI out. It ignores a refusal, unless garbage collection
// would then delete an orphan. When giving up, it also ignores an object whose API is down.
func (e *Executor) letGo(ctx context.Context, givingUp bool) (left []kube.Ref, err error) {
	tolerable := func(err error) bool {
		return err == nil || (kube.IsRefusal(err) && (givingUp || e.Desired.Marks.Owner == nil))
	}
	// An object that keeps the owner's reference is collected as garbage, so a transient error gets more tries first.
	const triesToDisown = 6
	ignoreErrors := givingUp && (e.Desired.Marks.Owner == nil || e.ErrorsInARow >= triesToDisown)
	var history record.History
	if e.Seen != nil {
		history = e.Seen.History
	}
	all, err := e.Ledger.CollectInventory(ctx, history)
	if !ignoreErrors && !tolerable(err) {
		return nil, err
	}
	if givingUp || e.Desired.Marks.Owner != nil {
		for _, ref := range ledger.Without(slices.Concat(all.Refs, e.Desired.Memo.Inventory, e.ownedHooks(ctx, history)), nil) {
			live, err := e.View.Look(ctx, ref)
			if err == nil {
				err = e.Target.Disown(ctx, ref, live)
			}
			if !ignoreErrors && !tolerable(err) {
				return nil, err
			} else if err != nil || (live != nil && e.Target.Has(live)) {
				left = append(left, ref)
			}
		}
	}
	// The newest last: until then the release is still the owner's, and a successor finishes this.
	for _, revision := range history {
		if err := e.unclaim(ctx, revision); !tolerable(err) {
			return nil, err
		}
	}
	return left, nil
}

// ownedHooks names the hooks that may carry the owner's reference: one may be the Secret with the data's key.
func (e *Executor) ownedHooks(ctx context.Context, history record.History) []kube.Ref {
	if e.Desired.Marks.Owner == nil || len(history) == 0 {
		return nil
	}
	hooks, _ := e.Ledger.HookObjects(ctx, history.Head()) // a record that cannot be read names no hooks
	return apply.Refs(hooks)
}

func (e *Executor) unclaim(ctx context.Context, revision *record.Revision) error {
	claimed := !revision.Owner.IsZero() && !e.Desired.IsCommand()
	if claimed {
		revision.Owner = record.Owner{}
	}
	switch {
	case revision.Newer != nil:
		return nil //nolint:nilerr // a later Windvane's record is left as it is
	case revision.Busy() && revision.Journal != nil && revision.Journal.Holder.ID == e.Desired.Holder.ID:
		return e.leaveUnfinished(ctx, revision, "left unfinished")
	case claimed || len(revision.Live.Owners) > 0:
		return e.Ledger.Save(ctx, revision)
	}
	return nil
}
