package engine

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/health"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// assess reads the health of a revision's objects from the watches.
func (s *step) assess(ctx context.Context, revision *record.Revision) (health.Report, error) {
	options := health.Options{Rules: s.desired.HealthRules, WaitForJobs: s.desired.OperationFor(revision.Journal.Action).WaitForJobs}
	for _, entry := range revision.Journal.Inventory {
		if entry.LongRunning {
			options.LongRunning = append(options.LongRunning, entry.Ref)
		}
	}
	report, err := s.checker.Assess(ctx, s.view, s.desired.Release, record.Refs(revision.Journal.Inventory), options)
	s.showUnready(ctx, report)
	s.out.ReadyObjects, s.out.TotalObjects = report.Total-len(report.Unready), report.Total
	return report, err
}

// describeUnready names the object behind a slow rollout and, with explain, its Pod and the reason.
func (s *step) describeUnready(ctx context.Context, report health.Report, explain bool) health.Explanation {
	const looks = 3 // each starts a watch
	culprit, cause := report.Unready[0], health.Explanation{}
	for _, unready := range report.Unready[:min(len(report.Unready), looks)] {
		if !explain {
			break
		}
		if cause = s.checker.Explain(ctx, s.view, unready.Ref, unready.Live); cause.Text != "" {
			culprit = unready
			break
		}
	}
	cause.Text = fmt.Sprintf("%s is not ready: %s", culprit.Ref, cmp.Or(cause.Text, culprit.Message))
	if others := len(report.Unready) - 1; others > 0 {
		cause.Text += fmt.Sprintf(" (nor are %d more)", others)
	}
	cause.Text += "."
	return cause
}

// suggestReplacing adds the command that deletes an outdated Pod, if there is one in the way.
func (d *Desired) suggestReplacing(verdict *Verdict, pod kube.Ref) *Verdict {
	if pod.Name == "" {
		return verdict
	}
	return verdict.suggest("to replace it", d.kubectl("delete", pod))
}

// advance notes progress in rollout, and returns how long there has been none.
func advance(rollout *record.Rollout, report health.Report) time.Duration {
	now := report.Progress
	least := cmp.Or(rollout.Left, now.Left)
	if now.Done > rollout.Progress || now.Left < least || rollout.Since.IsZero() {
		rollout.Since = time.Now().UTC()
	}
	rollout.Progress, rollout.Left = max(rollout.Progress, now.Done), min(least, now.Left)
	return time.Since(rollout.Since)
}

// awaitRollout looks at readiness first, and at the clock only then: a rollout
// that ended while nobody watched has missed no deadline.
func (s *step) awaitRollout(ctx context.Context, revision *record.Revision) (*Verdict, error) {
	journal := revision.Journal
	operation := s.desired.OperationFor(journal.Action)
	if !operation.Wait {
		s.nextPhase(revision)
		return nil, nil
	}
	next, report, err := s.watchOver(ctx, revision)
	if err != nil {
		return nil, err
	} else if len(report.Unready) == 0 {
		s.nextPhase(revision)
		return nil, nil
	}
	idle := advance(&journal.Rollout, report)
	waited := max(idle, time.Since(cmp.Or(s.head.phaseSince, s.head.since)))
	switch worst := report.Unready[0]; {
	case worst.Failed && worst.Ref.RunsOnce():
		journal.Phase = record.Apply // a retry makes it again
		return nil, s.fail(ctx, revision, record.Failure{
			Reason: ReasonJobFailed, Message: fmt.Sprintf("%s failed: %s.", worst.Ref, health.ExitReason(ctx, s.view, worst.Ref, worst.Live)),
			Job: worst.Ref, Repeatable: apply.NewApplied(journal.Inventory)[worst.Ref.ID()].LongRunning,
		})
	case worst.Failed || idle >= operation.Timeout:
		cause := s.describeUnready(ctx, report, true)
		if !worst.Failed {
			cause.Text = fmt.Sprintf("the rollout made no progress for %s: %s", operation.Timeout, cause.Text)
		}
		return nil, s.fail(ctx, revision, record.Failure{Reason: ReasonRolloutFailed, Message: cause.Text, InTheWay: cause.Blocker})
	}
	cause := s.describeUnready(ctx, report, waited >= explainAfter)
	verdict := s.desired.suggestReplacing(working(ReasonProgressing, fmt.Sprintf("Revision %d is rolling out: %s", revision.Number, cause.Text)), cause.Blocker)
	if verdict.Next = next; waited < explainAfter {
		verdict.sooner(explainAfter - waited)
	}
	return verdict.sooner(operation.Timeout - idle), nil
}

