package engine_test

import (
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/windvane-dev/windvane/internal/engine"
	"github.com/windvane-dev/windvane/internal/render"

	commandfront "github.com/windvane-dev/windvane/internal/frontend/command"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/windvane-dev/windvane/api/v1alpha1"
	"github.com/windvane-dev/windvane/internal/controller"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/frontend/release"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

var releaseKind = v1alpha1.GroupVersion.WithKind("Release")

// owner is a Release object, with what its status holds for the engine.
type owner struct {
	actor
	object v1alpha1.Release
	memo   intent.Memo
}

func (o *owner) ref() kube.Ref { return kube.NewRef(releaseKind, namespace, o.name) }

// owner returns the Release of that name, and creates it if need be. Whatever its name, it wants the Helm release shop.
func (w *world) owner(name string) *owner {
	if o := w.owners[name]; o != nil && !o.ended {
		return o
	}
	w.serial++
	o := &owner{actor: actor{name: name}}
	o.object.ObjectMeta = metav1.ObjectMeta{Name: name, Namespace: namespace, UID: types.UID(fmt.Sprint("release-", w.serial)), Annotations: map[string]string{}}
	o.object.Spec.ReleaseName = shop.Name
	o.desired = func() *intent.Desired { return w.describe(o) }
	o.stepped = func(outcome intent.Outcome) bool {
		o.memo = outcome.Memo
		if outcome.Condition == intent.Gone {
			w.remove(o.ref())
		}
		return outcome.Condition != intent.Gone
	}
	w.owners[name], w.actors = o, append(w.actors, &o.actor)
	w.editSpec(o, "{}")
	return o
}

// editSpec applies a merge patch, given in YAML. The cluster gets a copy of the Release, since the engine looks for those who claim a release.
func (w *world) editSpec(o *owner, patch string) {
	change, err := yaml.YAMLToJSON([]byte(patch))
	w.must(err)
	spec, err := json.Marshal(o.object.Spec)
	w.must(err)
	spec, err = jsonpatch.MergePatch(spec, change)
	w.must(err)
	o.object.Spec = v1alpha1.ReleaseSpec{}
	w.must(yaml.UnmarshalStrict(spec, &o.object.Spec))
	var stored v1alpha1.Release
	body := map[string]any{"metadata": map[string]any{"name": o.name}, "spec": o.object.Spec}
	w.must(w.kubectl.Exchange(w.t.Context(), o.ref(), kube.Write{Patch: types.ApplyPatchType, Body: body}, &stored))
	o.object.Generation = stored.Generation
	o.woken.Store(true)
}

// describe does for a Release what the controller does, with the front end's own reading of the spec.
func (w *world) describe(o *owner) *intent.Desired {
	object := &o.object
	pass := controller.Pass{Object: object, Desired: intent.Desired{
		Owner:    record.NewOwner(releaseKind.GroupKind(), namespace, o.name),
		Holder:   record.Holder{ID: string(object.UID), Generation: object.Generation},
		Retry:    object.Annotations[controller.RetryAnnotation],
		Memo:     o.memo,
		Remedies: remedies,
	}}
	desired := &pass.Desired
	if since := object.DeletionTimestamp; since != nil {
		desired.Deletion = &intent.Deletion{Since: since.Time}
	}
	w.must(release.Describe(object, desired))
	if desired.Deletion != nil {
		pass.ReadDeletionChoices(desired.Deletion)
		return desired
	}
	w.must(pass.ReadGate())
	values, err := release.InlineValues(&object.Spec)
	w.must(err)
	w.chart.supply(desired, values)
	return desired
}

// remedies stand for the commands that a front end offers.
var remedies = intent.Remedies{
	Retry: "RETRY", Adopt: "ADOPT", Recreate: "RECREATE", SkipWait: "SKIP-WAIT", SkipPreflight: "SKIP-PREFLIGHT",
	SkipDeleteHooks: "SKIP-HOOKS", GiveUp: "GIVE-UP", ShowPlan: "DIFF", Approve: "APPROVE", Resume: "RESUME",
}

// runCommand starts a command of windvane. It has no Lease, and so shows by a heartbeat that it lives.
func (w *world) runCommand(c *command) {
	w.serial++
	desired := intent.Desired{Release: shop, Holder: record.Holder{ID: fmt.Sprint("command-", w.serial), Name: c.name}, Remedies: remedies}
	desired.Operation = intent.Operation{
		Timeout: intent.DefaultTimeout, HookTimeout: intent.DefaultTimeout, Wait: true, OnFailure: intent.Halt, WithoutRollback: intent.Halt,
	}
	desired.StalePendingAfter, desired.MaxHistory = intent.DefaultStalePendingAfter, intent.DefaultMaxHistory
	flags := pflag.NewFlagSet(c.name, pflag.ContinueOnError)
	atomic := flags.Bool("atomic", false, "")
	flags.BoolVar(&desired.Operation.SkipHooks, "no-hooks", false, "")
	giveUpAfter := flags.Duration("give-up-after", 0, "")
	flags.DurationVar(&desired.ReadyFor, "ready-for", 0, "")
	byPlan, across := flags.Bool("plan", false, ""), flags.Bool("across-migrations", false, "")
	w.must(flags.Parse(c.args))
	if *byPlan {
		desired.Gate.Only = w.planned
	}
	prepare := func() {}
	if *atomic {
		desired.Operation.OnFailure = intent.RollBack
	}
	switch c.name {
	case "uninstall":
		desired.Deletion = &intent.Deletion{Since: time.Now(), GiveUpAfter: *giveUpAfter}
	case "rollback":
		revision, _ := strconv.Atoi(flags.Arg(0))
		rollback := commandfront.NewRollback(&desired, revision, *across)
		prepare = func() { w.must(rollback.Prepare(w.t.Context(), record.Store{}, w.history())) }
	case "diff":
		w.chart.supply(&desired, nil)
		diff, err := engine.New(render.NewInProcess()).NewDriver().Diff(w.t.Context(), kube.NewWatcher(func() {}).View(w.kubectl), &desired)
		w.must(err)
		w.planned = diff.Summary.Digest
		return
	default:
		w.chart.supply(&desired, nil)
	}
	w.actors = append(w.actors, &actor{
		name: c.name, isCommand: true,
		desired: func() *intent.Desired {
			prepare()
			return &desired
		},
		stepped: func(outcome intent.Outcome) bool {
			if outcome.OwnRevision > 0 {
				prepare = func() {}
			}
			return outcome.Condition == intent.Working
		},
	})
}
