package sweep

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/windvane-dev/windvane/internal/sandbox/node"
	"github.com/windvane-dev/windvane/internal/sandbox/proxy"
	"github.com/windvane-dev/windvane/test/harness"
	"github.com/windvane-dev/windvane/test/sweep/witness"
)

// eventDelay is well above what a request takes, and above the first backoff after an error.
const eventDelay = 400 * time.Millisecond

// run is one telling of a story, in a namespace of its own.
type run struct {
	*harness.Scenario
	t     *testing.T
	front *frontEnd
	story *story
	owner owner
	// owners reaches the owning object.
	owners dynamic.ResourceInterface
	// world follows the records and the chart's objects, and ownerWatch the owning object.
	world, ownerWatch *witness.Witness
	// generation is the owner's, after the last change.
	generation int64

	controller *harness.Controller
	args       []string
	fault      fault
	// rule is nil in a clean run.
	rule *proxy.Rule
	// restarted says that the controller is a successor.
	restarted bool
	// givenWrites and givenChanges count those that came before the story's when.
	givenWrites, givenChanges int
}

// newRun tells a story as far as its given.
func newRun(t *testing.T, front *frontEnd, st *story, f fault) *run {
	t.Helper()
	s := suite.Scenario(t)
	s.Patience = *patience
	r := &run{Scenario: s, t: t, front: front, story: st, fault: f, owner: front.open(s, st.charts(s))}
	cluster, err := dynamic.NewForConfig(s.Sandbox.Config())
	s.Must(err)
	r.owners = cluster.Resource(r.owner.resource()).Namespace(s.Namespace)
	r.world, err = witness.Start(t.Context(), cluster, st.sources(s.Namespace)...)
	s.Must(err)
	r.ownerWatch, err = witness.Start(t.Context(), cluster, witness.Source{Resource: r.owner.resource(), Namespace: s.Namespace, Name: name})
	s.Must(err)
	if st.crd != noCRD && st.crd != sharedCRD {
		// Each CRD that is left would slow every later controller's discovery.
		t.Cleanup(func() {
			err := cluster.Resource(crdResource).Delete(context.WithoutCancel(t.Context()), crdName(st.crd.group(s.Namespace)), metav1.DeleteOptions{})
			s.Must(client.IgnoreNotFound(err))
		})
	}
	if r.args = st.args; st.notifies {
		r.args = []string{r.listen()}
	}
	r.startController()
	if st.given != nil {
		st.given(r)
	}
	r.givenWrites, r.givenChanges = len(r.controller.Proxy.Requests(proxy.Writes)), len(r.world.Changes())
	return r
}

func (r *run) startController() {
	options := r.owner.controller()
	options.Args = append(options.Args, r.args...)
	if options.Proxy == nil {
		options.Proxy = r.NewProxy("")
	}
	if r.fault.late {
		options.Proxy.On(proxy.Is("watch", "", ""), proxy.DelayEvents(eventDelay))
	}
	r.controller = r.StartControllerWith(options)
}

func (r *run) reached() bool { return r.rule != nil && r.rule.Hits() > 0 }

// await is Eventually, and replaces a controller that has been cut off.
func (r *run) await(what string, check func() error) {
	r.t.Helper()
	r.Eventually(what, func() error {
		if r.fault.crash && r.reached() && !r.restarted {
			r.controller.Kill()
			r.restarted = true
			r.startController()
		}
		return check()
	})
}

// ownerNow returns nil once the owner is gone.
func (r *run) ownerNow() *unstructured.Unstructured {
	for _, object := range r.ownerWatch.Objects() {
		return object
	}
	return nil
}

func (r *run) checkOwner(check func(*unstructured.Unstructured) error) error {
	object := r.ownerNow()
	if object == nil || object.GetGeneration() < r.generation {
		return errors.New("its last change has not been seen")
	}
	return check(object)
}

func (r *run) awaitOwner(what string, check func(*unstructured.Unstructured) error) {
	r.t.Helper()
	r.await("the owner "+what, func() error { return r.checkOwner(check) })
}

