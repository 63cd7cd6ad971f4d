package rules

import (
	"fmt"

	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

func keepRecordsTidy(o *Observation) *Decision {
	head := o.History.Head()
	if head == nil {
		return nil
	}
	if head.Deployed() && !o.NeedsNewRevision() && !o.Desired.IsCommand() && !o.claimIsCurrent(head) {
		return do(ActUpdateClaim, head)
	}
	if !o.IsOurs() {
		return nil
	}
	if referenced := o.History.Last(func(r *record.Revision) bool { return len(r.Live.Owners) > 0 }); referenced != nil && !o.History.Claim().IsZero() {
		return do(ActDisownRecord, referenced)
	}
	if surplus := o.History.Surplus(o.Desired.MaxHistory); len(surplus) > 0 && o.OwnsOperation(head) && !o.TrimRefused {
		return do(ActTrim, surplus[0])
	}
	return nil
}

// claimIsCurrent reports whether a record names the owner, and where its chart comes from now.
func (o *Observation) claimIsCurrent(revision *record.Revision) bool {
	inputs := revision.Journal.Inputs
	return revision.Owner == o.Desired.Owner && o.OwnsOperation(revision) && inputs.Source == o.Inputs.Source && inputs.Range == o.Inputs.Range
}

func maintainDeployed(o *Observation) *Decision {
	head := o.History.Head()
	if head.Journal == nil || o.Unusable || (!o.IsOurs() && !o.IsDeployedAsDesired()) {
		return nil
	}
	return &Decision{Act: ActMaintain, Revision: head, Obstacle: o.blockingObstacle()}
}

func maintainRolledBack(o *Observation) *Decision {
	d := maintainDeployed(o)
	if d == nil {
		return nil
	}
	d.Verdict = intent.NewStalled(intent.ReasonRolledBack, DescribeRollback(d.Revision))
	if wait, planned := o.untilNextTry(d.Revision.Journal); planned && wait > 0 {
		d.Verdict.Message += " It will be tried again."
		d.Verdict.Sooner(wait)
	}
	again := o.Desired.Remedies.Retry
	if o.Desired.IsCommand() { // a command's retry has only the head's record, which holds the former inputs
		again = "run the same deploy again"
	}
	d.Verdict.Suggest("to try the same inputs again", again)
	return d
}

// DescribeRollback says why a revision that is a rollback was made.
func DescribeRollback(revision *record.Revision) string {
	return fmt.Sprintf("Rolled back, as revision %d, because %s", revision.Number, revision.Journal.Cause)
}

// DriftResponse says what to do about one object of a revision. It is IgnoreDrift if the object shows no sign of drift.
// leftToOthers says that another release has taken the object, or a hook has replaced it.
func DriftResponse(desired *intent.Desired, revision *record.Revision, entry record.Entry, live *kube.Live, leftToOthers bool) intent.DriftMode {
	switch {
	case desired.Suspend, live == nil && entry.MayBeGone(): // its TTL has removed it
		return intent.IgnoreDrift
	case live == nil && !revision.Deployed(): // the rollout cannot end without it
		return intent.CorrectDrift
	case live == nil:
		return desired.Drift
	case live.Deleting || leftToOthers || entry.Matches(live):
		return intent.IgnoreDrift
	case IsLateWrite(entry, live):
		return intent.CorrectDrift
	case !revision.Deployed(): // the commit will leave the changed fields to their writer
		return intent.IgnoreDrift
	}
	return desired.Drift
}

// IsLateWrite reports whether Windvane itself has written another revision's object over this one's.
func IsLateWrite(entry record.Entry, live *kube.Live) bool {
	return live.Applied != entry.Applied && live.Applied != "" && entry.Applied != ""
}
