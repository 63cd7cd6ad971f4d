package engine_test

import (
	"bytes"
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/windvane-dev/windvane/internal/engine"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
	"github.com/windvane-dev/windvane/internal/render"
	"github.com/windvane-dev/windvane/internal/sandbox/memory"
)

const (
	namespace = "prod"
	// person is the user who stands for kubectl and the Helm CLI.
	person = "kubectl-edit"
)

var shop = kube.Release{Namespace: namespace, Name: "shop"}

// world is a cluster in memory, and all who act on the Helm release shop in it. It lives in a synctest bubble.
type world struct {
	t       *testing.T
	cluster *memory.Cluster
	// kubectl is the person's client.
	kubectl *kube.Client
	chart   *testChart
	actors  []*actor
	owners  map[string]*owner
	faults  []*fault
	// crashAfter, if set, picks the write after which its writer crashes, once.
	crashAfter func(memory.Change) bool
	// stopped says that no controller runs.
	stopped bool
	// planned is the digest that diff last printed.
	planned string
	// serial numbers what must be unique.
	serial int
	transcript
}

// actor is a process that steps the engine, as the controller does for one Release, or as a command does.
type actor struct {
	name    string
	desired func() *intent.Desired
	// stepped is told of each outcome, and reports whether the actor goes on.
	stepped   func(intent.Outcome) bool
	isCommand bool
	ended     bool

	// step and kill are nil while the process is down.
	step  func() (_ intent.Outcome, killed bool)
	kill  context.CancelFunc
	woken atomic.Bool
	// due is when the last outcome asked for the next step, if it did.
	due     time.Time
	outcome *intent.Outcome
}

// fault has the cluster refuse some of Windvane's requests.
type fault struct {
	verbs []string
	// target is KIND or KIND/NAME.
	target string
	answer func(memory.Request) error
	// holding limits it to requests with this text.
	holding string
}

func (f *fault) matches(request memory.Request) bool {
	isTarget := f.target == request.Kind || f.target == request.Kind+"/"+request.Name
	return isTarget && slices.Contains(f.verbs, request.Verb) && bytes.Contains(request.Body, []byte(f.holding))
}

func newWorld(t *testing.T) *world {
	w := &world{t: t, cluster: memory.New(), owners: map[string]*owner{}}
	w.told = map[string]string{}
	w.cluster.Refuse, w.cluster.Changed = w.refuse, w.changed
	w.kubectl = w.connect(t.Context(), person)
	w.write(kube.NewRef(kube.Namespace, "", namespace), kube.Write{Body: map[string]any{"metadata": map[string]any{"name": namespace}}})
	w.endTranscript()
	t.Cleanup(func() { time.Sleep(time.Minute) }) // a bubble's clock stops with its test, and a watch that is ending may be asleep
	return w
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) connect(ctx context.Context, user string) *kube.Client {
	cluster, err := kube.NewCluster(ctx, w.cluster.Config(user), kube.Options{})
	w.must(err)
	return cluster.As(kube.Account{})
}

func (w *world) write(ref kube.Ref, write kube.Write) *kube.Live {
	w.t.Helper()
	if write.Manager == "" {
		write.Manager = person
	}
	live, err := w.kubectl.Write(w.t.Context(), ref, write)
	w.must(err)
	return live
}

func (w *world) look(ref kube.Ref) *kube.Live {
	live, err := w.kubectl.Look(w.t.Context(), ref)
	w.must(err)
	return live
}

func (w *world) remove(ref kube.Ref) {
	w.t.Helper()
	live := w.look(ref)
	if live == nil {
		w.t.Fatalf("there is no %s to delete", ref)
	}
	w.must(w.kubectl.Delete(w.t.Context(), ref, live))
}

func (w *world) history() record.History {
	var history record.History
	for _, object := range w.cluster.Objects() {
		if revision := revisionIn(object); revision != nil {
			history = append(history, revision)
		}
	}
	slices.SortFunc(history, func(a, b *record.Revision) int { return a.Number - b.Number })
	return history
}

