package engine

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/windvane-dev/windvane/internal/bound"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/engine/plan"
	"github.com/windvane-dev/windvane/internal/kube"
)

const (
	firstBackoff   = 100 * time.Millisecond
	longestBackoff = 10 * time.Second
	longestPoll    = 10 * time.Second
)

// backoff tracks consecutive steps that ended in a wait or a transient error. Those are
// not failures: they use up no retry, and are never written to a record.
type backoff struct {
	since  time.Time
	errors int
	// until and outcome make a step that is woken during a backoff return at once.
	until   time.Time
	outcome *intent.Outcome
}

// paused returns the last outcome again, if the pause after it is not over.
func (b *backoff) paused() (intent.Outcome, bool) {
	left := time.Until(b.until)
	if left <= 0 || b.outcome == nil {
		b.until = time.Time{}
		return intent.Outcome{}, false
	}
	out := *b.outcome
	out.Next = left
	return out, true
}

// verdictForError turns a wait or a transient error into a verdict. One that outlasts the timeout stalls the release.
func (d *Driver) verdictForError(err error) *intent.Verdict {
	if d.backoff.since.IsZero() {
		d.backoff.since = time.Now()
	}
	lasted, timeout := time.Since(d.backoff.since), d.ledger.PresentOperation().Timeout
	var verdict *intent.Verdict
	waiting, waits := errors.AsType[*kube.Wait](err)
	if waits {
		verdict = intent.NewWorking(intent.ReasonProgressing, "Waiting for "+waiting.For+".")
		if waiting.Poll > 0 {
			verdict.Sooner(min(max(waiting.Poll, lasted/10), longestPoll))
		}
	} else {
		d.backoff.errors++
		pause := wait.Jitter(bound.Doubling(firstBackoff, longestBackoff, d.backoff.errors), 0.5)
		d.backoff.until = time.Now().Add(pause)
		verdict = intent.NewWorking(intent.ReasonRetrying, "Retrying after an error: "+err.Error()).Sooner(pause)
	}
	switch {
	case apierrors.IsForbidden(err):
		verdict.Condition, verdict.Reason = intent.Stalled, intent.ReasonAccessDenied
	case kube.IsRefusal(err), lasted >= timeout:
		verdict.Condition, verdict.Reason = intent.Stalled, intent.ReasonBlocked
	default:
		verdict.Sooner(timeout - lasted)
	}
	if verdict.Condition == intent.Stalled && !waits && d.scope.Desired.IsCommand() {
		verdict.Message = err.Error() + "." // a command ends here, so its message must not announce a retry
	}
	if verdict.Condition == intent.Stalled && d.scope.Desired.Deletion != nil {
		d.scope.Desired.SuggestWaysOut(verdict, false)
	}
	return verdict
}

// limitWait stalls a release that has waited behind one obstacle for longer than the timeout. It goes on once the obstacle is gone.
func (d *Driver) limitWait(verdict *intent.Verdict) {
	obstacle := d.scope.Desired.Obstacle
	if obstacle == nil || obstacle.Patient || obstacle.Reason == intent.ReasonProgressing || verdict.Condition != intent.Working || verdict.Reason != obstacle.Reason {
		d.obstacleReason = ""
		return
	}
	if d.obstacleReason != obstacle.Reason {
		d.obstacleReason, d.obstacleSince = obstacle.Reason, time.Now()
	}
	if left := d.ledger.PresentOperation().Timeout - time.Since(d.obstacleSince); left > 0 {
		verdict.Sooner(left)
	} else {
		verdict.Condition = intent.Stalled
	}
}

// rejectedPlan is why the last plan was refused. It is an obstacle until it is time to plan again.
type rejectedPlan struct {
	obstacle *intent.Obstacle
	until    time.Time
	count    int
}

func (r *rejectedPlan) obstacleAt(now time.Time) *intent.Obstacle {
	if !now.Before(r.until) {
		return nil
	}
	obstacle := *r.obstacle
	obstacle.Retry = r.until.Sub(now)
	return &obstacle
}

// noteRejectedPlan remembers a refusal, and lengthens the pause before the next plan.
func (d *Driver) noteRejectedPlan(ctx context.Context, refused *plan.RefusedError) {
	d.rejected.count++
	d.rejected.obstacle = &intent.Obstacle{Reason: refused.Reason, Message: d.masker.Text(ctx, refused.Message), Stalled: true}
	d.rejected.until = time.Now().Add(bound.Doubling(time.Second, refused.LongestPause, d.rejected.count))
	d.forgetPlan()
}

// forgetPlan frees what was read and learnt for a plan that is not carried out. Each render may generate new secrets.
func (d *Driver) forgetPlan() {
	d.ledger.ForgetAll()
	d.masker.Reset()
	d.masker.LearnInputs()
}
