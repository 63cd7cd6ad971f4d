package production

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
	"github.com/windvane-dev/windvane/test/harness"
)

var (
	fuzzRounds = flag.Int("spec-rounds", 0, "fuzz this many rounds of specs, and hold the neighbour's delay to 2 s; by default a sample, untimed")
	fuzzSeed   = flag.Uint64("spec-seed", 1, "seed of the fuzzed specs")
)

const (
	longestDelay = 2 * time.Second
	// memoryCap is for the controller, and for each of its render processes.
	memoryCap = 1024 * mebibyte
)

// specFuzz is one controller that serves a healthy release, and a tenant in another namespace.
type specFuzz struct {
	*scenario
	tenant     *scenario
	controller *harness.Controller
	random     *rand.Rand
	// usual is how long an upgrade takes with no tenant, and delays by how much each later one took longer.
	usual  time.Duration
	delays []time.Duration
}

func TestNoSpecHoldsUpANeighbour(t *testing.T) {
	t.Parallel()
	s := &scenario{suite.Scenario(t), t}
	s.Patience *= 3
	s.publishApp("app", chartrepo.Files{"templates/spin.yaml": "{{ range (int (.Values.spin | default 0)) }}{{ end }}"})
	f := &specFuzz{scenario: s, tenant: s.neighbour(), random: rand.New(rand.NewPCG(*fuzzSeed, 0))}
	f.start()
	f.usual = min(f.upgrade(), f.upgrade(), f.upgrade())
	for round := range max(*fuzzRounds, 1) {
		f.round(round)
	}
	slices.Sort(f.delays)
	worst := f.delays[len(f.delays)-1]
	t.Logf("%d upgrades, usually of %s, were delayed by %s at the median and %s at most", len(f.delays), f.usual, f.delays[len(f.delays)/2], worst)
	if *fuzzRounds > 0 && worst > longestDelay {
		t.Errorf("want at most %s", longestDelay)
	}
}

func (f *specFuzz) start() {
	f.controller = f.StartControllerWith(harness.ControllerOptions{AlsoWatch: []string{f.tenant.Namespace}})
	if !f.detectsRaces() {
		f.Must(unix.Prlimit(f.controller.PID(), unix.RLIMIT_DATA, &unix.Rlimit{Cur: memoryCap, Max: unix.RLIM_INFINITY}, nil))
	}
	f.upgrade()
}

func (f *specFuzz) upgrade() time.Duration {
	began := time.Now()
	f.app("healthy", fmt.Sprintf("values: {message: at-%d}", began.UnixNano()))
	f.AwaitReady("healthy")
	return time.Since(began)
}

func (f *specFuzz) measure(during string) {
	delay := max(f.upgrade()-f.usual, 0)
	f.delays = append(f.delays, delay)
	if *fuzzRounds > 0 && delay > longestDelay/2 {
		f.t.Logf("delayed by %s during %s", delay, during)
	}
}

// round creates more Releases than there are workers, restarts the controller over them, and deletes them.
func (f *specFuzz) round(round int) {
	mute := newMuteCluster(f.t)
	f.tenant.secret("mute", "value", mute.kubeconfig)
	var names []string
	for i, makers := range f.mix() {
		name := fmt.Sprintf("r%d-%d-%s", round, i, makers[0].name)
		maker := &specMaker{Rand: f.random, tenant: f.tenant, name: name, full: *fuzzRounds > 0, spec: fields{}}
		for _, kind := range makers {
			kind.make(maker)
		}
		spec, err := json.Marshal(maker.spec)
		f.Must(err)
		if err := f.tenant.postApp(name, string(spec[1:len(spec)-1])); err == nil {
			names = append(names, name)
		} else if len(makers) == 1 || !strings.Contains(err.Error(), "large") {
			f.t.Fatalf("%s was not admitted: %.500s", name, err.Error())
		}
		if *fuzzRounds > 0 || i%4 == 0 {
			f.measure("the creation of " + name)
		}
	}
	f.wantMemoryBelow(f.controller, memoryCap/mebibyte/2)
	f.controller.Kill()
	f.start()
	for range 3 {
		f.measure("a review of round " + fmt.Sprint(round))
	}
	mute.end()
	f.remove(names)
	f.wantMemoryBelow(f.controller, memoryCap/mebibyte/2)
}

// mix gives the sample each kind once. A long run also has a crowd of one kind, and specs of several.
func (f *specFuzz) mix() (specs [][]specKind) {
	pick := func() specKind { return specKinds[f.random.IntN(len(specKinds))] }
	for _, kind := range specKinds {
		specs = append(specs, []specKind{kind})
	}
	if *fuzzRounds > 0 {
		specs = append(specs, slices.Repeat([][]specKind{{pick()}}, 20)...)
		for range 10 {
			specs = append(specs, []specKind{pick(), pick(), pick()})
		}
	}
	f.random.Shuffle(len(specs), func(i, j int) { specs[i], specs[j] = specs[j], specs[i] })
	return specs
}

func (f *specFuzz) remove(names []string) {
	for _, name := range names {
		f.Eventually(name+" to be served", func() error {
			release := anyRelease()
			f.tenant.Get(name, release)
			conditions, _, err := unstructured.NestedSlice(release.Object, "status", "conditions")
			f.Must(err)
			return harness.Equal(len(conditions) > 0, true)
		})
		f.tenant.Delete(name, anyRelease())
	}
	f.measure("the deletions")
	for _, name := range names {
		f.tenant.AwaitGone(name, anyRelease())
	}
}
