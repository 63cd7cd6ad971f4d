package differential

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
)

const findingsShown = 8

// failure is a history with one of its findings.
type failure struct {
	finding
	seed    uint64
	history history
	verdict verdict
}

// failureOf picks the finding with a signature, or with "" the first.
func failureOf(seed uint64, h history, v verdict, signature string) (failure, bool) {
	for _, f := range v.findings {
		if signature == "" || f.signature() == signature {
			return failure{f, seed, h, v}, true
		}
	}
	return failure{}, false
}

func (f failure) String() string {
	var text strings.Builder
	for _, found := range f.verdict.findings[:min(len(f.verdict.findings), findingsShown)] {
		fmt.Fprintf(&text, "# After %s, %q does not hold: %s\n", stepName(found.step), found.rule, strings.ReplaceAll(found.detail, "\n", "\n#   "))
	}
	fmt.Fprintf(&text, "# Windvane had the rights that Helm used: %s\n%s", f.verdict.rights, f.history.script())
	return text.String()
}

// tally sums up a run.
type tally struct {
	mu                                     sync.Mutex
	histories, failed, judged, helmRefused int
	chosen                                 map[string]int
	// failures holds those of each signature.
	failures map[string][]failure
}

func newTally() *tally { return &tally{chosen: map[string]int{}, failures: map[string][]failure{}} }

// add returns a line of news if the history shows a new kind of failure, or is a round number.
func (t *tally) add(seed uint64, h history, v verdict) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.histories++
	t.judged += v.judged
	if v.helmRefused {
		t.helmRefused++
	}
	for name := range v.chosen {
		t.chosen[name]++
	}
	if f, failed := failureOf(seed, h, v, ""); failed {
		t.failed++
		t.failures[f.signature()] = append(t.failures[f.signature()], f)
		if len(t.failures[f.signature()]) == 1 {
			return fmt.Sprintf("seed %d, %s: %s: %.400s", seed, stepName(f.step), f.rule, f.detail)
		}
	}
	if t.histories%100 == 0 {
		return fmt.Sprintf("%d histories, %d failed", t.histories, t.failed)
	}
	return ""
}

// kinds returns the failures by signature: the most frequent kind first, and in each the shortest history first.
func (t *tally) kinds() [][]failure {
	kinds := slices.Collect(maps.Values(t.failures))
	for _, kind := range kinds {
		slices.SortFunc(kind, func(a, b failure) int {
			return cmp.Or(len(a.history.script())-len(b.history.script()), cmp.Compare(a.seed, b.seed))
		})
	}
	slices.SortFunc(kinds, func(a, b []failure) int { return cmp.Or(len(b)-len(a), cmp.Compare(a[0].seed, b[0].seed)) })
	return kinds
}

func (t *tally) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%d histories, %d failed. %d operations of Windvane's were judged. Helm refused a step of %d histories.\n",
		t.histories, t.failed, t.judged, t.helmRefused)
	for _, name := range slices.Sorted(maps.Keys(t.chosen)) {
		fmt.Fprintf(&text, "%6d met the chosen difference %s\n", t.chosen[name], name)
	}
	for _, kind := range t.kinds() {
		var seeds []uint64
		for _, f := range kind[:min(len(kind), findingsShown)] {
			seeds = append(seeds, f.seed)
		}
		fmt.Fprintf(&text, "%6d FAILED %s; seeds %v\n", len(kind), kind[0].signature(), seeds)
	}
	return text.String()
}
