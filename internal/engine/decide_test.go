package engine

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"helm.sh/helm/v4/pkg/release/common"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

var (
	us, another = record.Owner{Kind: "Release", Name: "us"}, record.Owner{Kind: "Release", Name: "another"}
	wanted      = record.Inputs{Chart: "chart", Config: "config", Source: "source"}
	now         = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
)

// world is a model of a release, in which every act succeeds at once.
type world struct {
	*rand.Rand
	desired *Desired
	history record.History
	// The rest is what observing would find.
	claimant                   claimant
	otherLives, matchesRender  bool
	compared, unusable, inputs bool
	trace                      []string
}

func oneOf[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func (w *world) sometimes() bool { return w.IntN(6) == 0 }

func newWorld(seed uint64) *world {
	w := &world{Rand: rand.New(rand.NewPCG(seed, 0))}
	w.claimant = oneOf(w.Rand, claimantActive, claimantSuspended, claimantGone)
	w.otherLives, w.matchesRender, w.unusable, w.inputs = w.sometimes(), w.sometimes(), w.sometimes(), !w.sometimes()
	w.desired = &Desired{
		Owner: oneOf(w.Rand, us, us, us, record.Owner{}), Holder: record.Holder{ID: "us", Generation: 2},
		Retry: oneOf(w.Rand, "", "", "again"), Force: oneOf(w.Rand, "", "", "", "force"),
		Operation: Operation{
			Wait: !w.sometimes(), SkipHooks: w.sometimes(), Retries: w.IntN(2),
			OnFailure: oneOf(w.Rand, KeepRetrying, RollBack, Halt, HaltButWatch), WithoutRollback: oneOf(w.Rand, KeepRetrying, HaltButWatch),
		},
		Policy: Policy{Suspend: w.IntN(20) == 0, Adopt: Adoption{Release: !w.sometimes(), Inherited: w.sometimes()}, MaxHistory: w.IntN(4)},
	}
	w.desired.Cancelled, w.desired.RerunFailedHooks = w.desired.isCommand() && w.sometimes(), w.sometimes()
	if !w.inputs || w.sometimes() {
		w.desired.Obstacle = &Obstacle{Reason: ReasonChartUnavailable, Message: "down", Stalled: true}
	}
	if w.IntN(4) == 0 {
		w.desired.Deletion = &Deletion{Orphan: w.sometimes(), Retries: oneOf(w.Rand, nil, new(1))}
	}
	for number := range w.IntN(6) {
		w.history = append(w.history, w.randomRevision(number+1))
	}
	return w
}

func (w *world) randomRevision(number int) *record.Revision {
	revision := &record.Revision{
		Number: number, Owner: oneOf(w.Rand, us, us, us, us, record.Owner{}, record.Owner{}, another), Live: &kube.Live{UID: types.UID(fmt.Sprint(number))},
		Status: oneOf(w.Rand, common.StatusDeployed, common.StatusDeployed, common.StatusSuperseded, common.StatusFailed, common.StatusFailed, common.StatusPendingInstall,
			common.StatusPendingUpgrade, common.StatusPendingRollback, common.StatusUninstalling, common.StatusUninstalled, common.StatusUnknown, "nonsense"),
	}
	if w.IntN(3) == 0 {
		return revision
	}
	action := oneOf(w.Rand, record.Install, record.Upgrade, record.Upgrade, record.Rollback, record.Uninstall)
	journal := &record.Journal{
		Action: action, Phase: oneOf(w.Rand, action.Phases()...), Inputs: oneOf(w.Rand, wanted, wanted, record.Inputs{Chart: "old", Config: "old"}),
		Holder:   record.Holder{ID: oneOf(w.Rand, "us", "us", "them"), Generation: int64(1 + w.IntN(2))},
		Attempts: w.IntN(4), Abandoned: w.sometimes(), Retry: oneOf(w.Rand, "", "again"), Inventory: oneOf(w.Rand, nil, []record.Entry{}),
	}
	if w.IntN(2) == 0 {
		reason := oneOf(w.Rand, ReasonHookFailed, ReasonRolloutFailed, ReasonObjectRefused)
		journal.Failure = &record.Failure{Reason: reason, Message: "it failed.", At: now.Add(-oneOf(w.Rand, 0, 2*time.Hour))}
	}
	if w.IntN(2) == 0 {
		journal.Hooks = []record.HookRun{{
			Event: helmrelease.HookPreUpgrade, Ref: kube.NewRef(kube.Job, "default", "migrate"), Cleanup: record.HookCleanup{OnFailure: w.sometimes()}, Repeatable: w.IntN(2) == 0,
			State: oneOf(w.Rand, record.HookStarted, record.HookSucceeded, record.HookFailed, record.HookUnknown, record.HookWithdrawn),
		}}
	}
	revision.Journal = journal
	return revision
}

func (w *world) observe() *observation {
	o := &observation{now: now, desired: w.desired, history: w.history, obstacle: w.desired.Obstacle, inputs: record.Inputs{Source: wanted.Source}}
	if w.inputs {
		o.inputs = wanted
	}
	head := w.history.Head()
	if head == nil {
		return o
	}
	if claim := w.history.Claim(); !claim.IsZero() && claim != w.desired.Owner {
		o.claimant = w.claimant
	}
	o.unusable, o.other.Live = w.unusable, w.otherLives && head.Busy() && !o.holds(head)
	if head.Deployed() && head.Journal == nil && w.inputs && w.desired.Deletion == nil {
		o.comparison = map[bool]comparison{false: due, true: differs}[w.compared]
	}
	return o
}

func (w *world) add(action record.Action, inputs record.Inputs) {
	number := 1
	if head := w.history.Head(); head != nil {
		number = head.Number + 1
	}
	w.history = append(w.history, &record.Revision{
		Number: number, Status: pendingStatus(action), Owner: w.claim(), Live: &kube.Live{}, Journal: w.newJournal(action, inputs),
	})
	w.unusable = false
}

func (w *world) newJournal(action record.Action, inputs record.Inputs) *record.Journal {
	return &record.Journal{Action: action, Inputs: inputs, Holder: w.desired.Holder, Retry: w.desired.Retry, Force: w.desired.Force, Inventory: []record.Entry{}}
}

func (w *world) claim() record.Owner {
	if w.desired.isCommand() {
		return w.history.Claim()
	}
	return w.desired.Owner
}

func reopen(revision *record.Revision) {
	revision.Status, revision.Journal.Failure, revision.Journal.Hooks = pendingStatus(revision.Journal.Action), nil, nil
}

// do applies an act, and reports whether the step goes on.
func (w *world) do(d decision) bool {
	r, head := d.revision, w.history.Head()
	switch d.act {
	case actYield:
		r.Status = common.StatusFailed
	case actUnlock:
		r.Status = common.StatusFailed
	case actCancel:
		r.Status, r.Journal.Failure = common.StatusFailed, &record.Failure{Reason: ReasonCancelled, Message: "cancelled."}
	case actCloseStale:
		r.Status, r.Journal = common.StatusFailed, &record.Journal{Abandoned: true}
	case actAbandon:
		r.Status, r.Journal.Abandoned = common.StatusFailed, true
	case actTakeOver:
		r.Journal.Holder, r.Owner = w.desired.Holder, w.claim()
	case actServeRetry:
		r.Journal.Retry = w.desired.Retry
		reopen(r)
	case actReopen:
		reopen(r)
	case actTidyHooks:
		r.Journal.Hooks[0].Cleanup = record.HookCleanup{}
	case actStart:
		if head != nil && head.Unfinished() {
			head.Status, head.Journal.Abandoned = common.StatusFailed, true
		}
		w.add(record.Upgrade, wanted)
	case actRollBack:
		w.add(record.Rollback, head.Journal.Inputs)
	case actFailUnknown:
		r.Status, r.Journal.Failure = common.StatusFailed, &record.Failure{Reason: ReasonHookUnknown, Message: "unknown."}
	case actCarryOn:
		r.Status = common.StatusDeployed
	case actSupersede:
		r.Status, r.Journal = common.StatusSuperseded, nil
	case actTrim:
		w.history = slices.DeleteFunc(w.history, func(other *record.Revision) bool { return other == r })
	case actCompare:
		if w.compared = true; w.matchesRender {
			r.Journal, r.Owner = w.newJournal(record.Upgrade, wanted), w.claim()
		}
	case actRestamp:
		r.Owner, r.Journal.Holder, r.Journal.Inputs.Source = w.claim(), w.desired.Holder, wanted.Source
	case actBeginUninstall:
		head.Status, head.Owner, head.Journal = common.StatusUninstalling, w.claim(), w.newJournal(record.Uninstall, record.Inputs{})
	default:
		return false
	}
	return true
}

// checkAct holds a decision to the promises.
func checkAct(o *observation, d decision) string {
	uninstalls := d.act == actBeginUninstall || d.act == actUninstall
	switch r := d.revision; {
	case d.act >= actBeginUninstall && o.desired.Deletion == nil:
		return "a deletion that nobody asked for"
	case uninstalls && (!o.isOurs() || o.desired.Deletion.Orphan):
		return "an uninstall of what is not ours to uninstall"
	case d.act != actNothing && (o.takenByAnother() || !o.mayTouch()):
		return "an act on a release that is not ours to take"
	case d.act == actCarryOn && r.Journal.Action == record.Uninstall:
		return "an uninstall carried on for a release that is wanted"
	case o.other.Live && !slices.Contains([]act{actNothing, actYield, actOrphan, actGiveUp}, d.act):
		return "an act under someone else's live operation"
	case o.desired.Suspend && o.desired.Deletion == nil && !slices.Contains([]act{actNothing, actMaintain, actUnlock}, d.act):
		return "an act on a suspended release"
	case (d.act == actTrim || d.act == actSupersede) && (r == o.history.LastDeployed() || r == o.history.Head()):
		return "the loss of the head or the last deployed revision"
	case d.act == actRollBack && hasMigrated(o.history.Head().Journal):
		return "a rollback after a migration"
	case (d.act == actStart || d.act == actCarryOn) && o.history.Head() != nil && o.history.Head().Unfinished() && o.history.Head().Journal.HasHook(record.HookUnknown):
		return "going on past a hook whose outcome is unknown"
	case d.act == actReopen && r.Journal.Failure != nil && r.Journal.Failure.Reason == ReasonHookFailed && !o.desired.MayRerun(r.Journal) && !o.desired.Operation.SkipHooks:
		return "running again, unasked, what is to run once"
	case d.act == actStart && o.obstacle != nil:
		return "a start past an obstacle"
	}
	return ""
}

// checkRest holds the last decision of a step to the first promise.
func checkRest(o *observation, d decision) string {
	verdict := d.verdict
	if d.obstacle != nil {
		verdict = d.obstacle.Verdict()
	}
	switch {
	case d.act >= actBeginUninstall, d.act == actMaintain && verdict == nil && o.current():
		return ""
	case verdict == nil:
		return "a rest with no verdict, short of the spec"
	case verdict.Reason == "" || verdict.Message == "":
		return "a verdict that names no cause"
	case verdict.State == Working && !o.other.Live:
		return "a wait for nothing"
	case verdict.State == Suspended && o.isOurs() && o.history.Head() != nil && o.history.Head().Busy() && o.holds(o.history.Head()):
		return "a suspended release that locks Helm out"
	case verdict.State == Gone && o.desired.Deletion == nil:
		return "a release gone unasked"
	}
	return ""
}

func TestFromAnyHistoryThereIsANextStepOrANamedStall(t *testing.T) {
	const worlds, mostActs = 200_000, 30
	taken := map[act]bool{}
	for seed := range uint64(worlds) {
		w := newWorld(seed)
		for {
			o := w.observe()
			d := decide(o)
			taken[d.act], w.trace = true, append(w.trace, fmt.Sprint(d.act))
			goesOn, fault := false, checkAct(o, d)
			if fault == "" {
				if goesOn = w.do(d); !goesOn {
					fault = checkRest(o, d)
				} else if len(w.trace) > mostActs {
					fault = "no end"
				}
			}
			if fault != "" {
				t.Fatalf("seed %d: %s, after the acts %s", seed, fault, strings.Join(w.trace, " "))
			} else if !goesOn {
				break
			}
		}
	}
	for a := range actGiveUp + 1 {
		if !taken[a] && a != actDisownRecord {
			t.Errorf("no world led to act %d", a)
		}
	}
}

func TestRetriesBackOffToTenMinutesAndToAnHourForAHook(t *testing.T) {
	failedHook := []record.HookRun{{State: record.HookFailed}}
	for _, c := range []struct {
		journal record.Journal
		want    time.Duration
	}{
		{record.Journal{Attempts: 1}, 5 * time.Second},
		{record.Journal{Attempts: 4}, 40 * time.Second},
		{record.Journal{Attempts: 1 << 30}, 10 * time.Minute},
		{record.Journal{Attempts: 1, Hooks: failedHook}, 10 * time.Second},
		{record.Journal{Attempts: 500, Hooks: failedHook}, time.Hour},
	} {
		if got := (&observation{desired: &Desired{}}).retryDelay(&c.journal); got != c.want {
			t.Errorf("after %d failures, with hooks %v: %s, want %s", c.journal.Attempts, c.journal.Hooks, got, c.want)
		}
	}
}
