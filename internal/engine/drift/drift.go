// Package drift finds where a release's objects no longer match its manifest. It repairs them, or hands the fields over
// to the other writers that the chart means to have them.
package drift

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/engine/ledger"
	"github.com/windvane-dev/windvane/internal/engine/plan"
	"github.com/windvane-dev/windvane/internal/engine/rules"
	"github.com/windvane-dev/windvane/internal/engine/scope"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

const (
	// freeRepairs is how often an object is repaired at once. More than that is a fight with another writer, and backs off.
	freeRepairs = 3
	// fightEndsAfter is how long an object must be left alone for a fight to be over.
	fightEndsAfter = time.Minute
)

// Repairer finds and repairs the drift of one release.
type Repairer struct {
	*scope.Scope
	Ledger  *ledger.Ledger
	Planner *plan.Planner

	findings ledger.PerHead[map[kube.ID]*driftMemory]
}

// known returns what is remembered of the head's objects that have drifted.
func (r *Repairer) known() map[kube.ID]*driftMemory { return *r.findings.Get(r.Ledger) }

// Reset forgets all findings, for when the rules for drift may have changed.
func (r *Repairer) Reset() { *r.findings.Get(r.Ledger) = nil }

// driftMemory is what is known of an object that has drifted.
type driftMemory struct {
	// seenAt is the resourceVersion that finding is about; finding is empty if there was no drift after all.
	seenAt, finding string
	// repairs counts the repairs of this fight, and the next must not come before due.
	repairs int
	due     time.Time
}

