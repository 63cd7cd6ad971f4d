package engine

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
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
	case s.desired.Suspend, live == nil && entry.MayBeGone(): // its TTL has removed it
		return IgnoreDrift
	case live == nil && !revision.Deployed(): // the rollout cannot end without it
		return CorrectDrift
	case live == nil:
		return s.desired.Drift
	case live.Deleting || s.target.BelongsElsewhere(live) || s.target.IsHookCopy(live) || entry.Matches(live):
		return IgnoreDrift
	case isLateWrite(entry, live):
		return CorrectDrift
	case !revision.Deployed(): // the commit hands it over
		return IgnoreDrift
	}
	return s.desired.Drift
}

// inspector returns an Inspector for a revision's manifest, and the manifest's objects.
func (s *step) inspector(ctx context.Context, revision *record.Revision) (apply.Inspector, map[kube.ID]*apply.Object, error) {
	objects, err := s.objects(ctx, revision)
	byID := make(map[kube.ID]*apply.Object, len(objects))
	for _, object := range objects {
		byID[object.Ref.ID()] = object
	}
	if revision.Journal.Shared == nil { // the Inspector is to see what is handed over from now on
		revision.Journal.Shared = map[kube.Ref]record.SharedFields{}
	}
	return s.target.Inspector(objects, revision.Journal.Shared), byID, err
}

// inspect confirms the suspects' drift with the API server, and repairs or notes it.
func (s *step) inspect(ctx context.Context, revision *record.Revision, suspects []int) error {
	// What looks like drift may be the work of a Helm upgrade that the watch has yet to tell of.
	if err := s.confirmHead(ctx, revision); err != nil {
		return err
	}
	inspector, objects, err := s.inspector(ctx, revision)
	if err != nil {
		return err
	}
	if err := s.restoreDefinitions(ctx, revision, suspects); err != nil {
		return err
	}
	inventory := revision.Journal.Inventory
	before, sharedBefore := slices.Clone(inventory), maps.Clone(revision.Journal.Shared)
	for _, i := range suspects {
		if object := objects[inventory[i].Ref.ID()]; object != nil {
			if err := s.inspectOne(ctx, revision, inspector, object, &inventory[i]); err != nil {
				return err
			}
		}
	}
	if slices.Equal(before, inventory) && reflect.DeepEqual(sharedBefore, revision.Journal.Shared) {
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
	found, err := s.findDrift(ctx, revision.Journal, inspector, object)
	drift, leftToOthers := found.Drift, inspector.Ignores(object) || len(revision.Journal.Shared[entry.Ref].HandedOver) > 0
	known.seenAt = ""
	if err == nil && (!correct || (drift == nil && leftToOthers)) {
		known.seenAt = versionOf(live) // it is left as it is, so only a change is worth another look
	}
	switch {
	case err != nil:
	case drift == nil && (neverSeen || leftToOthers):
		known.finding = ""
		if found.Live != nil {
			*entry = entry.Seen(found.Live)
		}
	case correct:
		// Even with no value changed, the fields are taken back: the next change has to show.
		if err = s.repair(ctx, inspector, object, entry, drift, known); err == nil && drift != nil {
			noteRepair(revision.Journal, drift)
		}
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

// findDrift inspects an object, and hands over what a program has set again after one repair: it would do so for ever.
func (s *step) findDrift(ctx context.Context, journal *record.Journal, inspector apply.Inspector, object *apply.Object) (apply.Inspection, error) {
	found, err := inspector.Inspect(ctx, object)
	if err != nil {
		return found, err
	}
	handOver(journal, object.Ref, found.Filled)
	if found.Drift == nil {
		return found, nil
	}
	repaired := journal.Shared[object.Ref].Repaired
	again := slices.DeleteFunc(slices.Clone(found.Drift.ByProgram), func(pointer string) bool { return !slices.Contains(repaired, pointer) })
	if len(again) == 0 {
		return found, nil
	}
	handOver(journal, object.Ref, again)
	s.tell(ReasonHandedOver, fmt.Sprintf("%s: %s was set again by %s, and is left to it until the next revision.", object.Ref, strings.Join(again, ", "), found.Drift.Manager))
	return inspector.Inspect(ctx, object)
}

// noteRepair notes in the journal, which outlasts a command, the fields of a program that have been restored.
func noteRepair(journal *record.Journal, drift *apply.Drift) {
	shared := journal.Shared[drift.Ref]
	shared.Repaired = fewest(slices.Concat(shared.Repaired, drift.ByProgram))
	if drift.Missing {
		shared = record.SharedFields{}
	}
	journal.Share(drift.Ref, shared)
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
