package differential

import (
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/windvane-dev/windvane/test/harness"
)

// historiesPerCluster keeps what histories leave behind from slowing the control plane.
const historiesPerCluster = 400

var (
	histories   = flag.Int("histories", 20, "how many histories to play")
	firstSeed   = flag.Uint64("seed", 1, "the seed of the first history; each next one has the next seed")
	only        = flag.String("seeds", "", "seeds to play in place of a range, with commas between them")
	anyRights   = flag.Bool("all-rights", false, "give Windvane all rights, to see what a missing one hides")
	atOnce      = flag.Int("at-once", 16, "how many histories to play side by side; they mostly wait")
	shrinkKinds = flag.Int("shrink", 5, "how many kinds of failure to shrink, the most frequent first")
	shrinkTries = flag.Int("shrink-tries", 80, "about how many histories to try in shrinking one failure")
)

func seeds(t *testing.T) []uint64 {
	t.Helper()
	var all []uint64
	if *only == "" {
		for i := range uint64(*histories) {
			all = append(all, *firstSeed+i)
		}
		return all
	}
	for text := range strings.SplitSeq(*only, ",") {
		seed, err := strconv.ParseUint(text, 10, 64)
		if err != nil {
			t.Fatalf("-seeds: %v", err)
		}
		all = append(all, seed)
	}
	return all
}

func inParallel(count int, do func(int)) {
	var group errgroup.Group
	group.SetLimit(*atOnce)
	for i := range count {
		group.Go(func() error {
			do(i)
			return nil
		})
	}
	_ = group.Wait() // do returns no error
}

func TestHistories(t *testing.T) {
	t.Parallel()
	windvane, sum, start := harness.Binary(t), newTally(), time.Now()
	for batch := range slices.Chunk(seeds(t), historiesPerCluster) {
		err := withCluster(t.Context(), windvane, func(c *cluster) {
			inParallel(len(batch), func(i int) {
				h := generate(batch[i])
				if news := sum.add(batch[i], h, c.try(t.Context(), h)); news != "" {
					t.Logf("%s %s", time.Since(start).Round(time.Second), news)
				}
			})
		})
		if err != nil {
			t.Error(err)
		}
	}
	t.Logf("after %s: %s", time.Since(start).Round(time.Second), sum)
	if sum.failed == 0 {
		return
	}
	t.Fail()
	kinds := sum.kinds()
	for batch := range slices.Chunk(kinds[:min(len(kinds), *shrinkKinds)], max(1, historiesPerCluster/max(1, *shrinkTries))) {
		err := withCluster(t.Context(), windvane, func(c *cluster) {
			for _, kind := range batch {
				small := c.shrink(t.Context(), kind[0], *shrinkTries)
				fmt.Fprintf(t.Output(), "\n#### %s\n# Shrunk from: make differential HISTORIES=1 SEED=%d\n%s", small.signature(), small.seed, small)
			}
		})
		if err != nil {
			t.Error(err)
		}
	}
	if *shrinkKinds > 0 {
		t.Log(sum)
	}
}
