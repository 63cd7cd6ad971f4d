package cli

import (
	"errors"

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
