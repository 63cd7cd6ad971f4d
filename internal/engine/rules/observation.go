package rules

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// Observation is all that the rules know. Facts that cost a request are gathered only when the history makes them matter.
type Observation struct {
	Now     time.Time
	Desired *intent.Desired
	Inputs  record.Inputs
	History record.History
	// Refusal is why the last plan was refused. Obstacle is the front end's, or else that, or else why the gate keeps the last plan back.
	Refusal, Obstacle *intent.Obstacle

	// Claimant is the state of the object that claims the release, if that is another.
	Claimant Claimant
	// HeadChart is the name of an unclaimed head's chart, if adoption depends on it.
	HeadChart string
	// OtherOperation says whether someone else's operation at the head is alive.
	OtherOperation Activity
	// Unusable says that the head's record is corrupt, or not provably Windvane's.
	Unusable bool
	// UnusableTarget is the record that a rollback needed, if that is corrupt or untrusted.
	UnusableTarget types.UID
	// TrimRefused says that deleting a surplus record has been refused.
	TrimRefused bool
	// LogsGone holds the Jobs and Pods that have failed the head, and whose logs are gone.
	LogsGone map[kube.Ref]bool
	// Comparison is how the head's record compares with a fresh render.
	Comparison Comparison
	// CacheLagGrace is how much longer the head may stem from inputs that are newer than this process has seen.
	CacheLagGrace time.Duration
	// OwnerIsCurrent says that the head names a later generation of the owner than the API server has, as after a restore from backup.
	OwnerIsCurrent bool
	// RecordlessUninstall is an uninstall that goes on from the owner's status alone.
	RecordlessUninstall *record.Revision
	// KeepDataSince is when KeepData was chosen, if that was during the deletion.
	KeepDataSince time.Time
}

// InputLag is how long one process's watch may be thought to lag behind another's.
const InputLag = 10 * time.Second

// Claimant is the state of another object that claims the release.
type Claimant uint8

// The states of a claimant.
const (
	NoClaimant Claimant = iota
	ClaimantActive
	ClaimantSuspended
	ClaimantGone
	// ClaimantUnseen may not be looked for, and counts as active.
	ClaimantUnseen
)

// MayBeActive reports whether the claimant has to be taken for alive and at work.
func (c Claimant) MayBeActive() bool { return c == ClaimantActive || c == ClaimantUnseen }

// Activity says whether someone else's operation is alive, and why that is thought.
type Activity struct {
	Live bool
	// Why is a clause, such as "its hook Job default/migrate is running".
	Why string
	// Recheck is when a live one may have become stale.
	Recheck time.Duration
	// Overdue is the hook that is its only sign of life, if that has been so for too long.
	Overdue *kube.Ref
}

// OwnsOperation reports whether the revision's operation is this holder's own.
func (o *Observation) OwnsOperation(revision *record.Revision) bool {
	return revision.Journal != nil && revision.Journal.Holder.ID == o.Desired.Holder.ID
}

// ownerReferenceNames reports whether operator-sdk's ownerReference on the head names this owner, or another.
func (o *Observation) ownerReferenceNames() (this, another bool) {
	head, owner := o.History.Head(), o.Desired.Marks.Owner
	if head == nil || len(head.Live.Owners) == 0 || !o.History.Claim().IsZero() {
		return false, false
	}
	this = owner != nil && slices.Contains(head.Live.Owners, owner.UID)
	return this, !this && (owner != nil || o.Desired.IsCommand())
}

// IsInherited reports whether another controller ran this unclaimed release for this very owner.
// A release that Windvane has run for the owner since then was orphaned on purpose, and does not count.
func (o *Observation) IsInherited() bool {
	this, another := o.ownerReferenceNames()
	letGo := o.History.Last(o.OwnsOperation) != nil
	return this || (o.Desired.Adopt.Inherited && !another && !letGo && o.History.Claim().IsZero())
}

// takenByAnother reports whether another object has the release. A suspended one lends it to commands.
func (o *Observation) takenByAnother() bool {
	_, another := o.ownerReferenceNames()
	return another || o.Claimant.MayBeActive() || (o.Claimant == ClaimantSuspended && !o.Desired.IsCommand())
}

// IsOurs reports whether the release is the owner's already, without any adopting.
func (o *Observation) IsOurs() bool {
	return !o.takenByAnother() && (o.Desired.IsCommand() || o.History.Claim() == o.Desired.Owner || o.IsInherited())
}

// MayTouch reports whether the release is the owner's, or free for it to take.
func (o *Observation) MayTouch() bool {
	if o.IsOurs() || o.takenByAnother() {
		return o.IsOurs()
	}
	adopt, chart := o.Desired.Adopt, o.Desired.Chart
	sameChart := !adopt.SameChart || (chart != nil && chart.Helm.Name() == o.HeadChart)
	return len(o.History.Installed()) == 0 || (adopt.Release && sameChart)
}

// BuiltFromInputs reports whether a revision was made from the desired inputs, as far as those can be had.
func (o *Observation) BuiltFromInputs(revision *record.Revision) bool {
	if revision == nil || revision.Journal == nil || o.Inputs.Config == "" {
		return false
	}
	journal := revision.Journal
	sameChart := journal.Inputs.Chart == o.Inputs.Chart
	if o.Inputs.Chart == "" {
		sameChart = journal.Inputs.Source == o.Inputs.Source
	}
	return sameChart && intent.SameConfig(journal.Inputs, o.Inputs) && (o.Desired.Force == "" || o.Desired.Force == journal.Force)
}

// IsDeployedAsDesired reports whether the desired inputs are deployed. Only the highest
// revision counts: going back to earlier inputs is a new revision.
func (o *Observation) IsDeployedAsDesired() bool {
	head := o.History.Head()
	return o.BuiltFromInputs(head) && head.Deployed() && head.Journal.Action != record.Rollback && !o.Unusable && o.Comparison != ComparisonDiffers
}

// RolledBackFromInputs reports whether the head is the rollback that followed a failure of the desired inputs.
func (o *Observation) RolledBackFromInputs() bool {
	head := o.History.Head()
	return o.BuiltFromInputs(head) && head.Deployed() && head.Journal.Action == record.Rollback
}

// BeganFromInputs reports whether a revision is the holder's own, and was made from the desired inputs.
func (o *Observation) BeganFromInputs(revision *record.Revision) bool {
	return o.BuiltFromInputs(revision) && o.OwnsOperation(revision)
}
