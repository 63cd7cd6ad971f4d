package engine_test

import (
	"slices"
	"strings"
	"time"

	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/record"
	"github.com/windvane-dev/windvane/internal/sandbox/memory"
)

// judge holds the actor of a random world to the promises. It sees the writes and the outcome, and nothing of how they were decided.
type judge struct {
	world   *randomWorld
	desired *intent.Desired
	// first is the history that the actor found, and history what that has become.
	first, history record.History
	// mayTouch says that the release is the actor's, or free for it to take.
	mayTouch bool
	// othersUntil is when another's operation at the head may be taken for dead.
	othersUntil time.Time
	// migrations counts the starts of the Job that is to run once, and revisions the records that were added.
	migrations, revisions int
	faults                []string
}

func newJudge(w *randomWorld) *judge {
	j := &judge{world: w, desired: w.actor.desired(), first: w.history(), history: w.history()}
	claim, isCommand := j.first.Claim(), w.actor.isCommand
	claimant := map[record.Owner]string{another: w.claimant}[claim]
	switch adopt := j.desired.Adopt; {
	case claimant == "active", claimant == "suspended" && !isCommand:
	case isCommand, claim == us, claim.IsZero() && adopt.Inherited:
		j.mayTouch = true
	default:
		j.mayTouch = j.desired.Deletion == nil && (adopt.Release || len(j.first.Installed()) == 0)
	}
	if head := j.first.Head(); head != nil && head.Busy() && !j.holds(head) {
		written := w.look(recordRef(head.Number)).Written
		if head.Journal == nil {
			j.othersUntil = written.Add(intent.DefaultStalePendingAfter)
		} else if head.Journal.Holder.Name != "" {
			j.othersUntil = written.Add(20 * time.Second)
		}
	}
	return j
}

func (j *judge) fault(what string) {
	if !slices.Contains(j.faults, what) {
		j.faults = append(j.faults, what)
		j.world.note("FAULT: " + what)
	}
}

func (j *judge) forbid(happened bool, what string) {
	if happened {
		j.fault(what)
	}
}

func (j *judge) holds(revision *record.Revision) bool {
	return revision.Journal != nil && revision.Journal.Holder.ID == j.desired.Holder.ID
}

func (j *judge) watch(change memory.Change) {
	if change.User != j.world.actor.name {
		return
	}
	j.forbid(!j.mayTouch, "a write to a release that is not the actor's to take")
	before, after := revisionIn(change.Before), revisionIn(change.After)
	switch {
	case before == nil && after == nil:
		j.watchObject(change)
		return
	case before == nil:
		j.watchNewRecord(after)
	default:
		j.watchRecord(before, after)
		j.history = slices.DeleteFunc(j.history, func(r *record.Revision) bool { return r.Number == before.Number })
	}
	if after != nil {
		j.history = append(j.history, after)
		slices.SortFunc(j.history, func(a, b *record.Revision) int { return a.Number - b.Number })
	}
}

func (j *judge) isSuspended() bool { return j.desired.Suspend && j.desired.Deletion == nil }

func (j *judge) hasUnknownHook() bool {
	head := j.history.Head()
	return head != nil && head.Unfinished() && head.Journal.HasHook(record.HookUnknown) && j.desired.Deletion == nil
}

func (j *judge) watchObject(change memory.Change) {
	line, deletion := describeChange(change), j.desired.Deletion
	isHook := change.Object().GetKind() == "Job"
	j.forbid(time.Now().Before(j.othersUntil), "a write under someone else's live operation")
	j.forbid(j.isSuspended() && !isHook, "a write to a suspended release")
	j.forbid(j.isSuspended() && strings.HasPrefix(line, "start "), "a hook started for a suspended release")
	j.forbid(deletion != nil && deletion.Orphan && isDeletion(change), "an uninstall of what is to be orphaned")
	j.forbid(deletion == nil && slices.Contains([]string{"delete Deployment/web", "delete ConfigMap/settings", "start Job/backup"}, line), "an uninstall that nobody asked for")
	j.forbid(deletion != nil && !isHook && !isDeletion(change), "a write to what is to be deleted")
	j.forbid(j.hasUnknownHook() && (!isHook || strings.HasPrefix(line, "start ")), "going on past a hook whose outcome is unknown")
	if line == "start Job/migrate" {
		j.migrations++
		j.forbid(!j.desired.RerunFailedHooks && (j.migrations > 1 || j.foundItHadRun()), "running again, unasked, what is to run once")
	}
}

