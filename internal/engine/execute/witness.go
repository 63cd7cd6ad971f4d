package execute

import (
	"context"
	"slices"
	"time"

	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/health"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
	"github.com/windvane-dev/windvane/internal/redact"
)

func (e *Executor) workload(ctx context.Context, ref kube.Ref, live *kube.Live) intent.Workload {
	w := intent.Workload{Ref: ref, Secrets: func() (*redact.Set, error) {
		err := e.Masker.RecallHistory(ctx)
		return e.Masker.Set().Clone(), err
	}}
	if live != nil {
		w.UID, w.Pods = live.UID, live.Readiness.Pods
	}
	return w
}

func (e *Executor) showHook(ctx context.Context, run record.HookRun, live *kube.Live) {
	witness := e.Desired.Witness
	if witness == nil || run.UID == "" {
		return
	}
	w := e.workload(ctx, run.Ref, live)
	w.UID, w.Output = run.UID, run.Output
	switch run.State {
	case record.HookStarted:
		witness.Running(w)
	case record.HookWithdrawn:
		if !live.Readiness.Run.Ended() { // otherwise it is an earlier attempt, and no news
			witness.Ended(ctx, w, !live.Held)
		}
	default:
		witness.Ended(ctx, w, run.State != record.HookSucceeded)
	}
}

func (e *Executor) showUnready(ctx context.Context, report health.Report) {
	if e.Desired.Witness == nil {
		return
	}
	var workloads []intent.Workload
	for _, object := range report.Unready {
		if object.Live != nil && (object.Live.Readiness.Pods != "" || object.Ref.Is(kube.Pod)) {
			workloads = append(workloads, e.workload(ctx, object.Ref, object.Live))
		}
	}
	e.Desired.Witness.Unready(workloads)
}

// LogsGone returns the Jobs and Pods that have failed a revision, and whose logs are gone.
func (e *Executor) LogsGone(ctx context.Context, revision *record.Revision) map[kube.Ref]bool {
	if !revision.Unfinished() {
		return nil
	}
	gone := map[kube.Ref]bool{}
	for _, ref := range revision.Journal.FailedJobs() {
		gone[ref] = e.lacksLogs(ctx, ref)
	}
	return gone
}

// tooShortToRead is a TTL that removes a Job before anyone has followed a suggestion.
const tooShortToRead = 10 * time.Second

// lacksLogs reports whether kubectl logs is known to find no Pod of a Job, or no such Pod.
func (e *Executor) lacksLogs(ctx context.Context, ref kube.Ref) bool {
	live, err := e.View.Object(ctx, ref)
	switch {
	case err != nil:
		return false
	case live == nil || live.Deleting:
		return true
	case live.TTL != nil && live.Readiness.Run.Ended() && time.Duration(*live.TTL)*time.Second < tooShortToRead:
		return true
	case live.Readiness.Pods == "":
		return false
	}
	pods, err := e.View.Pods(ctx, ref.Namespace, live.Readiness.Pods)
	return err == nil && !slices.ContainsFunc(pods, func(pod *kube.Live) bool { return !pod.Deleting })
}
