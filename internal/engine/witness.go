package engine

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/windvane-dev/windvane/internal/health"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
	"github.com/windvane-dev/windvane/internal/redact"
)

// Witness reads Pods' logs while they exist. The engine removes nothing while it is in Ended
// or Failed, so those must return within seconds. It may be told of the same thing many times.
type Witness interface {
	// Running is told of a hook's Job or Pod, if possible before that starts.
	Running(Workload)
	// Ended is told of such a hook's outcome.
	Ended(ctx context.Context, hook Workload, failed bool)
	// Unready is told of all the release's workloads that are not ready now.
	Unready([]Workload)
	// Failed is told that the operation has failed, before a TTL is restored or a rollback begins.
	Failed(context.Context)
}

// Workload is a Pod, or an object that has Pods.
type Workload struct {
	Ref kube.Ref
	UID types.UID
	// Pods is the label selector of its Pods. It is empty for a Pod, and for a Job that is gone.
	Pods string
	// Output is what the chart asks for a hook's logs.
	Output record.HookOutput
	// Secrets returns what to mask. It may make requests, and is only for the call that the Workload came with.
	Secrets func() (*redact.Set, error)
}

func (s *step) workload(ctx context.Context, ref kube.Ref, live *kube.Live) Workload {
	w := Workload{Ref: ref, Secrets: func() (*redact.Set, error) {
		err := s.recallHistory(ctx)
		return s.masks().Clone(), err
	}}
	if live != nil {
		w.UID, w.Pods = live.UID, live.Readiness.Pods
	}
	return w
}

func (s *step) showHook(ctx context.Context, run record.HookRun, live *kube.Live) {
	witness := s.desired.Witness
	if witness == nil || run.UID == "" {
		return
	}
	w := s.workload(ctx, run.Ref, live)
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

func (s *step) showUnready(ctx context.Context, report health.Report) {
	if s.desired.Witness == nil {
		return
	}
	var workloads []Workload
	for _, object := range report.Unready {
		if object.Live != nil && (object.Live.Readiness.Pods != "" || object.Ref.Is(kube.Pod)) {
			workloads = append(workloads, s.workload(ctx, object.Ref, object.Live))
		}
	}
	s.desired.Witness.Unready(workloads)
}

// observeLogs returns the Jobs and Pods that have failed a revision, and whose logs are gone.
func (s *step) observeLogs(ctx context.Context, revision *record.Revision) map[kube.Ref]bool {
	if !revision.Unfinished() {
		return nil
	}
	logless := map[kube.Ref]bool{}
	for _, ref := range revision.Journal.FailedJobs() {
		logless[ref] = s.lacksLogs(ctx, ref)
	}
	return logless
}

// tooShortToRead is a TTL that removes a Job before anyone has followed a suggestion.
const tooShortToRead = 10 * time.Second

// lacksLogs reports whether kubectl logs is known to find no Pod of a Job, or no such Pod.
func (s *step) lacksLogs(ctx context.Context, ref kube.Ref) bool {
	live, err := s.view.Object(ctx, ref)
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
	pods, err := s.view.Pods(ctx, ref.Namespace, live.Readiness.Pods)
	return err == nil && !slices.ContainsFunc(pods, func(pod *kube.Live) bool { return !pod.Deleting })
}
