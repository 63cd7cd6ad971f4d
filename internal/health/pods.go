package health

import (
	"cmp"
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/windvane-dev/windvane/internal/kube"
)

// PodlessAfter is how long a Job may go without a Pod before it counts as unable to make one.
const PodlessAfter = 10 * time.Second

func currentPods(ctx context.Context, view *kube.View, ref kube.Ref, job *kube.Live) ([]*kube.Live, error) {
	resource, err := view.Resource(ctx, kube.Pod)
	if err != nil || job.Readiness.Pods == "" {
		return nil, err
	}
	return view.List(ctx, resource, kube.Query{Namespace: ref.Namespace, Labels: job.Readiness.Pods})
}

// HasSucceeded reports whether a Job or Pod has ended well. The Job controller takes a second to say so of a Job, and its one Pod proves it sooner.
func HasSucceeded(ctx context.Context, view *kube.View, live *kube.Live) bool {
	readiness := live.Readiness
	if readiness.Run.Ended() || !readiness.OnePodSuffices || readiness.Pods == "" || live.Held || live.Deleting {
		return readiness.Run == kube.Succeeded
	}
	return slices.ContainsFunc(view.PodsSoFar(ctx, live.Namespace, readiness.Pods), func(pod *kube.Live) bool {
		// How a Pod exits when it is told to stop says nothing of its work.
		return pod.Readiness.Run == kube.Succeeded && !pod.Deleting && !pod.Readiness.Pod.Disrupted && slices.Contains(pod.Owners, live.UID)
	})
}

// ExitReason says why a Job or Pod failed.
func ExitReason(ctx context.Context, view *kube.View, ref kube.Ref, live *kube.Live) string {
	pods, err := currentPods(ctx, view, ref, live)
	pods = slices.DeleteFunc(pods, func(pod *kube.Live) bool { return pod.Readiness.Run != kube.Failed })
	if pod := firstUnready(pods); err == nil && pod != nil {
		return cmp.Or(pod.Readiness.Message, live.Readiness.Message)
	}
	if ref.Is(kube.Job) {
		// Its deadline may have passed without a Pod. The Job's status tells only of the deadline.
		if events, _ := readEvents(ctx, view, live); events.creation.Reason == failedCreate {
			return live.Readiness.Message + "; " + events.describeRefusal()
		}
	}
	return cmp.Or(live.Readiness.Message, "no reason was given")
}

// IsRunning reports whether a Job or Pod may be at work. One that is held back,
// or that cannot start for want of an image or a node, is not. In doubt, it is.
func IsRunning(ctx context.Context, view *kube.View, ref kube.Ref, live *kube.Live) (bool, error) {
	if live.Readiness.Run.Ended() && !live.Deleting {
		return false, nil
	}
	if ref.Is(kube.Job) && !live.Held {
		// The watch wakes the caller when a Pod gets stuck, and spares a read while one runs.
		if pods, err := view.Pods(ctx, ref.Namespace, live.Readiness.Pods); err != nil || slices.ContainsFunc(pods, mayRun) {
			return true, ignoreForbidden(err)
		}
	} else if !live.Held && mayRun(live) {
		return true, nil
	}
	now, err := view.Look(ctx, ref)
	switch {
	case err != nil || now == nil || now.UID != live.UID || now.Readiness.Run.Ended():
		return true, err // the caller's news is old; the watch will bring the outcome
	case now.Held:
		return false, nil
	case ref.Is(kube.Pod):
		return mayRun(now), nil
	}
	pods, err := currentPods(ctx, view, ref, now)
	if len(pods) == 0 && err == nil {
		return now.Readiness.Run != kube.Unstarted || time.Since(now.Written) < PodlessAfter, nil
	}
	return err != nil || slices.ContainsFunc(pods, mayRun), ignoreForbidden(err)
}

func mayRun(pod *kube.Live) bool { return pod.Readiness.Run != kube.Unstarted || !pod.Readiness.Stuck }

func ignoreForbidden(err error) error {
	if apierrors.IsForbidden(err) {
		return nil
	}
	return err
}
