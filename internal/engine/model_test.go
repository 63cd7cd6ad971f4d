package engine_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"helm.sh/helm/v4/pkg/release/common"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
	"github.com/windvane-dev/windvane/internal/sandbox/memory"
)

var worlds = flag.Int("worlds", defaultWorlds, "how many random histories to play")

const defaultWorlds = 400

var (
	us      = record.NewOwner(releaseKind.GroupKind(), namespace, shop.Name)
	another = record.NewOwner(releaseKind.GroupKind(), namespace, "another")
	migrate = kube.NewRef(kube.Job, namespace, "migrate")
)

// version is a chart, with the record and the journal that a real install of it has left.
type version struct {
	chart   *testChart
	stored  *helmrelease.Release
	journal *record.Journal
}

func install(t *testing.T, number string, more ...string) (v version) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		w.chart = w.newChart(number, append(more,
			"ConfigMap/settings", "Deployment/web", "Job/migrate hook=pre-install,pre-upgrade backoffLimit=0", "Job/backup hook=pre-delete backoffLimit=0"))
		w.owner(shop.Name)
		w.settle()
		v = version{w.chart, w.readRecord(1), w.history().Head().Journal}
	})
	return v
}

// randomWorld is a world with any history at all, even one that no program would write, and one actor who wants anything of it.
type randomWorld struct {
	*world
	*rand.Rand
	old, wanted version
	actor       *actor
	// claimant is the state of the Release named another: active, suspended or gone.
	claimant string
	// corrupt is the number of a record that cannot be read, if any.
	corrupt int
}

func oneOf[T any](w *randomWorld, choices ...T) T { return choices[w.IntN(len(choices))] }

func (w *randomWorld) sometimes() bool { return w.IntN(6) == 0 }

// say plays a line of a scenario, and notes it for the report of a failure.
func (w *randomWorld) say(format string, args ...any) {
	line := fmt.Sprintf(format, args...)
	w.note(line)
	w.do(parseCommands([]string{line})[0])
}

func TestFromAnyHistoryThereIsANextStepOrANamedStall(t *testing.T) {
	t.Parallel()
	old, wanted := install(t, "1", "ConfigMap/old"), install(t, "2")
	var reached sync.Map
	var played atomic.Int64
	t.Run("seed", func(t *testing.T) {
		for seed := range *worlds {
			t.Run(fmt.Sprint(seed), func(t *testing.T) {
				t.Parallel()
				played.Add(1)
				synctest.Test(t, func(t *testing.T) {
					w := &randomWorld{world: newWorld(t), Rand: rand.New(rand.NewPCG(uint64(seed), 0)), old: old, wanted: wanted}
					reached.Store(w.playOut(), true)
				})
			})
		}
	})
	if played.Load() < defaultWorlds {
		return // -run has picked a seed
	}
	for _, reason := range []string{
		intent.ReasonDeployed, intent.ReasonSuspended, intent.ReasonClaimed, intent.ReasonReleaseExists, intent.ReasonChartUnavailable,
		intent.ReasonHookFailed, intent.ReasonHookUnknown, intent.ReasonHookOverdue, intent.ReasonRolloutFailed, intent.ReasonObjectRefused,
		intent.ReasonRolledBack, intent.ReasonCancelled, intent.ReasonUninstalled, intent.ReasonOrphaned, intent.ReasonGaveUp,
	} {
		if _, ok := reached.Load(reason); !ok {
			t.Errorf("no world ended with %s", reason)
		}
	}
}

