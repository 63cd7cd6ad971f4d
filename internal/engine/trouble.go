package engine

import (
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

const (
	firstBackoff   = 100 * time.Millisecond
	longestBackoff = 10 * time.Second
	longestPoll    = 10 * time.Second
)

// trouble is a run of steps that ended in a wait or a passing error. It is no
// failure: it spends no retry, and is never written to a record.
type trouble struct {
	since  time.Time
	errors int
	// until and outcome make a step that is woken during a backoff return at once.
	until   time.Time
	outcome Outcome
}

func (t *trouble) holding() (Outcome, bool) {
	left := time.Until(t.until)
	if left <= 0 {
		t.until = time.Time{}
		return Outcome{}, false
	}
	out := t.outcome
	out.Next = left
	return out, true
}

// explain turns an error that is no failure into a verdict. One that outlasts the timeout needs a person's eye.
func (s *step) explain(err error) *Verdict {
	if s.trouble.since.IsZero() {
		s.trouble.since = time.Now()
	}
	lasted, timeout := time.Since(s.trouble.since), s.operation().Timeout
	var verdict *Verdict
	waiting, waits := errors.AsType[*kube.Wait](err)
	if waits {
		verdict = working(ReasonProgressing, "Waiting for "+waiting.For+".")
		if waiting.Poll > 0 {
			verdict.sooner(min(max(waiting.Poll, lasted/10), longestPoll))
		}
	} else {
		s.trouble.errors++
		backoff := wait.Jitter(doubling(firstBackoff, longestBackoff, s.trouble.errors), 0.5)
		s.trouble.until = time.Now().Add(backoff)
		verdict = working(ReasonRetrying, "Retrying after an error: "+err.Error()).sooner(backoff)
	}
	switch {
	case apierrors.IsForbidden(err):
		verdict.State, verdict.Reason = Stalled, ReasonAccessDenied
	case kube.IsRefusal(err), lasted >= timeout:
		verdict.State, verdict.Reason = Stalled, ReasonBlocked
	default:
		verdict.sooner(timeout - lasted)
	}
	if verdict.State == Stalled && !waits && s.desired.isCommand() {
		verdict.Message = err.Error() + "." // it ends here, and must promise nothing
	}
	if verdict.State == Stalled && s.desired.Deletion != nil {
		s.desired.withWaysOut(verdict, false)
	}
	return verdict
}

// limitWait stalls a release that has waited behind one obstacle for longer than the timeout. It still goes on when that has passed.
func (s *step) limitWait(verdict *Verdict) {
	obstacle := s.desired.Obstacle
	if obstacle == nil || obstacle.Patient || obstacle.Reason == ReasonProgressing || verdict.State != Working || verdict.Reason != obstacle.Reason {
		s.obstructed = ""
		return
	}
	if s.obstructed != obstacle.Reason {
		s.obstructed, s.obstructedSince = obstacle.Reason, time.Now()
	}
	if left := s.operation().Timeout - time.Since(s.obstructedSince); left > 0 {
		verdict.sooner(left)
	} else {
		verdict.State = Stalled
	}
}

// operation returns how the head's action, or else the next, is carried out.
func (s *step) operation() Operation {
	action := record.Install
	switch {
	case s.desired.Deletion != nil:
		action = record.Uninstall
	case s.working != nil && s.working.Journal != nil:
		action = s.working.Journal.Action
	}
	return s.desired.OperationFor(action)
}

// refusal is why the last plan came to nothing. It stands as an obstacle until it is time to plan again.
type refusal struct {
	obstacle *Obstacle
	until    time.Time
	count    int
}

func (r *refusal) note(obstacle *Obstacle, longest time.Duration) {
	r.count++
	r.obstacle, r.until = obstacle, time.Now().Add(doubling(time.Second, longest, r.count))
}

func (r *refusal) current(now time.Time) *Obstacle {
	if !now.Before(r.until) {
		return nil
	}
	obstacle := *r.obstacle
	obstacle.Retry = r.until.Sub(now)
	return &obstacle
}
