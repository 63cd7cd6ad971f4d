package flux

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/engine/rules"
	"github.com/windvane-dev/windvane/internal/frontend/fluxsource"
	"github.com/windvane-dev/windvane/internal/record"
	"github.com/windvane-dev/windvane/internal/redact"
)

// maxDriftMessage stays well within what the API allows a condition.
const maxDriftMessage = 4000

// conditions writes an outcome as Flux's conditions.
type conditions struct {
	hr      *helmv2.HelmRelease
	outcome *intent.Outcome
	// head is the highest revision, if it is the object's own.
	head *record.Revision
	// retrying says that a stalled release is to show as Reconciling.
	retrying bool
}

func (c conditions) set(name string, status metav1.ConditionStatus, reason, message string) {
	apimeta.SetStatusCondition(&c.hr.Status.Conditions, metav1.Condition{
		Type: name, Status: status, Reason: reason, Message: message, ObservedGeneration: c.hr.Generation,
	})
}

// setWhile keeps a condition that is either true or absent.
func (c conditions) setWhile(holds bool, name, reason, message string) {
	if holds {
		c.set(name, metav1.ConditionTrue, reason, message)
	} else {
		apimeta.RemoveStatusCondition(&c.hr.Status.Conditions, name)
	}
}

func (c conditions) report(desired *intent.Desired, unhonoured []string) {
	if c.head != nil {
		c.reportRelease()
		c.reportTests(desired.Tests)
		c.reportDrift(desired.Drift)
	}
	c.setWhile(len(unhonoured) > 0, unhonouredCondition, reasonUnhonoured, unhonouredMessage(unhonoured))
	verdict := c.outcome.Verdict
	tests := apimeta.FindStatusCondition(c.hr.Status.Conditions, helmv2.TestSuccessCondition)
	if verdict.Condition == intent.Ready && desired.Tests == intent.RequireTests && tests != nil && tests.Status == metav1.ConditionFalse {
		// helm-controller tests a revision after it is deployed.
		verdict = intent.Verdict{Condition: intent.Stalled, Reason: intent.ReasonTestFailed, Message: tests.Message + "\n  to upgrade and test again: " + reconcileCommand(c.hr, "--force")}
	}
	if c.retrying {
		c.set(meta.ReconcilingCondition, metav1.ConditionTrue, meta.ProgressingWithRetryReason, verdict.Message)
	} else {
		c.setWhile(verdict.Condition == intent.Working, meta.ReconcilingCondition, verdict.Reason, verdict.Message)
	}
	c.setWhile(verdict.Condition == intent.Stalled && !c.retrying, meta.StalledCondition, verdict.Reason, verdict.Message)
	c.reportReady(verdict, desired.Tests)
	// Their order must not depend on which news of progress was written.
	slices.SortFunc(c.hr.Status.Conditions, func(a, b metav1.Condition) int { return cmp.Compare(a.Type, b.Type) })
}

func (c conditions) reportReady(verdict intent.Verdict, tests intent.TestMode) {
	source := helmv2.ReleasedCondition
	if tests == intent.RequireTests && apimeta.IsStatusConditionTrue(c.hr.Status.Conditions, helmv2.TestSuccessCondition) {
		source = helmv2.TestSuccessCondition
	}
	switch success := apimeta.FindStatusCondition(c.hr.Status.Conditions, source); {
	case verdict.Condition == intent.Ready && success != nil:
		c.set(meta.ReadyCondition, metav1.ConditionTrue, success.Reason, success.Message)
	case verdict.Condition == intent.Ready:
		c.set(meta.ReadyCondition, metav1.ConditionTrue, meta.SucceededReason, verdict.Message)
	case verdict.Condition == intent.Working && c.outcome.Plan == nil && verdict.Reason != intent.ReasonDependencyNotReady && verdict.Reason != fluxsource.ReasonNotReady:
		// The flux CLI waits on Unknown, and gives up on False.
		c.set(meta.ReadyCondition, metav1.ConditionUnknown, meta.ProgressingReason, verdict.Message)
	default:
		c.set(meta.ReadyCondition, metav1.ConditionFalse, fluxReason(verdict.Reason, c.head), verdict.Message)
	}
}