// foundItHadRun reports whether the history held a migration for the wanted inputs that may not be repeated, with no request to.
func (j *judge) foundItHadRun() bool {
	head := j.first.Head()
	if head == nil || !head.Unfinished() || head.Number == j.world.corrupt {
		return false
	}
	journal := head.Journal
	asked := j.world.actor.isCommand || j.desired.Force != "" || (j.desired.Retry != "" && j.desired.Retry != journal.Retry)
	isWanted := journal.Action == record.Upgrade && journal.Inputs == j.world.wanted.journal.Inputs
	return isWanted && !asked && (journal.HookRanOnce() || journal.HasHook(record.HookUnknown) || journal.HasHook(record.HookSucceeded))
}

func (j *judge) watchNewRecord(added *record.Revision) {
	head, isRollback := j.history.Head(), added.Journal.Action == record.Rollback
	j.revisions++
	j.forbid(j.revisions > 2, "more revisions than an upgrade and its rollback")
	j.forbid(j.desired.Deletion != nil || j.isSuspended(), "a revision of a release that is suspended or to be deleted")
	j.forbid(time.Now().Before(j.othersUntil), "a write under someone else's live operation")
	j.forbid(j.hasUnknownHook(), "going on past a hook whose outcome is unknown")
	j.forbid(!isRollback && j.world.chart.unavailable, "a start past an obstacle")
	j.forbid(isRollback && (head.Journal.Migrated || slices.ContainsFunc(head.Journal.Hooks, isMigration)), "a rollback after a migration")
}

func isMigration(run record.HookRun) bool {
	return run.Event == helmrelease.HookPreUpgrade && run.State == record.HookSucceeded
}

// watchRecord judges a change to a record, or with no after its deletion.
func (j *judge) watchRecord(before, after *record.Revision) {
	head, deployed := j.history.Head(), j.history.LastDeployed()
	isHead, lettingGo := before.Number == head.Number, after != nil && after.Owner.IsZero() && j.desired.Deletion != nil
	j.forbid(time.Now().Before(j.othersUntil) && (after == nil || isHead) && !lettingGo, "a write under someone else's live operation")
	j.forbid(j.isSuspended() && (!isHead || !before.Busy()), "a write to a suspended release")
	if j.desired.Deletion != nil {
		j.forbid(j.desired.Deletion.Orphan && after == nil, "an uninstall of what is to be orphaned")
		return
	}
	j.forbid(after == nil && isHead, "the loss of the head")
	j.forbid(deployed != nil && before.Number == deployed.Number && (after == nil || !after.Deployed()), "the loss of the last deployed revision")
	j.forbid(isUninstall(after) && !isUninstall(before), "an uninstall that nobody asked for")
	j.forbid(isHead && j.revisions > 0 && isRefusedAfterMigration(after), "a migration before a refusal that a dry run would have found")
}

func isRefusedAfterMigration(revision *record.Revision) bool {
	if revision == nil || revision.Journal == nil || revision.Journal.Failure == nil {
		return false
	}
	return revision.Journal.Failure.Reason == intent.ReasonObjectRefused && slices.ContainsFunc(revision.Journal.Hooks, isMigration)
}

func isUninstall(revision *record.Revision) bool {
	return revision != nil && revision.Journal != nil && revision.Journal.Action == record.Uninstall
}

func (j *judge) handlePhaseResult() {
	outcome, head := j.world.actor.outcome, j.history.Head()
	j.forbid(outcome.Reason == "" || outcome.Message == "", "an outcome that names no cause")
	j.forbid(outcome.State == "", "an outcome that names no state")
	switch outcome.Condition {
	case intent.Suspended:
		j.forbid(j.history.Claim() == us && head.Busy() && j.holds(head) && !head.Journal.HasHook(record.HookStarted), "a suspended release that locks Helm out")
	case intent.Gone:
		j.forbid(j.desired.Deletion == nil, "a release gone unasked")
		j.forbid(outcome.Reason == intent.ReasonUninstalled && head != nil, "an uninstall that leaves records")
		j.forbid(outcome.Reason == intent.ReasonGaveUp && j.desired.Deletion != nil && j.desired.Deletion.Retries == nil, "giving up unasked")
	case intent.Ready:
		j.forbid(head == nil || !head.Deployed() || head.Journal.Inputs.Chart != j.world.wanted.journal.Inputs.Chart, "Ready, short of the spec")
		j.forbid(j.revisions > 0 && !slices.ContainsFunc(j.world.cluster.Objects(), hasWantedImage), "Ready, with a revision that was not applied")
	default:
	}
}

func hasWantedImage(object *unstructured.Unstructured) bool {
	text, _ := object.MarshalJSON() // it came from JSON
	return strings.Contains(string(text), `"shop:v2"`)
}
