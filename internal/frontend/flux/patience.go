package flux

import (
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	apimeta "k8s.io/apimachinery/pkg/api/meta"

	"github.com/windvane-dev/windvane/internal/controller"
	"github.com/windvane-dev/windvane/internal/engine"
	"github.com/windvane-dev/windvane/internal/record"
)

// setback is a cause of stalling that may pass by itself.
type setback struct {
	reason     string
	generation int64
	since      time.Time
}

// holdsBackStall reports whether a stalled release is still to show as Reconciling. To Flux, Stalled is final:
// the CLI gives up, and a Kustomization fails, with all that depends on it, until its next interval.
func holdsBackStall(pass *controller.Pass, outcome *engine.Outcome) bool {
	hr, known := asHelmRelease(pass.Object), &controller.Remember[memory](pass).setback
	if outcome.State == engine.Ready {
		*known = setback{}
	}
	if outcome.State != engine.Stalled || pass.Desired.Deletion != nil {
		return false
	}
	counted, endless := retriesLeft(pass, outcome)
	if !endless && !mayYetArrive(hr, outcome.Reason) {
		return counted
	}
	shown := apimeta.FindStatusCondition(hr.Status.Conditions, meta.StalledCondition)
	if shown != nil && shown.Reason == outcome.Reason && shown.ObservedGeneration == hr.Generation {
		return false // a restart begins no new wait
	}
	if known.reason != outcome.Reason || known.generation != hr.Generation {
		*known = setback{outcome.Reason, hr.Generation, time.Now()}
	}
	left := hr.GetTimeout().Duration - time.Since(known.since)
	pass.After(left)
	return left > 0
}

// mayYetArrive reports whether a release lacks something that another controller commonly makes a little later.
func mayYetArrive(hr *helmv2.HelmRelease, reason string) bool {
	switch reason {
	case engine.ReasonValuesUnavailable, engine.ReasonChartUnavailable, engine.ReasonKindNotServed:
		return true
	case engine.ReasonClusterUnavailable:
		return hr.Spec.KubeConfig != nil && hr.Spec.KubeConfig.ConfigMapRef == nil
	}
	return false
}

// retriesLeft reports whether the outcome is a failed install or upgrade that the spec has tried again.
func retriesLeft(pass *controller.Pass, outcome *engine.Outcome) (counted, endless bool) {
	head := ownHead(pass, outcome)
	if head != nil && outcome.Reason == engine.ReasonRolledBack && pass.Desired.RetriesAfter(head.Journal) {
		endless = pass.Desired.OperationFor(record.Upgrade).OnFailure == engine.KeepRetrying
		return !endless, endless
	}
	if head == nil || head.Journal.Action == record.Rollback || head.Journal.Failure == nil || !pass.Desired.MayRerun(head.Journal) ||
		head.Journal.Failure.Reason != outcome.Reason || outcome.Reason == engine.ReasonHookUnknown {
		return false, false
	}
	operation := pass.Desired.OperationFor(head.Journal.Action)
	return head.Journal.Attempts <= operation.Retries, operation.OnFailure == engine.KeepRetrying
}
