package sweep

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"text/tabwriter"
)

const allStories = "total"

// tally counts one front end's points.
type tally struct {
	mu sync.Mutex
	// writes is by story, and runs by story and fault.
	writes    map[string]int
	runs      map[[2]string]int
	unreached []string
}

func newTally() *tally { return &tally{writes: map[string]int{}, runs: map[[2]string]int{}} }

func (c *tally) found(story string, writes int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.writes[story] += writes
	c.writes[allStories] += writes
}

func (c *tally) reached(story, fault string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.runs[[2]string{story, fault}]++
	c.runs[[2]string{allStories, fault}]++
}

func (c *tally) missed(title string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unreached = append(c.unreached, title)
}

// print writes to the standard output, since a test's log is shown only if it fails.
func (c *tally) print(t *testing.T, frontEnd string) {
	t.Helper()
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "%s\twrites", frontEnd)
	for _, f := range faults() {
		fmt.Fprintf(table, "\t%s", f.name)
	}
	for _, st := range append(stories(), &story{name: allStories}) {
		if c.writes[st.name] > 0 {
			fmt.Fprintf(table, "\n%s\t%d", st.name, c.writes[st.name])
			for _, f := range faults() {
				fmt.Fprintf(table, "\t%d", c.runs[[2]string{st.name, f.name}])
			}
		}
	}
	if err := table.Flush(); err != nil {
		t.Error(err)
	}
	slices.Sort(c.unreached)
	fmt.Printf("%s\nnever reached: %d\n%s\n", &text, len(c.unreached), strings.Join(c.unreached, "\n"))
}