// playOut returns the reason with which the actor comes to rest.
func (w *randomWorld) playOut() string {
	w.chart = w.wanted.chart
	w.drawActor()
	w.drawHistory()
	w.drawCluster()
	judge := newJudge(w)
	w.cluster.Changed = func(change memory.Change) {
		w.changed(change)
		judge.watch(change)
	}
	// The longest way to a stall is a stale record, a rollout and a rollback.
	w.settle()
	for began := time.Now(); w.actor.outcome == nil || w.actor.outcome.Condition == intent.Working; w.wait(time.Minute) {
		if time.Since(began) > time.Hour {
			judge.fault("a wait that never ends")
			break
		}
	}
	w.wait(15 * time.Second) // for what must not be retried
	judge.handlePhaseResult()
	if len(judge.faults) > 0 {
		w.t.Fatalf("%s\n%s", strings.Join(judge.faults, "; "), strings.Join(w.endTranscript(), "\n"))
	}
	return w.actor.outcome.Reason
}

func (w *randomWorld) drawActor() {
	deleting, isCommand := w.IntN(4) == 0, w.IntN(4) == 0
	if !deleting && w.sometimes() {
		w.chart = new(*w.chart)
		w.say("repository down")
	}
	switch {
	case isCommand && deleting:
		w.say("uninstall %s", oneOf(w, "", "", "--no-hooks"))
	case isCommand:
		w.say("deploy %s", oneOf(w, "", "--atomic"))
	default:
		w.say("release {adopt: %t, suspend: %t, wait: %t, rerunFailedHooks: %t, onFailure: %s, maxHistory: %d, deletion: {policy: %s, skipHooks: %t}}",
			!w.sometimes(), w.IntN(12) == 0, !w.sometimes(), w.sometimes(), oneOf(w, "Retry", "Rollback", "Halt"), w.IntN(4),
			oneOf(w, "Delete", "Delete", "Delete", "Orphan"), w.sometimes())
		if w.IntN(3) == 0 {
			w.say("annotate windvane.dev/retry=again")
		}
	}
	if deleting && !isCommand {
		w.say("delete")
		if w.IntN(2) == 0 {
			w.say("annotate windvane.dev/uninstall-delete-retries=1")
		}
	}
	w.actor = w.actors[0]
	w.drawOtherFrontEnds()
}

// drawOtherFrontEnds adds the choices that no Release can make.
func (w *randomWorld) drawOtherFrontEnds() {
	retries, force, inherited := w.IntN(2), oneOf(w, "", "", "", "force"), w.sometimes()
	watches, cancelled := w.sometimes(), w.actor.isCommand && w.IntN(3) == 0
	w.note(fmt.Sprintf("# retries: %d, force: %q, inherited: %t, halts but watches: %t, cancelled: %t", retries, force, inherited, watches, cancelled))
	plain := w.actor.desired
	w.actor.desired = func() *intent.Desired {
		desired := plain()
		if w.actor.isCommand {
			desired.Cancelled = cancelled
			return desired
		}
		desired.Operation.Retries, desired.Force, desired.Adopt.Inherited = retries, force, inherited
		if watches {
			desired.Operation.WithoutRollback = intent.HaltButWatch
		}
		if watches && desired.Operation.OnFailure == intent.Halt {
			desired.Operation.OnFailure = intent.HaltButWatch
		}
		return desired
	}
}

func (w *randomWorld) drawHistory() {
	length := w.IntN(6)
	if length > 0 && w.sometimes() {
		w.corrupt = 1 + w.IntN(length)
	}
	for number := 1; number <= length; number++ {
		from := oneOf(w, w.wanted, w.wanted, w.old)
		stored := *from.stored
		stored.Version, stored.Info = number, &helmrelease.Info{LastDeployed: time.Now(), Status: oneOf(w,
			common.StatusDeployed, common.StatusDeployed, common.StatusSuperseded, common.StatusFailed, common.StatusFailed, common.StatusPendingInstall,
			common.StatusPendingUpgrade, common.StatusPendingRollback, common.StatusUninstalling, common.StatusUninstalled, common.StatusUnknown, "nonsense")}
		claim := oneOf(w, us, us, us, us, record.Owner{}, record.Owner{}, another)
		secret := w.recordSecret(&stored, claim)
		journal := ""
		if w.IntN(3) > 0 {
			var err error
			journal, err = w.drawJournal(from).Encode()
			w.must(err)
			secret.Annotations = map[string]string{kube.JournalAnnotation: journal}
		}
		if number == w.corrupt {
			secret.Data["release"] = []byte("garbage")
		}
		w.note(fmt.Sprintf("# record %d: %s, chart %s, claimed by %q, corrupt: %t %s", number, stored.Info.Status, from.chart.version, claim.Name, number == w.corrupt, journal))
		w.putRecord(number, secret)
	}
}

