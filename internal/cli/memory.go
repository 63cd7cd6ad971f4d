package cli

import (
	"errors"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/go-logr/logr"
)

// heapShare leaves the rest of the container's memory to the process that renders charts.
const heapShare = 0.6

// followMemoryLimit sets Go's soft memory limit from the container's, unless GOMEMLIMIT does.
func followMemoryLimit(log logr.Logger) {
	_, err := memlimit.SetGoMemLimitWithOpts(memlimit.WithRatio(heapShare))
	if err != nil && !errors.Is(err, memlimit.ErrCgroupsNotSupported) {
		log.V(1).Info("Found no memory limit to follow", "error", err.Error())
	}
}

// PaceCollector lets garbage grow to only a third of a large live heap, unless GOGC says otherwise. A small heap keeps
// Go's own rule, as much again as is live: there, sooner collections would cost time and save little.
func PaceCollector() {
	const leastGarbage, leastPercent, mostPercent = 8 << 20, 33, 100
	if os.Getenv("GOGC") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(int(min(max(100*leastGarbage/(live[0].Value.Uint64()+1), leastPercent), mostPercent)))
	runtime.AddCleanup(new(*byte), func(struct{}) { PaceCollector() }, struct{}{}) // again after the next collection
}
