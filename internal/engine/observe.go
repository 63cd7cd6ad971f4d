package engine

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// observation is all that decide knows. Facts that cost a request are gathered
// only when the history makes them matter.
type observation struct {
	now     time.Time
	desired *Desired
	inputs  record.Inputs
	history record.History
	// obstacle is the front end's, or else why the last plan was refused.
	obstacle *Obstacle

	// claimant is the state of the object that claims the release, if that is another.
	claimant claimant
	// headChart is the name of an unclaimed head's chart, if adoption depends on it.
	headChart string
	// other is the life of someone else's operation at the head.
	other Activity
	// unusable says that the head's record is corrupt, or not provably Windvane's.
	unusable bool
	// unusableTarget is such a record that was to be rolled back to.
	unusableTarget types.UID
	// untrimmable says that deleting a surplus record has been refused.
	untrimmable bool
	// logless holds the Jobs and Pods that have failed the head, and whose logs are gone.
	logless map[kube.Ref]bool
	// comparison is how the head's record compares with a fresh render.
	comparison comparison
	// outpacedFor is how much longer the head may stem from inputs newer than this process has seen.
	outpacedFor time.Duration
	// ownerIsCurrent says that the API server has no later generation of the owner, though the head names one: it has been restored.
	ownerIsCurrent bool
	// recordless is an uninstall that goes on from the owner's status alone.
	recordless *record.Revision
	// sparedSince is when KeepData was chosen, if that was during the deletion.
	sparedSince time.Time
}

type comparison uint8

const (
	notNeeded comparison = iota
	due
	differs
)

// inputLag is how long one process's watch may be thought to lag behind another's.
const inputLag = 10 * time.Second

func (s *step) observe(ctx context.Context) (*observation, error) {
	history, err := s.store.History(ctx)
	if err != nil {
		return nil, err
	}
	s.follow(history)
	s.refuseOlderChart(history)
	if err := s.observeAPIs(ctx); err != nil {
		return nil, err
	}
	o := &observation{now: time.Now(), desired: s.desired, inputs: s.inputs, history: history, obstacle: s.desired.Obstacle}
	o.unusable, o.unusableTarget, o.sparedSince = s.head.unusable, s.head.unusableTarget, s.sparedSince
	o.untrimmable = s.head.untrimmable
	if o.obstacle == nil {
		o.obstacle = s.refusal.current(o.now)
	}
	head := history.Head()
	if head == nil {
		if s.working != nil && s.working.Live == nil {
			o.recordless = s.working
		}
		return o, nil
	}
	if err := s.observeOthers(ctx, o, head); err != nil {
		return nil, err
	}
	if !s.head.joined && s.inputsSince.Before(s.head.since.Add(-time.Second)) {
		o.outpacedFor = s.head.since.Add(inputLag + s.desired.SourceLag).Sub(o.now)
	}
	o.comparison, o.logless = s.comparison(head, o.now), s.observeLogs(ctx, head)
	return o, nil
}

// observeOthers finds out who else has a say in the release.
func (s *step) observeOthers(ctx context.Context, o *observation, head *record.Revision) (err error) {
	if claim := o.history.Claim(); !claim.IsZero() && claim != s.desired.Owner {
		if o.claimant, err = s.findClaimant(ctx, claim); err != nil {
			return err
		}
	}
	if err := s.observeAdoption(ctx, o, head); err != nil {
		return err
	}
	if o.holds(head) && !o.made(head) && head.Journal.Holder.Generation > s.desired.Holder.Generation {
		owner, err := s.findOwner(ctx, s.desired.Owner)
		if err != nil {
			return err
		}
		o.ownerIsCurrent = owner != nil && owner.Metadata.Generation == s.desired.Holder.Generation
	}
	if head.Busy() && !o.holds(head) && o.mayTouch() && !s.desired.Suspend {
		o.other, err = s.activity(ctx, head)
	}
	return err
}

func (s *step) observeAdoption(ctx context.Context, o *observation, head *record.Revision) error {
	if !s.desired.Adopt.SameChart || o.history.Claim() == s.desired.Owner || o.isInherited() || s.desired.Chart == nil {
		return nil
	}
	content, err := s.content(ctx, head)
	if isUnusable(err) {
		o.headChart = s.desired.Chart.Helm.Name()
		return nil
	} else if err == nil {
		o.headChart = content.ChartName().Name
	}
	return err
}

// holds reports whether the revision's operation is this holder's own.
func (o *observation) holds(revision *record.Revision) bool {
	return revision.Journal != nil && revision.Journal.Holder.ID == o.desired.Holder.ID
}

// referenced reports whether operator-sdk's ownerReference on the head names this owner, or another.
func (o *observation) referenced() (this, another bool) {
	head, owner := o.history.Head(), o.desired.Marks.Owner
	if head == nil || len(head.Live.Owners) == 0 || !o.history.Claim().IsZero() {
		return false, false
	}
	this = owner != nil && slices.Contains(head.Live.Owners, owner.UID)
	return this, !this && (owner != nil || o.desired.isCommand())
}

// isInherited reports whether another controller ran this unclaimed release for this very owner.
// One that the owner has run since is unclaimed because it was let go, and stays so.
func (o *observation) isInherited() bool {
	this, another := o.referenced()
	letGo := o.history.Last(o.holds) != nil
	return this || (o.desired.Adopt.Inherited && !another && !letGo && o.history.Claim().IsZero())
}

// takenByAnother reports whether another object has the release. A suspended one lends it to commands.
func (o *observation) takenByAnother() bool {
	_, another := o.referenced()
	return another || o.claimant.mayBeActive() || (o.claimant == claimantSuspended && !o.desired.isCommand())
}

// isOurs reports whether the release is the owner's already, without any adopting.
func (o *observation) isOurs() bool {
	return !o.takenByAnother() && (o.desired.isCommand() || o.history.Claim() == o.desired.Owner || o.isInherited())
}

// mayTouch reports whether the release is the owner's, or free for it to take.
func (o *observation) mayTouch() bool {
	if o.isOurs() || o.takenByAnother() {
		return o.isOurs()
	}
	adopt, chart := o.desired.Adopt, o.desired.Chart
	sameChart := !adopt.SameChart || (chart != nil && chart.Helm.Name() == o.headChart)
	return len(o.history.Installed()) == 0 || (adopt.Release && sameChart)
}

// made reports whether a revision was made from the desired inputs, as far as those can be had.
func (o *observation) made(revision *record.Revision) bool {
	if revision == nil || revision.Journal == nil || o.inputs.Config == "" {
		return false
	}
	journal := revision.Journal
	sameChart := journal.Inputs.Chart == o.inputs.Chart
	if o.inputs.Chart == "" {
		sameChart = journal.Inputs.Source == o.inputs.Source
	}
	return sameChart && sameConfig(journal.Inputs, o.inputs) && (o.desired.Force == "" || o.desired.Force == journal.Force)
}

// current reports whether the desired inputs are deployed. Only the highest
// revision counts: going back to earlier inputs is a new revision.
func (o *observation) current() bool {
	head := o.history.Head()
	return o.made(head) && head.Deployed() && head.Journal.Action != record.Rollback && !o.unusable && o.comparison != differs
}
