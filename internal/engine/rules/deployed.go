package rules

import (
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
