// Package health judges whether a release's objects are ready, and says why not.
package health

import (
	"cmp"
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/windvane-dev/windvane/internal/kube"
)

// Options say what counts as ready.
type Options struct {
	// Rules replace kstatus for their kinds.
	Rules []Rule
	// WaitForJobs makes a Job ready when it has succeeded, not when it has started.
	WaitForJobs bool
	// LongRunning are the Pods that are meant to keep running, and so are missed when they are gone.
	LongRunning []kube.Ref
}

// Report is the state of a release's objects at one moment.
type Report struct {
	Total int
	// Unready lists the objects that are not ready, those with a fault first.
	Unready []Unready
	// Progress sums up the workloads', and counts each object as done or left.
	Progress kube.Progress
}

// Unready is an object that is not ready.
type Unready struct {
	Ref kube.Ref
	// Live is nil if the object is missing.
	Live    *kube.Live
	Message string
	// Failed says that it will not become ready by waiting.
	Failed bool
}

// Checker assesses one release. It remembers what takes a request to learn.
type Checker struct {
	// verdicts are those of rules, which need the whole object.
	verdicts map[kube.ID]verdict
	// reports are what Events say, by the object that they are about.
	reports map[types.UID]*eventReport
	// replicaSets holds the newest of each Deployment.
	replicaSets map[types.UID]newestReplicaSet
	// lazyClaims says of pending claims whether their class binds them only for a first consumer.
	lazyClaims map[types.UID]bool
	updates    map[types.UID]*watchedUpdate
	// nextLook is the wait until something that no watch covers should be read again.
	nextLook time.Duration
}

// NextLook returns how soon the answers since its last call should be asked for again, or 0 if a watch will tell.
func (c *Checker) NextLook() time.Duration {
	wait := c.nextLook
	c.nextLook = 0
	return wait
}

func (c *Checker) lookAgainIn(wait time.Duration) {
	wait = max(wait, time.Millisecond)
	c.nextLook = min(cmp.Or(c.nextLook, wait), wait)
}

// Assess reads the objects from the watches. A Job or Pod that is gone has
// done its work, and an object that another release has taken is that one's affair.
func (c *Checker) Assess(ctx context.Context, view *kube.View, release kube.Release, refs []kube.Ref, opts Options) (Report, error) {
	report := Report{Total: len(refs)}
	view.Follow(ctx, refs)
	for _, ref := range refs {
		read, mayBeGone := view.Confirmed, ref.RunsOnce() && !slices.Contains(opts.LongRunning, ref)
		if mayBeGone {
			read = view.Object
		}
		live, err := read(ctx, ref)
		if err != nil {
			return Report{}, err
		}
		var unready *Unready
		switch {
		case live == nil && !mayBeGone:
			unready = &Unready{Message: "it does not exist"}
		case live != nil && (live.Release == release || live.Release.Name == ""):
			report.Progress.Done += live.Readiness.Progress.Done
			report.Progress.Left += live.Readiness.Progress.Left
			if unready, err = c.judge(ctx, view, ref, live, opts); err != nil {
				return Report{}, err
			}
		}
		if unready == nil {
			report.Progress.Done++
			continue
		}
		report.Progress.Left++
		unready.Ref, unready.Live = ref, live
		report.Unready = append(report.Unready, *unready)
	}
	if len(report.Unready) == 0 {
		c.reports, c.replicaSets, c.updates = nil, nil, nil
	}
	slices.SortStableFunc(report.Unready, func(a, b Unready) int { return cmp.Compare(b.gravity(), a.gravity()) })
	return report, nil
}

func (u Unready) gravity() int {
	switch {
	case u.Failed:
		return 2
	case u.Live == nil || u.Live.Readiness.Stuck:
		return 1
	}
	return 0
}

// judge returns nil if the object is ready.
func (c *Checker) judge(ctx context.Context, view *kube.View, ref kube.Ref, live *kube.Live, opts Options) (*Unready, error) {
	if i := slices.IndexFunc(opts.Rules, func(rule Rule) bool { return rule.appliesTo(ref) }); i >= 0 && !live.Deleting {
		return c.judgeByRule(ctx, view, ref, live, opts.Rules[i])
	}
	readiness := live.Readiness
	if readiness.UnusedClass == "" {
		delete(c.lazyClaims, live.UID)
	}
	switch {
	case readiness.UnusedClass != "" && c.awaitsConsumer(ctx, view, live):
		// A workload of the release that mounts it is itself not ready until it is bound.
	case !readiness.Ready:
		return &Unready{Message: readiness.Message, Failed: readiness.Run == kube.Failed}, nil
	case opts.WaitForJobs && ref.Is(kube.Job) && readiness.Run != kube.Succeeded:
		return &Unready{Message: "it has not finished"}, nil
	}
	return nil, nil
}
