package chaos

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"

	"github.com/windvane-dev/windvane/internal/sandbox/node"
	"github.com/windvane-dev/windvane/internal/sandbox/proxy"
	"github.com/windvane-dev/windvane/test/harness"
)

// TestHandover kills the leader while every release is in a hook, and lets the hooks end. It logs how long
// after taking the Lease the standby goes on with the first release, and with the last.
func TestHandover(t *testing.T) { //nolint:paralleltest // the handover is timed, so the tests take turns
	f := newFleet(t)
	f.start(0, harness.ControllerOptions{})
	for round := range 4 {
		leader := round % 2
		f.Pods.Hold(node.Image("hook"))
		for _, r := range f.releases {
			f.edit(r)
		}
		for _, r := range f.releases {
			f.AwaitStarts(r.name+"-pre", round+1)
		}
		watch := &stopwatch{resumed: map[int]time.Duration{}}
		p := f.NewProxy("")
		p.On(watch.observe, proxy.Hold())
		// The standby is kept from the Lease until the hooks have ended, so that their time is not counted.
		kept := p.On(proxy.Is("get", "leases", ""), proxy.Hold())
		f.start(1-leader, harness.ControllerOptions{Proxy: p})
		f.AwaitHit(kept)
		f.replicas[leader].Kill()
		f.Pods.Release(node.Image("hook"))
		f.awaitPreHooks()
		kept.Remove()
		f.awaitSettled()
		delays := watch.delays()
		f.Must(harness.Equal(len(delays), releaseCount))
		t.Logf("after taking the Lease: first release resumed in %s, all %d in %s", delays[0], releaseCount, delays[releaseCount-1])
	}
	f.judge()
}

// TestTermination sends the leader SIGTERM while its writes hang, with the Lease's default timings. It logs how
// long the leader takes to exit, and the standby to take the Lease.
func TestTermination(t *testing.T) { //nolint:paralleltest // the handover is timed, so the tests take turns
	f := newFleet(t)
	leader := f.StartController("--leader-elect")
	for range 8 {
		hanging := leader.Proxy.On(proxy.Is("patch", "deployments", ""), proxy.Hold())
		for _, r := range f.releases {
			f.edit(r)
		}
		f.AwaitHit(hanging)
		watch, p := &stopwatch{resumed: map[int]time.Duration{}}, f.NewProxy("")
		p.On(watch.observe, proxy.Hold())
		asking := p.On(proxy.Is("get", "leases", ""), proxy.Delay(0))
		standby := f.StartControllerWith(harness.ControllerOptions{Proxy: p, Args: []string{"--leader-elect"}})
		f.AwaitHit(asking)
		asking.Remove()
		signalled := time.Now()
		leader.Terminate()
		exited := time.Since(signalled)
		f.awaitSettled()
		t.Logf("after SIGTERM: the leader exited in %s, and the standby had the Lease in %s", exited, watch.ledSince().Sub(signalled))
		leader = standby
	}
	f.judge()
}

func (f *fleet) awaitPreHooks() {
	f.t.Helper()
	for _, r := range f.releases {
		f.Eventually("the hook of "+r.name+" to end", func() error {
			var job batchv1.Job
			if f.Get(r.name+"-pre", &job); job.Status.CompletionTime == nil {
				return fmt.Errorf("its conditions are %v", job.Status.Conditions)
			}
			return nil
		})
	}
}

// stopwatch times the first change of each pending record from the first write of the Lease.
type stopwatch struct {
	mu      sync.Mutex
	leading time.Time
	resumed map[int]time.Duration
}

// observe is a proxy.Match that picks nothing.
func (w *stopwatch) observe(r proxy.Request) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	var release int
	if r.Resource == "leases" && r.Verb == "update" && w.leading.IsZero() {
		w.leading = time.Now()
	} else if _, err := fmt.Sscanf(r.Name, "sh.helm.release.v1.shop%d", &release); err == nil && proxy.Writes(r) && w.resumed[release] == 0 {
		w.resumed[release] = time.Since(w.leading).Round(time.Microsecond)
	}
	return false
}

func (w *stopwatch) ledSince() time.Time {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.leading
}

func (w *stopwatch) delays() []time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Sorted(maps.Values(w.resumed))
}
