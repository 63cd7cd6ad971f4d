package engine

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

const (
	// freeRepairs is how often an object is repaired at once before that counts as a fight.
	freeRepairs = 3
	// truce is how long an object must be left alone for a fight to be over.
	truce = time.Minute
)

// driftMemory is what is known of an object that has drifted.
type driftMemory struct {
	// seenAt is the resourceVersion that finding is about; finding is empty if there was no drift after all.
	seenAt, finding string
	// repairs counts the repairs of this fight, and the next must not come before due.
	repairs int
	due     time.Time
}

// answerDrift finds drift from the watches alone, by the digests in the
// inventory, and reads the record only when there is some. next, if set, is
// when a repair that is held back is due.
func (s *step) answerDrift(ctx context.Context, revision *record.Revision) (next time.Duration, err error) {
	inventory := revision.Journal.Inventory
	s.view.Follow(ctx, record.Refs(inventory))
	var suspects []int
	for i, entry := range inventory {
		live, err := s.view.Object(ctx, entry.Ref)
		if err != nil {
			return 0, err
		}
		mode := s.driftMode(revision, entry, live)
		if mode == IgnoreDrift {
			continue
		}
		known := s.head.drift[entry.Ref.ID()]
		held := known != nil && time.Now().Before(known.due)
		if !held && (known == nil || known.seenAt != versionOf(live) || (mode == CorrectDrift && known.finding != "")) {
			suspects = append(suspects, i)
		}
	}
	if len(suspects) > 0 {
		if err := s.inspect(ctx, revision, suspects); err != nil {
			return 0, err
		}
	}
	s.out.Drift = nil
	var pending Verdict
	for _, entry := range inventory {
		known := s.head.drift[entry.Ref.ID()]
		if known == nil {
			continue
		}
		live, err := s.view.Object(ctx, entry.Ref)
		if err != nil {
			return 0, err
		}
		mode := s.driftMode(revision, entry, live)
		if mode != IgnoreDrift && known.finding != "" {
			s.out.Drift = append(s.out.Drift, known.finding)
		}
		if mode != IgnoreDrift && time.Now().Before(known.due) {
			pending.sooner(time.Until(known.due))
		}
	}
	return pending.Next, nil
}

func versionOf(live *kube.Live) string {
	if live == nil {
		return "gone"
	}
	return live.ResourceVersion
}

// driftMode says what to do about one object; IgnoreDrift if it shows no sign of drift.
func (s *step) driftMode(revision *record.Revision, entry record.Entry, live *kube.Live) DriftMode {
	switch {
	case s.desired.Suspend, live == nil && entry.Ref.RunsOnce(): // its TTL has removed it
		return IgnoreDrift
	case live == nil && !revision.Deployed(): // the rollout cannot end without it
		return CorrectDrift
	case live == nil:
		return s.desired.Drift
	case live.Deleting || s.target.BelongsElsewhere(live) || apply.Seen(entry.Ref, live) == entry:
		return IgnoreDrift
	case live.Applied != entry.Applied && live.Applied != "" && entry.Applied != "": // a late write of Windvane's own
		return CorrectDrift
	}
	return s.desired.Drift
}

// inspect confirms the suspects' drift with the API server, and repairs or notes it.
func (s *step) inspect(ctx context.Context, revision *record.Revision, suspects []int) error {
	// What looks like drift may be the work of a Helm upgrade that the watch has yet to tell of.
	if err := s.confirmHead(ctx, revision); err != nil {
		return err
	}
	objects, err := s.objects(ctx, revision)
	if err != nil {
		return err
	}
	if err := s.restoreDefinitions(ctx, revision, suspects); err != nil {
		return err
	}
	byID := make(map[kube.ID]*apply.Object, len(objects))
	for _, object := range objects {
		byID[object.Ref.ID()] = object
	}
	inventory, inspector := revision.Journal.Inventory, s.target.Inspector(objects)
	before := slices.Clone(inventory)
	for _, i := range suspects {
		if object := byID[inventory[i].Ref.ID()]; object != nil {
			if err := s.inspectOne(ctx, revision, inspector, object, &inventory[i]); err != nil {
				return err
			}
		}
	}
	if slices.Equal(before, inventory) {
		return nil
	}
	return s.save(ctx, revision)
}

// restoreDefinitions brings back what is missing of the chart's crds/, if a custom resource is to be restored.
func (s *step) restoreDefinitions(ctx context.Context, revision *record.Revision, suspects []int) error {
	isCustom := func(i int) bool { return revision.Journal.Inventory[i].Ref.IsCustom() }
	if s.desired.Drift != CorrectDrift || !slices.ContainsFunc(suspects, isCustom) || s.desired.Chart == nil || !s.seen.made(revision) {
		return nil
	}
	files, err := s.crdFiles(revision.Journal.Action)
	if err == nil {
		_, err = s.engine.definitions.Apply(ctx, s.target, files, apply.CreateMissing)
	}
	return err
}

func (s *step) inspectOne(ctx context.Context, revision *record.Revision, inspector apply.Inspector, object *apply.Object, entry *record.Entry) error {
	live, err := s.view.Object(ctx, entry.Ref)
	if err != nil {
		return err
	}
	if s.head.drift == nil {
		s.head.drift = map[kube.ID]*driftMemory{}
	}
	known := s.head.drift[entry.Ref.ID()]
	if known == nil {
		known = &driftMemory{}
		s.head.drift[entry.Ref.ID()] = known
	}
	correct, neverSeen := s.driftMode(revision, *entry, live) == CorrectDrift, entry.Fields == ""
	drift, undrifted, err := inspector.Inspect(ctx, object)
	if known.seenAt = ""; err == nil && (!correct || (drift == nil && inspector.Ignores(object))) {
		known.seenAt = versionOf(live) // it is left as it is, so only a change is worth another look
	}
	switch {
	case err != nil:
	case drift == nil && (neverSeen || inspector.Ignores(object)):
		*entry, known.finding = undrifted, ""
	case correct:
		// Even with no value changed, the fields are taken back: the next change has to show.
		err = s.repair(ctx, inspector, object, entry, drift, known)
	case drift == nil:
		known.finding = ""
	case known.finding != drift.String():
		known.finding = drift.String()
		s.warn(ReasonDriftDetected, known.finding+".")
	}
	if _, refused := failureReason(err); refused {
		known.repairs = max(known.repairs, freeRepairs) + 1
		known.due = time.Now().Add(doubling(firstRetry, longestRetry, known.repairs-freeRepairs))
		if finding := "Cannot repair: " + err.Error(); finding != known.finding {
			known.finding = finding
			s.warn(ReasonDriftDetected, finding)
		}
	} else if err != nil {
		return err
	}
	return nil
}

func (s *step) repair(ctx context.Context, inspector apply.Inspector, object *apply.Object, entry *record.Entry, drift *apply.Drift, known *driftMemory) error {
	repaired, err := inspector.Repair(ctx, object)
	if err != nil {
		return err
	}
	if time.Since(known.due) > truce {
		known.repairs = 0
	}
	known.repairs++
	*entry, known.finding, known.due = repaired, "", time.Now()
	if drift == nil {
		return nil
	}
	s.tell(ReasonDriftCorrected, drift.String()+", and has been restored.")
	if known.repairs > freeRepairs {
		pause := doubling(firstRetry, longestRetry, known.repairs-freeRepairs)
		known.due = time.Now().Add(pause)
		known.finding = fmt.Sprintf("%s again and again; it is restored only every %s. An ignore rule would end that", drift, pause)
		s.warn(ReasonDriftDetected, known.finding+".")
	}
	return nil
}
