package flux

import (
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	apimeta "k8s.io/apimachinery/pkg/api/meta"

	"github.com/windvane-dev/windvane/internal/controller"
	"github.com/windvane-dev/windvane/internal/engine/intent"
)

// transientStall is a cause of stalling that may pass by itself.
type transientStall struct {
	reason     string
	generation int64
	since      time.Time
}

// holdsBackStall reports whether a stalled release is still to show as Reconciling. To Flux, Stalled is final:
// the CLI gives up, and a Kustomization fails, with all that depends on it, until its next interval.
func holdsBackStall(pass *controller.Pass, outcome *intent.Outcome) bool {
	hr, known := asHelmRelease(pass.Object), &controller.Remember[memory](pass).transientStall
	if outcome.Condition == intent.Ready {
		*known = transientStall{}
	}
	if outcome.Condition != intent.Stalled || pass.Desired.Deletion != nil {
		return false
	}
	if outcome.Retries != intent.EndlessRetries && !mayYetArrive(hr, outcome.Reason) {
		return outcome.Retries == intent.CountedRetries
	}
	shown := apimeta.FindStatusCondition(hr.Status.Conditions, meta.StalledCondition)
	if shown != nil && shown.Reason == outcome.Reason && shown.ObservedGeneration == hr.Generation {
		return false // a restart begins no new wait
	}
	if known.reason != outcome.Reason || known.generation != hr.Generation {
		*known = transientStall{outcome.Reason, hr.Generation, time.Now()}
	}
	left := hr.GetTimeout().Duration - time.Since(known.since)
	pass.After(left)
	return left > 0
}

// mayYetArrive reports whether a release lacks something that another controller commonly makes a little later.
func mayYetArrive(hr *helmv2.HelmRelease, reason string) bool {
	switch reason {
	case intent.ReasonValuesUnavailable, intent.ReasonChartUnavailable, intent.ReasonKindNotServed:
		return true
	case intent.ReasonClusterUnavailable:
		return hr.Spec.KubeConfig != nil && hr.Spec.KubeConfig.ConfigMapRef == nil
	}
	return false
}
