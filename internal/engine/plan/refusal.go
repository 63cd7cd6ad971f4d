package plan

import (
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
	"github.com/windvane-dev/windvane/internal/render"
)

const (
	// replanChart is the longest pause before a bad chart is rendered again: it may depend on a lookup.
	replanChart = 10 * time.Minute
	// replanCluster is the longest pause before the cluster is asked again about what it refused.
	replanCluster = 30 * time.Second
)

// RefusedError says that no revision can be made as things stand. Nothing has been recorded.
type RefusedError struct {
	Reason string
	// Message is not masked yet.
	Message string
	// LongestPause bounds the backoff before planning again.
	LongestPause time.Duration
}

func (e *RefusedError) Error() string { return e.Message }

// WaitingError says that the gate keeps a plan back. Nothing has been recorded.
type WaitingError struct{ Plan intent.PlanSummary }

func (e *WaitingError) Error() string { return "plan " + e.Plan.Digest + " may not start yet" }

// AsRefusal turns an error that says a plan cannot work into a *RefusedError, and returns any other as it is.
func (pl *Planner) AsRefusal(err error) error {
	if err == nil {
		return nil
	}
	refusal := &RefusedError{Message: err.Error(), LongestPause: replanCluster}
	_, badChart := errors.AsType[*render.Error](err)
	_, badManifest := errors.AsType[*apply.ManifestError](err)
	_, tooLarge := errors.AsType[*record.TooLargeError](err)
	_, notServed := errors.AsType[*kube.NotServedError](err)
	taken, isTaken := errors.AsType[*apply.TakenError](err)
	switch {
	case badChart || badManifest:
		refusal.Reason, refusal.LongestPause = intent.ReasonRenderFailed, replanChart
	case tooLarge:
		refusal.Reason, refusal.LongestPause = intent.ReasonRecordTooLarge, replanChart
	case notServed:
		refusal.Reason = intent.ReasonKindNotServed
	case isTaken:
		verdict := intent.NewStalled(intent.ReasonObjectExists, err.Error()+".")
		if taken.By.Name == "" {
			verdict.Suggest("to take it over", pl.Desired.Remedies.Adopt)
		}
		refusal.Reason, refusal.Message = verdict.Reason, verdict.Message
	case apierrors.IsForbidden(err):
		refusal.Reason = intent.ReasonAccessDenied
	case kube.IsRefusal(err):
		refusal.Reason = intent.ReasonObjectRefused
	default:
		return err
	}
	return refusal
}