// watchFailedRollout carries on at once if a rollout that timed out comes good.
func (s *step) watchFailedRollout(ctx context.Context, revision *record.Revision, sequel *Verdict) (*Verdict, error) {
	next, report, err := s.watchOver(ctx, revision)
	switch {
	case err != nil:
		return nil, s.noteUnusable(err)
	case len(report.Unready) == 0:
		return nil, s.reopen(ctx, revision)
	}
	cause := s.describeUnready(ctx, report, true)
	verdict := stalled(ReasonRolloutFailed, fmt.Sprintf("The rollout of revision %d is not progressing: %s %s", revision.Number, cause.Text, sequel.Message))
	s.desired.suggestReplacing(verdict, cause.Blocker)
	if revision.Journal.PostJobs {
		verdict.suggest("if the Pods wait for a post-install or post-upgrade Job", s.desired.Remedies.SkipWait)
	}
	if verdict.Next = sequel.Next; next > 0 {
		verdict.sooner(next)
	}
	return verdict, nil
}

// watchOver repairs drift, assesses health and frees blocked StatefulSets. next, if set, is when a repair that is held back is due.
func (s *step) watchOver(ctx context.Context, revision *record.Revision) (next time.Duration, report health.Report, err error) {
	if err = s.restock(ctx, revision); err == nil {
		err = s.markLongRunningPods(ctx, revision)
	}
	if err == nil {
		next, err = s.answerDrift(ctx, revision)
	}
	if err == nil {
		report, err = s.assess(ctx, revision)
	}
	if err == nil && !s.desired.Suspend {
		err = s.unblockStatefulSets(ctx, report)
	}
	return next, report, err
}

func (s *step) unblockStatefulSets(ctx context.Context, report health.Report) error {
	deleted, err := s.checker.Unblock(ctx, s.view, report)
	for _, pod := range deleted {
		s.tell(ReasonPodReplaced, fmt.Sprintf("Deleted the outdated %s, which had no container running and blocked its StatefulSet.", pod))
	}
	return err
}

// maintain keeps a deployed revision as it should be, and says how it is.
// instead, if set, stands in for Ready.
func (s *step) maintain(ctx context.Context, revision *record.Revision, instead *Verdict) (*Verdict, error) {
	journal := revision.Journal
	verdict := &Verdict{State: Ready, Reason: ReasonDeployed, Message: fmt.Sprintf("Revision %d of %s %s is deployed.", revision.Number, journal.Chart.Name, journal.Chart.Version)}
	var next time.Duration
	var report health.Report
	var err error
	if !s.desired.IgnoreHealth || s.desired.Drift != IgnoreDrift {
		next, report, err = s.watchOver(ctx, revision)
	}
	switch {
	case err != nil:
		return nil, s.noteUnusable(err)
	case instead != nil:
		verdict = instead
	case len(report.Unready) == 0 || s.desired.IgnoreHealth:
		s.head.unhealthy = record.Rollout{}
	default:
		verdict = s.unhealthyVerdict(ctx, revision, report)
	}
	if s.desired.Suspend {
		verdict.Message += " The release is suspended."
		return verdict, nil
	}
	if next > 0 {
		verdict.sooner(next)
	}
	if s.followsAPIs() {
		verdict.sooner(apisEvery)
	}
	if every := s.desired.RecheckLookups; every > 0 && len(s.head.lookups.answers) > 0 && instead == nil {
		verdict.sooner(max(time.Until(s.head.lookups.checked.Add(every)), time.Second))
	}
	return verdict, nil
}

func (s *step) unhealthyVerdict(ctx context.Context, revision *record.Revision, report health.Report) *Verdict {
	idle, timeout := advance(&s.head.unhealthy, report), s.desired.OperationFor(revision.Journal.Action).Timeout
	cause := s.describeUnready(ctx, report, idle >= explainAfter/2)
	verdict := s.desired.suggestReplacing(working(ReasonUnhealthy, fmt.Sprintf("Revision %d is deployed, but %s", revision.Number, cause.Text)), cause.Blocker)
	switch {
	case idle >= timeout || report.Unready[0].Failed:
		verdict.State = Stalled
		return verdict
	case idle < explainAfter/2:
		verdict.sooner(explainAfter/2 - idle)
	}
	return verdict.sooner(timeout - idle)
}
