package flux

import (
	"context"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/chartutil"
	"github.com/opencontainers/go-digest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/windvane-dev/windvane/internal/controller"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/record"
)

// Report implements controller.FrontEnd.
func (f *frontEnd) Report(ctx context.Context, pass *controller.Pass, outcome *intent.Outcome, object client.Object) error {
	hr, known := asHelmRelease(object), controller.Remember[memory](pass)
	status := &hr.Status
	if isTakingOver(hr, outcome) {
		return nil
	}
	status.ObservedGeneration, status.LastHandledReconcileAt = hr.Generation, hr.Annotations[meta.ReconcileRequestAnnotation]
	if pass.Desired.Suspend && pass.Desired.Deletion == nil {
		return nil // as in Flux, it goes on showing how it was left
	}
	status.LastHandledForceAt, status.LastHandledResetAt = hr.Annotations[meta.ForceRequestAnnotation], hr.Annotations[helmv2.ResetRequestAnnotation]
	status.HelmChart = known.helmChart
	if known.moved {
		status.History, status.StorageNamespace, status.Inventory, status.Conditions = nil, "", nil, nil
		status.ClearFailures()
	}
	head := ownHead(pass, outcome)
	if head != nil {
		if err := reportHistory(ctx, pass, outcome, status); err != nil {
			return err
		}
		status.Inventory = inventoryOf(outcome.Memo.Inventory)
		setSeals(status, outcome.Memo.Seals)
		reportFailures(outcome, status)
	}
	if pass.Desired.Deletion != nil {
		status.LastAttemptedReleaseAction, status.Failures = helmv2.ReleaseActionUninstall, int64(outcome.Memo.Attempts)
	}
	conditions{hr, outcome, head, holdsBackStall(pass, outcome)}.report(&pass.Desired, f.unhonoured(hr))
	return reportAttempt(pass, outcome, hr)
}

// isTakingOver reports whether a release that is Ready is only being looked over. It stays Ready meanwhile.
func isTakingOver(hr *helmv2.HelmRelease, outcome *intent.Outcome) bool {
	head := outcome.History.Head()
	return outcome.Reason == intent.ReasonProgressing && head != nil && head.Deployed() && head.Journal == nil &&
		controller.IsReady(hr.Status.Conditions, hr.Generation)
}

// ownHead returns the highest revision if the object has made it or taken it over. A release
// that the status lists is uninstalled with the object, so no other may be listed.
func ownHead(pass *controller.Pass, outcome *intent.Outcome) *record.Revision {
	if head := outcome.History.Head(); head != nil && head.Journal != nil && head.Journal.Action != "" && head.Owner == pass.Desired.Owner {
		return head
	}
	return nil
}

// reportFailures counts as helm-controller does, so that it would not try again what has had its retries.
func reportFailures(outcome *intent.Outcome, status *helmv2.HelmReleaseStatus) {
	status.ClearFailures()
	attempt := outcome.History.Last(func(r *record.Revision) bool { return r.Journal != nil && r.Journal.Action != record.Rollback })
	if attempt == nil {
		return
	}
	status.LastAttemptedReleaseAction = helmv2.ReleaseAction(attempt.Journal.Action)
	if attempt.Deployed() {
		return
	}
	status.Failures = int64(attempt.Journal.Attempts)
	switch attempt.Journal.Action {
	case record.Install:
		status.InstallFailures = status.Failures
	case record.Upgrade:
		status.UpgradeFailures = status.Failures
	default:
	}
}

// wasAttempted reports whether the engine had the inputs, and nothing kept it from them.
func wasAttempted(desired *intent.Desired, outcome *intent.Outcome) bool {
	return desired.Chart != nil && desired.Values != nil && (desired.Obstacle == nil || outcome.Current)
}

// reportAttempt notes the inputs that the engine was given.
func reportAttempt(pass *controller.Pass, outcome *intent.Outcome, hr *helmv2.HelmRelease) (err error) {
	desired, status := &pass.Desired, &hr.Status
	if outcome.Current {
		status.ObservedPostRenderersDigest, status.ObservedCommonMetadataDigest, err = postRenderDigests(&hr.Spec)
	}
	if !wasAttempted(desired, outcome) {
		return err
	}
	status.LastAttemptedGeneration, status.LastAttemptedRevision = hr.Generation, desired.Chart.Helm.Metadata.Version
	status.LastAttemptedRevisionDigest = controller.Remember[memory](pass).ociDigest
	if latest := latestSnapshot(status); outcome.Current && latest != nil && chartutil.VerifyValues(digest.Digest(latest.ConfigDigest), desired.Values) {
		status.LastAttemptedConfigDigest = latest.ConfigDigest
	} else {
		status.LastAttemptedConfigDigest = valuesDigest(desired.Values)
	}
	return err
}
