package hook

import (
	helmrelease "helm.sh/helm/v4/pkg/release/v1"

	"github.com/windvane-dev/windvane/internal/record"
)

// LastRuns returns what Helm would record of each hook that has run. hooksOf gives the hooks that an event's steps were made from.
func LastRuns(runs []record.HookRun, hooksOf func(helmrelease.HookEvent) []*helmrelease.Hook) map[*helmrelease.Hook]helmrelease.HookExecution {
	last := map[*helmrelease.Hook]helmrelease.HookExecution{}
	stepsOf := map[helmrelease.HookEvent][]Step{}
	for _, run := range runs {
		steps, ordered := stepsOf[run.Event]
		if !ordered {
			steps, _ = order(hooksOf(run.Event), run.Event) // hooks that cannot be parsed have not run
			stepsOf[run.Event] = steps
		}
		// An uninstall may run the hooks of another revision.
		if run.CarriedOver() || run.Step < 0 || run.Step >= len(steps) || !steps[run.Step].matches(run) {
			continue
		}
		execution, ok := executionOf(run)
		if !ok {
			continue
		}
		hook := steps[run.Step].Hook
		if earlier, has := last[hook]; has && run.Step > 0 && steps[run.Step-1].Hook == hook { // a List is one hook
			execution.StartedAt = earlier.StartedAt
		}
		last[hook] = execution
	}
	return last
}

// matches reports whether a run's object can be the step's.
func (s Step) matches(run record.HookRun) bool {
	ref := s.Object.Ref
	return ref.Kind == run.Ref.Kind && (ref.Name == "" || ref.Name == run.Ref.Name)
}

// executionOf returns false for a run that had its outcome before it was withdrawn: the record has that already.
func executionOf(run record.HookRun) (_ helmrelease.HookExecution, ok bool) {
	execution := helmrelease.HookExecution{StartedAt: run.Since, CompletedAt: run.Ended, Phase: helmrelease.HookPhaseUnknown}
	switch run.State {
	case record.HookStarted:
		execution.Phase = helmrelease.HookPhaseRunning
	case record.HookSucceeded:
		execution.Phase = helmrelease.HookPhaseSucceeded
	case record.HookFailed:
		execution.Phase = helmrelease.HookPhaseFailed
	case record.HookWithdrawn:
		if run.UID != "" {
			return execution, run.Ended.IsZero()
		}
		execution.Phase = helmrelease.HookPhaseFailed // if it has ended, its creation was refused
		return execution, !run.Ended.IsZero()
	case record.HookUnknown:
	}
	return execution, true
}
