package sweep

import (
	"flag"
	"fmt"
	"hash/crc32"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/windvane-dev/windvane/internal/sandbox/proxy"
	"github.com/windvane-dev/windvane/test/harness"
)

var (
	everything = flag.Bool("all", false, "run every fault at every point, for every front end")
	seed       = flag.Int("seed", 1, "picks the sample that is run without -all")
	patience   = flag.Duration("patience", 2*time.Minute, "how long each step of a story may take")

	suite harness.Suite
)

const (
	// sampleOneIn is the share that is run of what is only sampled.
	sampleOneIn = 40
	// tries is how many runs may end without the write that was to be interrupted.
	tries = 2
)

func TestMain(m *testing.M) { os.Exit(suite.Run(m)) }

// sweep tells each story that a front end can, clean and then with faults, and prints the counts.
func sweep(t *testing.T, front *frontEnd) {
	t.Helper()
	s := suite.Scenario(t)
	s.Must(s.Sandbox.InstallCRDs(t.Context(), crdYAML(sharedGroup, "v1")))
	counts := newTally()
	t.Cleanup(func() { counts.print(t, front.name) })
	for _, st := range stories() {
		if !slices.Contains(front.without, st.name) {
			t.Run(st.name, func(t *testing.T) {
				t.Parallel()
				sweepStory(t, front, st, counts)
			})
		}
	}
}

func sweepStory(t *testing.T, front *frontEnd, st *story, counts *tally) {
	t.Helper()
	r := newRun(t, front, st, fault{})
	clean := r.finish(func(end facts) error { return end.check(st.facts) })
	// Of all runs, only the first to come to the shared CRD writes it.
	writes := slices.DeleteFunc(r.controller.Proxy.Requests(proxy.Writes)[r.givenWrites:], func(q proxy.Request) bool { return q.Name == crdName(sharedGroup) })
	points := pointsOf(r.Namespace, writes)
	r.controller.Kill()
	if t.Failed() {
		return
	}
	counts.found(st.name, len(points))
	for _, p := range points {
		for _, f := range faults() {
			title := fmt.Sprintf("%s/%s", f.name, p)
			// By name and not by turn, so that a seed picks the same points whatever else the clean run wrote.
			sampled := crc32.ChecksumIEEE(fmt.Append(nil, *seed, t.Name(), title))%sampleOneIn == 0
			if !*everything && !sampled && (!f.crash || !front.everyCrash) {
				continue
			}
			t.Run(title, func(t *testing.T) {
				t.Parallel()
				if interrupt(t, front, st, f, p, clean) {
					counts.reached(st.name, f.name)
					return
				}
				counts.missed(st.name + "/" + title)
				if !p.timed && !p.repeated {
					t.Fatalf("none of %d runs sent this write", tries)
				}
				t.Skipf("none of %d runs sent this write, which depends on timing", tries)
			})
		}
	}
}

// interrupt tells a story with a fault at a point, and reports whether the point was reached.
func interrupt(t *testing.T, front *frontEnd, st *story, f fault, p point, clean facts) bool {
	t.Helper()
	for range tries {
		r := newRun(t, front, st, f)
		r.rule = r.controller.Proxy.On(p.match(r.Namespace), f.inject)
		r.finish(func(end facts) error { return end.equal(clean) })
		r.controller.Kill()
		if r.reached() {
			return true
		}
	}
	return false
}

// finish tells the story's when, and returns the end state once check accepts it.
func (r *run) finish(check func(facts) error) (end facts) {
	r.t.Helper()
	defer r.checkInvariants() // also after a wait in vain, which they may explain
	r.story.when(r)
	r.awaitRest()
	r.awaitWatches()
	r.await("the end state", func() (err error) {
		if end, err = r.endState(); err != nil {
			return err
		}
		return check(end)
	})
	return end
}
