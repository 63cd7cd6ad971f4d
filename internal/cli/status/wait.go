package status

import (
	"context"
	"strings"
	"time"

	"helm.sh/helm/v4/pkg/release/common"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/windvane-dev/windvane/internal/cli/subject"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

const (
	// lookEvery is a poll, so that the right to get the object is enough.
	lookEvery = 500 * time.Millisecond
	// statusLag is how long an object's status may be behind its release's record. A busy controller writes it only
	// after its step. Erring long delays a true Stalled, where erring short would report a failure that is being retried.
	statusLag = 20 * time.Second
)

// Outcome is how a wait ended.
type Outcome string

// The outcomes.
const (
	Deployed Outcome = "deployed"
	Failed   Outcome = "failed"
	// Overtaken: a newer generation or revision came first, or the release was deleted.
	Overtaken Outcome = "overtaken"
	TimedOut  Outcome = "timed out"
)

// Wait waits for the outcome of the generation that found's object is at or, with no
// object, of its highest revision. It calls tell with each status before that.
// A timeout of 0 is for ever.
func (r *Reader) Wait(ctx context.Context, found *subject.Subject, timeout time.Duration, tell func(*Status)) (*Status, error) {
	begun := time.Now()
	for now, credible := found, begun; ; {
		s, err := r.summary(ctx, now)
		if isOutage(err) && now.Object != nil {
			s.reported = intent.Working // its inputs could not be checked
		} else if err != nil {
			return nil, err
		}
		outcome := judge(found, now, s)
		if outcome != Failed || !mayPredateRetry(now) || awaitsRetry(now) {
			credible = time.Now()
		}
		if outcome == Failed && mayPredateRetry(now) && time.Since(credible) < statusLag {
			outcome = ""
		}
		if outcome == "" && timeout > 0 && time.Since(begun) >= timeout {
			outcome = TimedOut
		}
		if outcome != "" {
			if s, err = r.Describe(ctx, now); err == nil {
				s.Outcome = outcome
			}
			return s, err
		}
		tell(s)
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(lookEvery):
		}
		if now, err = r.again(ctx, now); err != nil {
			return nil, err
		} else if now == nil {
			return &Status{Name: s.Name, Namespace: s.Namespace, State: intent.Gone.String(), Message: "It has been deleted.", Outcome: Overtaken}, nil
		}
	}
}

// mayPredateRetry reports whether an object's Stalled may be from before the last
// request to retry. Only a Release's status says which it has served; for other kinds the journal does.
func mayPredateRetry(s *subject.Subject) bool {
	head := s.History.Head()
	if s.Object == nil || s.Object.Ref.Is(subject.ReleaseKind()) || s.Object.RetryRequest() == "" || s.Object.Suspended() || head == nil || head.Journal == nil {
		return false
	}
	return head.Journal.Failure == nil || awaitsRetry(s)
}

func awaitsRetry(s *subject.Subject) bool {
	head := s.History.Head()
	retriable := head.Unfinished() || head.Journal.Action == record.Rollback
	return retriable && !strings.HasSuffix(head.Journal.Retry, s.Object.RetryRequest())
}

// again returns nil if the subject has gone. It bears with an API server that is away for a while.
func (r *Reader) again(ctx context.Context, before *subject.Subject) (*subject.Subject, error) {
	now, err := before.Again(ctx, r.View.Client)
	if isOutage(err) {
		return before, ctx.Err()
	}
	return now, err
}

func isOutage(err error) bool {
	return err != nil && !kube.IsRefusal(err) && !apierrors.IsUnauthorized(err)
}

// judge returns nothing while the wait goes on.
func judge(begun, now *subject.Subject, s *Status) Outcome {
	if begun.Object != nil {
		return judgeObject(begun.Object, now.Object, s.reported)
	}
	awaited := begun.History.Head().Number
	revision, head := now.History.Last(func(r *record.Revision) bool { return r.Number == awaited }), now.History.Head()
	switch {
	case head.Journal != nil && head.Journal.Action == record.Rollback && head.Journal.Origin.Restores == 0 && head.Number <= awaited+1:
		return Failed // a rollback is Windvane's answer to a failure
	case revision != head && revision != nil && revision.Journal != nil && revision.Journal.Failure != nil:
		return Failed
	case revision != head, head.Status == common.StatusUninstalled:
		return Overtaken
	case head.Deployed():
		return Deployed
	case s.State == intent.Working.String():
		return ""
	}
	return Failed
}

func judgeObject(begun, now *subject.Object, state intent.Condition) Outcome {
	switch {
	case now.Metadata.UID != begun.Metadata.UID || now.Metadata.Generation != begun.Metadata.Generation:
		return Overtaken
	case state == intent.Ready:
		return Deployed
	case state == intent.Stalled, now.Suspended() && now.Reported(), now.Dormant():
		return Failed
	}
	return ""
}
