package rules

import (
	"cmp"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// mostLapses is how often the workloads may stop being ready during a soak, as when a Pod is evicted.
const mostLapses = 2

// SoakLook is one look at a revision that has to stay ready before its commit.
type SoakLook struct {
	Ready bool
	// WasReady says that the rollout has been waited for, and so has been ready before.
	WasReady bool
	// Scaled says that a workload has been changed since all were last ready, as by an autoscaler. That is no lapse.
	Scaled bool
	Pods   []*kube.Live
}

// NoteSoak brings a soak up to date with a look. It says whether that has changed it, and why the revision has failed, if it has.
func NoteSoak(soak *record.Soak, look SoakLook, now time.Time) (changed bool, failure string) {
	if !soak.Begun && !look.Ready && !look.WasReady {
		return false, "" // Pods may well crash until a post-hook has run
	}
	if !soak.Begun {
		soak.Begun, soak.Exits, changed = true, map[types.UID]int{}, true
		for _, pod := range look.Pods {
			if exits := pod.Readiness.Pod.Exits; exits > 0 {
				soak.Exits[pod.UID] = exits
			}
		}
	}
	for _, pod := range look.Pods {
		if state := pod.Readiness.Pod; state.Exits > soak.Exits[pod.UID] {
			return changed, fmt.Sprintf("%s: %s.", kube.NewRef(kube.Pod, pod.Namespace, pod.Name), cmp.Or(state.LastExit, "a container was restarted"))
		}
	}
	switch running := !soak.ReadySince.IsZero(); {
	case look.Ready && !running:
		soak.ReadySince, changed = now.UTC(), true
	case !look.Ready && running && !look.Scaled:
		soak.ReadySince, soak.Lapses, changed = time.Time{}, soak.Lapses+1, true
	}
	if soak.Lapses > mostLapses {
		failure = fmt.Sprintf("it has stopped being ready %d times.", soak.Lapses)
	}
	return changed, failure
}