func (r *run) awaitReady() {
	r.t.Helper()
	r.awaitOwner("to be ready", r.owner.ready)
}

func (r *run) awaitGone() {
	r.t.Helper()
	r.await("the owner to be gone", func() error {
		if object := r.ownerNow(); object != nil {
			return fmt.Errorf("its status is %v", object.Object["status"])
		}
		return nil
	})
}

func (r *run) awaitFact(fact, want string) {
	r.t.Helper()
	r.await(fact, func() error { return harness.Equal(r.factsOf(r.world.Objects())[fact], want) })
}

func (r *run) apply(want wish) {
	want.version = cmp.Or(want.version, firstVersion)
	r.owner.apply(want)
	object, err := r.owners.Get(r.t.Context(), name, metav1.GetOptions{})
	r.Must(err)
	r.generation = object.GetGeneration()
}

// deploy also lets the watches catch up, so that what follows is told from what went before.
func (r *run) deploy(want wish) {
	r.t.Helper()
	r.apply(want)
	r.awaitReady()
	r.awaitWatches()
}

func (r *run) awaitWatches() {
	r.t.Helper()
	r.await("the watches to catch up", func() error { return r.world.CaughtUp(r.t.Context()) })
}

// installWith installs the chart with a Helm CLI.
func (r *run) installWith(helm func(...string) harness.Command, v values) {
	text, err := json.Marshal(v)
	r.Must(err)
	r.Publish(name, firstVersion, r.story.charts(r.Scenario)[firstVersion])
	helm("install", name, r.ChartURL(name, firstVersion), "--values", r.WriteFile("values.json", string(text)),
		"--skip-crds", "--disable-openapi-validation").Run()
	r.AwaitStarts(name, 1)
	r.awaitWatches()
}

// annotate does nothing to an owner that is gone.
func (r *run) annotate(key, value string) {
	patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: %q}}}`, key, value)
	_, err := r.owners.Patch(r.t.Context(), name, types.MergePatchType, patch, metav1.PatchOptions{})
	r.Must(client.IgnoreNotFound(err))
}

func (r *run) beginDeletion() {
	r.Must(r.owners.Delete(r.t.Context(), name, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}))
}

func (r *run) delete() {
	r.t.Helper()
	r.beginDeletion()
	r.awaitGone()
}

// failFirst fails the first Pod of a Job, and lets later ones succeed.
func (r *run) failFirst(job string) {
	var once sync.Once
	var first types.UID
	r.Pods.Finish(func(pod *corev1.Pod) bool {
		if !node.Named(job)(pod) {
			return false
		}
		once.Do(func() { first = pod.UID })
		return pod.UID == first
	}, 1)
}

// retryOnceStalled saves waiting out the backoff. On a slow machine that may end first, and the stall never show.
func (r *run) retryOnceStalled() {
	r.t.Helper()
	r.await("the owner to be stalled", func() error {
		if r.Pods.Starts("post") > 1 {
			return nil
		}
		return r.checkOwner(r.owner.stalled)
	})
	r.annotate("windvane.dev/retry", "1")
}

// awaitRest gives a controller the time to do harm, which matters most for a successor that finds all
// done. Nothing shows that it has decided to do nothing, so it has to have looked and then be silent.
func (r *run) awaitRest() {
	r.t.Helper()
	silence, looked := 150*time.Millisecond, proxy.Is("watch", "secrets", "")
	if r.fault.late {
		silence += eventDelay
	}
	if r.ownerNow() == nil {
		looked = proxy.Is("watch", "", "")
	}
	count, since := 0, time.Now()
	r.await("the controller to rest", func() error {
		requests := r.controller.Proxy.Requests(proxy.Any)
		if len(requests) != count {
			count, since = len(requests), time.Now()
		}
		unanswered := slices.ContainsFunc(requests, func(q proxy.Request) bool { return proxy.Writes(q) && q.Status == 0 })
		if unanswered || !slices.ContainsFunc(requests, looked) || time.Since(since) < silence {
			return fmt.Errorf("it has sent %d requests", count)
		}
		return nil
	})
}
