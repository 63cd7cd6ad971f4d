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

// backoff is a run of steps that ended in a wait or a passing error. It is no
// failure: it spends no retry, and is never written to a record.
type backoff struct {
	since  time.Time
	errors int
	// until and outcome make a step that is woken during a backoff return at once.
	until   time.Time
	outcome intent.Outcome
}

func (t *backoff) holding() (intent.Outcome, bool) {
	left := time.Until(t.until)
	if left <= 0 {
		t.until = time.Time{}
		return intent.Outcome{}, false
	}
	out := t.outcome
	out.Next = left
	return out, true
}

// explain turns an error that is no failure into a verdict. One that outlasts the timeout needs a person's eye.
func (d *Driver) explain(err error) *intent.Verdict {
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
		d.scope.Desired.WithWaysOut(verdict, false)
	}
	return verdict
}

// limitWait stalls a release that has waited behind one obstacle for longer than the timeout. It still goes on when that has passed.
func (d *Driver) limitWait(verdict *intent.Verdict) {
	obstacle := d.scope.Desired.Obstacle
	if obstacle == nil || obstacle.Patient || obstacle.Reason == intent.ReasonProgressing || verdict.Condition != intent.Working || verdict.Reason != obstacle.Reason {
		d.obstructed = ""
		return
	}
	if d.obstructed != obstacle.Reason {
		d.obstructed, d.obstructedSince = obstacle.Reason, time.Now()
	}
	if left := d.ledger.PresentOperation().Timeout - time.Since(d.obstructedSince); left > 0 {
		verdict.Sooner(left)
	} else {
		verdict.Condition = intent.Stalled
	}
}

// refusal is why the last plan came to nothing. It stands as an obstacle until it is time to plan again.
type refusal struct {
	obstacle *intent.Obstacle
	until    time.Time
	count    int
}

func (r *refusal) current(now time.Time) *intent.Obstacle {
	if !now.Before(r.until) {
		return nil
	}
	obstacle := *r.obstacle
	obstacle.Retry = r.until.Sub(now)
	return &obstacle
}

// noteRefusal makes a refused plan an obstacle, until it is time to plan again.
func (d *Driver) noteRefusal(ctx context.Context, refused *plan.RefusedError) {
	d.refusal.count++
	d.refusal.obstacle = &intent.Obstacle{Reason: refused.Reason, Message: d.masker.Text(ctx, refused.Message), Stalled: true}
	d.refusal.until = time.Now().Add(bound.Doubling(time.Second, refused.LongestPause, d.refusal.count))
	// Each render of a refused plan may make up new secrets, which need not be kept.
	d.ledger.ForgetAll()
	d.masker.Reset()
	d.masker.LearnInputs()
}