// revisionIn returns nil for an object that is no record.
func revisionIn(object *unstructured.Unstructured) *record.Revision {
	if object == nil || object.GetLabels()["owner"] != "helm" {
		return nil
	}
	meta := &kube.RecordMeta{Labels: object.GetLabels(), Journal: object.GetAnnotations()[kube.JournalAnnotation]}
	return record.NewHistory([]*kube.Live{{Name: object.GetName(), UID: object.GetUID(), Record: meta}}).Head()
}

func (w *world) refuse(request memory.Request) error {
	for _, f := range w.faults {
		if request.User == person || !f.matches(request) {
			continue
		}
		if err := f.answer(request); err != nil {
			w.noteRefusal(request, err)
			return err
		}
	}
	return nil
}

func (w *world) changed(change memory.Change) {
	w.noteChange(change)
	for _, a := range w.actors {
		if a.name == change.User && a.kill != nil && w.crashAfter != nil && w.crashAfter(change) {
			w.crashAfter = nil
			a.kill()
		}
	}
}

// start gives an actor a new process, which remembers nothing.
func (w *world) start(a *actor) {
	ctx, kill := context.WithCancel(w.t.Context())
	driver := engine.New(render.NewInProcess()).NewDriver()
	view := kube.NewWatcher(func() { a.woken.Store(true) }).View(w.connect(ctx, a.name))
	a.kill, a.step = kill, func() (intent.Outcome, bool) {
		defer view.Watcher.Sweep()
		return driver.Step(ctx, view, a.desired()), ctx.Err() != nil
	}
	a.woken.Store(true)
}

// crash ends an actor's process. A controller comes back, and a command does not.
func (w *world) crash(a *actor) {
	if a.kill != nil {
		a.kill()
	}
	a.step, a.kill, a.due, a.ended = nil, nil, time.Time{}, a.ended || a.isCommand
}

func (w *world) running() []*actor {
	return slices.DeleteFunc(slices.Clone(w.actors), func(a *actor) bool { return a.ended || (w.stopped && !a.isCommand) })
}

// stepIfDue steps an actor only for the reasons that its real counterpart has: a watch event, or its last outcome's deadline.
func (w *world) stepIfDue(a *actor) (stepped bool) {
	if a.step == nil {
		w.start(a)
	}
	synctest.Wait()
	if due := !a.due.IsZero() && !a.due.After(time.Now()); !a.woken.Swap(false) && !due {
		return false
	}
	outcome, killed := a.step()
	if killed {
		w.note(a.name + " crashes")
		w.crash(a)
		return true
	}
	a.outcome, a.due = &outcome, time.Time{}
	if outcome.Next > 0 {
		a.due = time.Now().Add(outcome.Next)
	}
	w.noteEvents(outcome.Events)
	if !a.stepped(outcome) {
		a.ended = true
		w.crash(a)
		w.noteOutcome(a)
	}
	return true
}

// settle lets all happen that takes no time.
func (w *world) settle() {
	const mostRounds = 100
	for round, busy := 0, true; busy; round++ {
		if round == mostRounds {
			w.t.Fatalf("the release never comes to rest:\n%s", strings.Join(w.endTranscript(), "\n"))
		}
		busy = false
		for _, a := range w.running() {
			busy = w.stepIfDue(a) || busy
		}
		busy = w.cluster.RunControllers() || busy
	}
	for _, a := range w.running() {
		w.noteOutcome(a)
	}
}

func (w *world) wait(duration time.Duration) {
	w.settle()
	for end := time.Now().Add(duration); time.Now().Before(end); w.settle() {
		next := end
		for _, a := range w.running() {
			if !a.due.IsZero() && a.due.Before(next) {
				next = a.due
			}
		}
		time.Sleep(time.Until(next))
	}
}