// FindAndRepair finds drift from the watches alone, by the digests in the inventory, and reads
// the record only when there is some. next, if set, is when a repair that is held back is due.
func (r *Repairer) FindAndRepair(ctx context.Context, revision *record.Revision) (next time.Duration, err error) {
	inventory := revision.Journal.Inventory
	r.View.Follow(ctx, record.Refs(inventory))
	var suspects []int
	for i, entry := range inventory {
		live, err := r.View.Object(ctx, entry.Ref)
		if err != nil {
			return 0, err
		}
		mode := r.driftMode(revision, entry, live)
		if mode == intent.IgnoreDrift {
			continue
		}
		known := r.known()[entry.Ref.ID()]
		held := known != nil && time.Now().Before(known.due)
		if !held && (known == nil || known.seenAt != versionOf(live) || (mode == intent.CorrectDrift && known.finding != "")) {
			suspects = append(suspects, i)
		}
	}
	if len(suspects) > 0 {
		if err := r.inspect(ctx, revision, suspects); err != nil {
			return 0, err
		}
	}
	r.Out.Drift = nil
	var pending intent.Verdict
	for _, entry := range inventory {
		known := r.known()[entry.Ref.ID()]
		if known == nil {
			continue
		}
		live, err := r.View.Object(ctx, entry.Ref)
		if err != nil {
			return 0, err
		}
		mode := r.driftMode(revision, entry, live)
		if mode != intent.IgnoreDrift && known.finding != "" {
			r.Out.Drift = append(r.Out.Drift, known.finding)
		}
		if mode != intent.IgnoreDrift && time.Now().Before(known.due) {
			pending.Sooner(time.Until(known.due))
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

func (r *Repairer) driftMode(revision *record.Revision, entry record.Entry, live *kube.Live) intent.DriftMode {
	leftToOthers := live != nil && (r.Target.BelongsElsewhere(live) || r.Target.IsHookCopy(live))
	return rules.DriftResponse(r.Desired, revision, entry, live, leftToOthers)
}

// inspector returns an Inspector for a revision's manifest, and the manifest's objects.
func (r *Repairer) inspector(ctx context.Context, revision *record.Revision) (apply.Inspector, map[kube.ID]*apply.Object, error) {
	objects, err := r.Planner.Objects(ctx, revision)
	byID := make(map[kube.ID]*apply.Object, len(objects))
	for _, object := range objects {
		byID[object.Ref.ID()] = object
	}
	if revision.Journal.Shared == nil { // the Inspector is to see what is handed over from now on
		revision.Journal.Shared = map[kube.Ref]record.SharedFields{}
	}
	return r.Target.Inspector(objects, revision.Journal.Shared), byID, err
}

// inspect confirms the suspects' drift with the API server, and repairs or notes it.
func (r *Repairer) inspect(ctx context.Context, revision *record.Revision, suspects []int) error {
	// What looks like drift may be the work of a Helm upgrade that the watch has yet to tell of.
	if err := r.Ledger.ConfirmHead(ctx, revision); err != nil {
		return err
	}
	inspector, objects, err := r.inspector(ctx, revision)
	if err != nil {
		return err
	}
	if err := r.restoreDefinitions(ctx, revision, suspects); err != nil {
		return err
	}
	inventory := revision.Journal.Inventory
	before, sharedBefore := slices.Clone(inventory), maps.Clone(revision.Journal.Shared)
	for _, i := range suspects {
		if object := objects[inventory[i].Ref.ID()]; object != nil {
			if err := r.inspectOne(ctx, revision, inspector, object, &inventory[i]); err != nil {
				return err
			}
		}
	}
	if slices.Equal(before, inventory) && reflect.DeepEqual(sharedBefore, revision.Journal.Shared) {
		return nil
	}
	return r.Ledger.Save(ctx, revision)
}

// restoreDefinitions brings back what is missing of the chart's crds/, if a custom resource is to be restored.
func (r *Repairer) restoreDefinitions(ctx context.Context, revision *record.Revision, suspects []int) error {
	isCustom := func(i int) bool { return revision.Journal.Inventory[i].Ref.IsCustom() }
	if r.Desired.Drift != intent.CorrectDrift || !slices.ContainsFunc(suspects, isCustom) || r.Desired.Chart == nil || !r.Seen.BuiltFromInputs(revision) {
		return nil
	}
	survey, err := r.Planner.SurveyCRDs(ctx, revision.Journal.Action)
	if err == nil {
		err = survey.CreateMissing(ctx, r.Target)
	}
	if err != nil {
		return err
	}
	return survey.AwaitServed(ctx, r.View.Cluster)
}

func (r *Repairer) inspectOne(ctx context.Context, revision *record.Revision, inspector apply.Inspector, object *apply.Object, entry *record.Entry) error {
	live, err := r.View.Object(ctx, entry.Ref)
	if err != nil {
		return err
	}
	if r.known() == nil {
		*r.findings.Get(r.Ledger) = map[kube.ID]*driftMemory{}
	}
	known := r.known()[entry.Ref.ID()]
	if known == nil {
		known = &driftMemory{}
		r.known()[entry.Ref.ID()] = known
	}
	correct, neverSeen := r.driftMode(revision, *entry, live) == intent.CorrectDrift, entry.Fields == ""
	found, err := r.findDrift(ctx, revision.Journal, inspector, object)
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
		// Take the fields back even if no value differs, or the next change to them would not show in the digest.
		err = r.repair(ctx, inspector, object, entry, drift, known)
		if err == nil && drift != nil {
			noteRepair(revision.Journal, drift)
		}
	case drift == nil:
		known.finding = ""
	case known.finding != drift.String():
		known.finding = drift.String()
		r.Warn(intent.ReasonDriftDetected, known.finding+".")
	}
	if apply.IsRefused(err) {
		known.repairs = max(known.repairs, freeRepairs) + 1
		known.due = time.Now().Add(rules.RetryPause(known.repairs - freeRepairs))
		if finding := "Cannot repair: " + err.Error(); finding != known.finding {
			known.finding = finding
			r.Warn(intent.ReasonDriftDetected, finding)
		}
		return nil
	}
	return err
}

// findDrift inspects an object, and hands over what a program has set again after one repair: it would do so for ever.
func (r *Repairer) findDrift(ctx context.Context, journal *record.Journal, inspector apply.Inspector, object *apply.Object) (apply.Inspection, error) {
	found, err := inspector.Inspect(ctx, object)
	if err != nil {
		return found, err
	}
	HandOver(journal, object.Ref, found.Filled)
	if found.Drift == nil {
		return found, nil
	}
	repaired := journal.Shared[object.Ref].Repaired
	again := slices.DeleteFunc(slices.Clone(found.Drift.ByProgram), func(pointer string) bool { return !slices.Contains(repaired, pointer) })
	if len(again) == 0 {
		return found, nil
	}
	HandOver(journal, object.Ref, again)
	r.Tell(intent.ReasonHandedOver, fmt.Sprintf("%s: %s was set again by %s, and is left to it until the next revision.", object.Ref, strings.Join(again, ", "), found.Drift.Manager))
	return inspector.Inspect(ctx, object)
}

// noteRepair notes in the journal, which outlasts a command, the fields of a program that have been restored.
func noteRepair(journal *record.Journal, drift *apply.Drift) {
	shared := journal.Shared[drift.Ref]
	shared.Repaired = compactPointers(slices.Concat(shared.Repaired, drift.ByProgram))
	if drift.Missing {
		shared = record.SharedFields{}
	}
	journal.Share(drift.Ref, shared)
}

func (r *Repairer) repair(ctx context.Context, inspector apply.Inspector, object *apply.Object, entry *record.Entry, drift *apply.Drift, known *driftMemory) error {
	repaired, err := inspector.Repair(ctx, object)
	if err != nil {
		return err
	}
	if time.Since(known.due) > fightEndsAfter {
		known.repairs = 0
	}
	known.repairs++
	*entry, known.finding, known.due = repaired, "", time.Now()
	if drift == nil {
		return nil
	}
	r.Tell(intent.ReasonDriftCorrected, drift.String()+", and has been restored.")
	if known.repairs > freeRepairs {
		pause := rules.RetryPause(known.repairs - freeRepairs)
		known.due = time.Now().Add(pause)
		known.finding = fmt.Sprintf("%s again and again; it is restored only every %s. An ignore rule would end that", drift, pause)
		r.Warn(intent.ReasonDriftDetected, known.finding+".")
	}
	return nil
}
