package engine

import (
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// endDeletion ends a deletion that cannot go on, or has had its time.
func (s *step) endDeletion(ctx context.Context, verdict *Verdict, err error) (*Verdict, error) {
	deletion := s.desired.Deletion
	if err == nil && verdict.State == Gone {
		return verdict, nil
	}
	if apierrors.IsForbidden(err) && !s.desired.isCommand() {
		switch memo := s.desired.Memo; {
		case s.seen == nil && len(memo.Inventory) == 0 && s.desired.Marks.Owner == nil:
			return &Verdict{State: Gone, Reason: ReasonUninstalled, Message: "Nothing was installed."}, nil
		case deletion.Orphan:
			return s.orphan(ctx)
		case s.isStranded(ctx), deletion.Retries != nil && *deletion.Retries == 0:
			return s.giveUp(ctx)
		}
	}
	left, limited := s.untilGivingUp(verdict, err)
	if limited && left <= 0 {
		return s.giveUp(ctx)
	}
	s.deadline = left
	return verdict, err
}

// untilGivingUp returns how long a deletion may still take, if that is limited. The time
// runs from the start of the uninstall, so that one which begins late still has its turn.
func (s *step) untilGivingUp(verdict *Verdict, err error) (left time.Duration, limited bool) {
	deletion, timeout := s.desired.Deletion, s.operation().Timeout
	journal := &record.Journal{Begun: deletion.Since}
	if s.seen != nil && s.seen.uninstalling() != nil {
		journal = s.seen.uninstalling().Journal
	}
	if limited = deletion.GiveUpAfter > 0; limited {
		left = time.Until(journal.Begun.Add(deletion.GiveUpAfter))
	}
	blocked := err == nil && verdict.State == Stalled
	if since := s.trouble.since; err != nil && !since.IsZero() {
		blocked = time.Since(since) >= min(timeout, longestBackoff)
	}
	if deletion.Retries == nil || !blocked || journal.Failure != nil || timeout <= 0 {
		return left, limited
	}
	// A hook that never ends or an API that never answers records no failure. Each timeout that it outlasts counts as one.
	lasted := time.Since(journal.Begun)
	if int(lasted/timeout) > *deletion.Retries {
		return 0, true
	} else if next := timeout - lasted%timeout; !limited || next < left {
		left = next
	}
	return left, true
}

// Unreachable stands in for a step when there is no way to the release's cluster.
// forGood says that none will come back, as when the kubeconfig goes with its namespace.
func (d *Desired) Unreachable(cause error, forGood bool) Outcome {
	out := Outcome{Memo: d.Memo, Verdict: *stalled(ReasonClusterUnavailable, cause.Error()+".")}
	deletion, left := d.Deletion, d.Memo.Inventory
	if deletion == nil {
		return out
	}
	waited := time.Since(deletion.Since)
	overdue := (deletion.GiveUpAfter > 0 && waited >= deletion.GiveUpAfter) ||
		(deletion.Retries != nil && waited >= time.Duration(*deletion.Retries)*d.Operation.Timeout) // each timeout counts as a retry
	if !deletion.Orphan && !forGood && !overdue && len(left) > 0 {
		out.suggest("to give up and leave the release", d.Remedies.GiveUp)
		return out
	}
	out.State, out.Reason = Gone, ReasonGaveUp
	if len(left) > 0 {
		out.Events = gaveUpEvents(fmt.Sprintf("Gave up uninstalling Helm release %s: %v.", d.Release, cause), left)
	}
	return out
}

// giveUp ends a deletion where it stands, and names all that is left.
func (s *step) giveUp(ctx context.Context) (*Verdict, error) {
	left, err := s.letGo(ctx, true)
	if err != nil {
		return nil, err
	}
	message := fmt.Sprintf("Gave up uninstalling Helm release %s.", s.desired.Release)
	s.out.Events = append(s.out.Events, gaveUpEvents(message, left)...)
	return &Verdict{State: Gone, Reason: ReasonGaveUp, Message: message}, nil
}

// gaveUpEvents lists all that a deletion has left. A long list is spread over several events rather than cut.
func gaveUpEvents(message string, left []kube.Ref) []Event {
	const perEvent = 10
	if len(left) == 0 {
		return []Event{{Warning: true, Reason: ReasonGaveUp, Message: message + " None of its objects is left."}}
	}
	var events []Event
	for part := range slices.Chunk(left, perEvent) {
		events = append(events, Event{Warning: true, Reason: ReasonGaveUp, Message: message + " Left: " + list(part) + "."})
	}
	return events
}