func (w *randomWorld) drawJournal(from version) *record.Journal {
	action := oneOf(w, record.Install, record.Upgrade, record.Upgrade, record.Rollback, record.Uninstall)
	ours := w.actor.desired().Holder
	journal := &record.Journal{
		Action: action, Phase: oneOf(w, action.Phases()...), Begun: time.Now(), Inputs: from.journal.Inputs, Seal: from.journal.Seal, Chart: from.journal.Chart,
		Holder:   oneOf(w, ours, ours, ours, record.Holder{ID: "them", Generation: 2}, record.Holder{ID: "them", Name: "a pipeline", Heartbeat: time.Now()}),
		Attempts: w.IntN(4), Abandoned: w.sometimes(), Retry: oneOf(w, "", "again"), Inventory: oneOf(w, nil, from.journal.Inventory),
	}
	if w.IntN(2) == 0 {
		reason := oneOf(w, intent.ReasonHookFailed, intent.ReasonRolloutFailed, intent.ReasonObjectRefused)
		journal.Failure = &record.Failure{Reason: reason, Message: "it failed.", At: time.Now()}
	}
	if w.IntN(2) == 0 {
		journal.Hooks = []record.HookRun{{
			Event: helmrelease.HookPreUpgrade, Ref: migrate, UID: w.drawJob(), Attempt: 1, Since: time.Now(),
			Cleanup: record.HookCleanup{OnFailure: w.sometimes()}, Repeatable: w.IntN(2) == 0,
			State: oneOf(w, record.HookStarted, record.HookSucceeded, record.HookFailed, record.HookUnknown, record.HookWithdrawn),
		}}
	}
	return journal
}

// drawJob returns the UID of a hook's Job, which mostly exists.
func (w *randomWorld) drawJob() types.UID {
	if w.sometimes() {
		return "gone"
	} else if live := w.look(migrate); live != nil {
		return live.UID
	}
	job := w.newObject([]string{"Job/migrate", "backoffLimit=0"}, "")
	job.SetLabels(map[string]string{kube.ManagedByLabel: kube.ManagedByHelm})
	job.SetAnnotations(map[string]string{"helm.sh/hook": "pre-upgrade", kube.HookRunAnnotation: (&apply.Target{Release: shop}).HookRun("earlier")})
	return w.write(migrate, kube.Write{Body: job.Object}).UID
}

func (w *randomWorld) drawCluster() {
	if applied := oneOf(w, nil, &w.old, &w.wanted); applied != nil {
		w.note("# the objects are those of chart " + applied.chart.version)
		w.applyAsHelm(applied.stored.Manifest)
	}
	w.claimant = oneOf(w, "active", "suspended", "gone")
	w.note("# the other Release is " + w.claimant)
	if w.claimant != "gone" {
		w.say("kubectl create Release/another suspend=%t", w.claimant == "suspended")
	}
	if w.IntN(3) == 0 {
		w.say("%s", oneOf(w, "fail Job/migrate", "hold Job/migrate", "fail Job/backup", "hold Deployment/web",
			"refuse write Deployment/web invalid if shop:v2", "refuse delete ConfigMap/settings forbidden"))
	}
	if w.IntN(2) == 0 {
		w.note("# two hours pass")
		time.Sleep(2 * time.Hour)
	}
	if left := 1 + w.IntN(12); !w.actor.isCommand && w.IntN(3) == 0 {
		w.crashAfter = func(memory.Change) bool { left--; return left == 0 }
	}
}