func (c conditions) reportRelease() {
	journal, latest := c.head.Journal, latestSnapshot(&c.hr.Status)
	rolledBack := rules.StateOf(c.outcome.History) == intent.StateRolledBack
	switch {
	case journal.Action == record.Rollback:
		c.set(helmv2.ReleasedCondition, metav1.ConditionFalse, helmv2.UpgradeFailedReason, journal.Cause)
	case journal.Failure != nil && journal.Failure.Reason != intent.ReasonTestFailed:
		c.set(helmv2.ReleasedCondition, metav1.ConditionFalse, journal.Action.Title()+"Failed", journal.Failure.Message)
	case latest != nil && latest.Version == c.head.Number && !c.head.Busy() && !journal.Abandoned:
		c.set(helmv2.ReleasedCondition, metav1.ConditionTrue, journal.Action.Title()+"Succeeded", succeeded(string(journal.Action), latest))
	}
	c.setWhile(rolledBack, helmv2.RemediatedCondition, helmv2.RollbackSucceededReason, succeeded(string(record.Rollback), cmp.Or(latest, &helmv2.Snapshot{})))
}

// succeeded is worded as helm-controller words it: people's alerts and scripts match on that.
func succeeded(action string, snapshot *helmv2.Snapshot) string {
	return fmt.Sprintf("Helm %s succeeded for release %s with chart %s", action, snapshot.FullReleaseName(), snapshot.VersionedChartName())
}

func (c conditions) reportTests(mode intent.TestMode) {
	latest := latestSnapshot(&c.hr.Status)
	tested := mode != intent.NoTests && latest.HasBeenTested()
	if tested && latest.HasTestInPhase(helmrelease.HookPhaseFailed.String()) {
		c.set(helmv2.TestSuccessCondition, metav1.ConditionFalse, helmv2.TestFailedReason, "A test of release "+latest.FullReleaseName()+" failed.")
		return
	}
	c.setWhile(tested, helmv2.TestSuccessCondition, helmv2.TestSucceededReason, succeeded("test", cmp.Or(latest, &helmv2.Snapshot{})))
}

func (c conditions) reportDrift(mode intent.DriftMode) {
	if drift := c.outcome.Drift; mode == intent.IgnoreDrift || len(drift) > 0 {
		c.setWhile(len(drift) > 0, helmv2.DriftedCondition, helmv2.DriftDetectedReason, redact.Shorten(strings.Join(drift, "\n"), maxDriftMessage))
	} else {
		message := strings.Join(append([]string{"No drift detected against the cluster state"}, c.outcome.HandedOver...), "\nHanded over: ")
		c.set(helmv2.DriftedCondition, metav1.ConditionFalse, helmv2.NoDriftDetectedReason, redact.Shorten(message, maxDriftMessage))
	}
}

// fluxReason returns helm-controller's name for one of the engine's reasons, where it has one.
func fluxReason(reason string, head *record.Revision) string {
	switch reason {
	case intent.ReasonInstalled:
		return helmv2.InstallSucceededReason
	case intent.ReasonUpgraded:
		return helmv2.UpgradeSucceededReason
	case intent.ReasonRolledBack:
		return helmv2.RollbackSucceededReason
	case intent.ReasonUninstalled:
		return helmv2.UninstallSucceededReason
	case intent.ReasonDeletionBlocked:
		return helmv2.UninstallFailedReason
	case intent.ReasonChartUnavailable:
		return helmv2.ArtifactFailedReason
	case intent.ReasonValuesUnavailable:
		return "ValuesError"
	case intent.ReasonRenderFailed, intent.ReasonRecordTooLarge, intent.ReasonKindNotServed, intent.ReasonObjectExists, intent.ReasonObjectRefused,
		intent.ReasonImmutableField, intent.ReasonHookFailed, intent.ReasonHookUnknown, intent.ReasonJobFailed, intent.ReasonRolloutFailed:
		switch {
		case head == nil:
			return helmv2.InstallFailedReason
		case head.Deployed(), head.Journal.Action == record.Rollback && head.Journal.Failure == nil: // it only answers the failure
			return helmv2.UpgradeFailedReason
		}
		return head.Journal.Action.Title() + "Failed"
	}
	return reason
}
