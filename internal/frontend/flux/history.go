package flux

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/chartutil"
	"github.com/opencontainers/go-digest"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/release/common"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/windvane-dev/windvane/internal/controller"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/record"
)

// latestSnapshot is History.Latest without the sorting, which would change the cache's object.
func latestSnapshot(status *helmv2.HelmReleaseStatus) (latest *helmv2.Snapshot) {
	for _, snapshot := range status.History {
		if snapshot != nil && (latest == nil || snapshot.Version > latest.Version) {
			latest = snapshot
		}
	}
	return latest
}

func wasDeployed(snapshot *helmv2.Snapshot) bool {
	return snapshot != nil && (snapshot.Status == common.StatusDeployed.String() || snapshot.Status == common.StatusSuperseded.String())
}

// isInSync reports whether helm-controller would leave a deployed revision as it is.
func isInSync(hr *helmv2.HelmRelease, desired *intent.Desired, payload *record.Payload) bool {
	if apimeta.IsStatusConditionFalse(hr.Status.Conditions, helmv2.ReleasedCondition) {
		return false // it notes its post-render digests after a failure too
	}
	latest, chart := latestSnapshot(&hr.Status), desired.Chart.Helm.Metadata
	postRenderers, commonMetadata, err := postRenderDigests(&hr.Spec)
	return err == nil && wasDeployed(latest) && latest.Version == payload.Version && latest.ChartName == chart.Name && latest.ChartVersion == chart.Version &&
		postRenderers == hr.Status.ObservedPostRenderersDigest && commonMetadata == hr.Status.ObservedCommonMetadataDigest &&
		chartutil.VerifyValues(digest.Digest(latest.ConfigDigest), desired.Values) && isUnchanged(&hr.Status, latest, payload)
}

// isProven reports whether helm-controller's status has the digest of all that a rollback would apply of a record.
func isProven(status *helmv2.HelmReleaseStatus, payload *record.Payload) bool {
	return slices.ContainsFunc(status.History, func(snapshot *helmv2.Snapshot) bool {
		return wasDeployed(snapshot) && snapshot.Version == payload.Version && isUnchanged(status, snapshot, payload)
	})
}

// isUnchanged reports whether a record is as helm-controller left it. A digest
// that Windvane has written proves nothing: it is of whatever the record held.
func isUnchanged(status *helmv2.HelmReleaseStatus, snapshot *helmv2.Snapshot, payload *record.Payload) bool {
	release, err := payload.Release()
	if _, ours := sealsIn(status); ours || err != nil || release.Info == nil || release.Chart == nil {
		return false
	}
	// The digest leaves out a test hook, even one that runs at other events too.
	uncovered := slices.ContainsFunc(release.Hooks, func(hook *helmrelease.Hook) bool {
		return hook != nil && len(hook.Events) > 1 && slices.Contains(hook.Events, helmrelease.HookTest)
	})
	sum, err := jsonDigest(observe(release, snapshot.OCIDigest))
	return err == nil && !uncovered && sum == snapshot.Digest
}

func postRenderDigests(spec *helmv2.HelmReleaseSpec) (postRenderers, commonMetadata string, err error) {
	if spec.PostRenderers != nil {
		postRenderers, err = jsonDigest(spec.PostRenderers)
	}
	if spec.CommonMetadata != nil && err == nil {
		commonMetadata, err = jsonDigest(spec.CommonMetadata)
	}
	return postRenderers, commonMetadata, err
}

func jsonDigest(value any) (string, error) {
	digester := digest.SHA256.Digester()
	err := json.NewEncoder(digester.Hash()).Encode(value)
	return digester.Digest().String(), err
}

func valuesDigest(values map[string]any) string {
	return chartutil.DigestValues(digest.SHA256, values).String()
}

// observed is what helm-controller digests of a record. If the digest of its JSON is
// not the snapshot's, helm-controller takes the record for another's, and upgrades.
type observed struct {
	Name          string              `json:"name"`
	Version       int                 `json:"version"`
	Info          helmrelease.Info    `json:"info"`
	ChartMetadata *chartv2.Metadata   `json:"chartMetadata"`
	Config        map[string]any      `json:"config"`
	Manifest      string              `json:"manifest"`
	Hooks         []*helmrelease.Hook `json:"hooks"`
	Namespace     string              `json:"namespace"`
	OCIDigest     string              `json:"ociDigest,omitempty"`
}

func observe(release *helmrelease.Release, ociDigest string) *observed {
	o := &observed{
		Name: release.Name, Version: release.Version, Info: *release.Info, ChartMetadata: release.Chart.Metadata,
		Manifest: release.Manifest, Namespace: release.Namespace, OCIDigest: ociDigest,
	}
	o.Info.RollbackRevision = 0 // helm-controller's Helm does not know the field
	if len(release.Config) > 0 {
		o.Config = release.Config
	}
	for _, hook := range release.Hooks {
		if hook != nil && !slices.Contains(hook.Events, helmrelease.HookTest) {
			o.Hooks = append(o.Hooks, hook)
		}
	}
	return o
}

// headRecord returns the highest revision's record, with no request if the step had it in hand.
func headRecord(ctx context.Context, pass *controller.Pass, outcome *intent.Outcome) (*helmrelease.Release, error) {
	payload, content := outcome.HeadPayload, outcome.HeadContent
	switch {
	case payload == nil:
		return pass.Record(ctx, outcome.History.Head())
	case content == nil:
		return payload.Release()
	}
	return &helmrelease.Release{
		Name: payload.Name, Namespace: payload.Namespace, Version: payload.Version, Info: &payload.Info,
		Chart: &chartv2.Chart{Metadata: &content.Chart.Metadata}, Config: content.Config, Manifest: content.Manifest, Hooks: content.Hooks,
	}, nil
}

// reportHistory brings status.history up to the highest revision, which is the object's own.
func reportHistory(ctx context.Context, pass *controller.Pass, outcome *intent.Outcome, status *helmv2.HelmReleaseStatus) error {
	head, before := outcome.History.Head(), latestSnapshot(status)
	if before != nil && head.Busy() {
		return nil // only the first revision is listed while under way, so that the status names the release
	}
	if before != nil && (before.Version != head.Number || before.Status != head.Status.String()) {
		before = nil
	}
	if before != nil && outcome.HeadPayload == nil {
		status.History = historyWith(before, status.History, outcome.History)
		return nil
	}
	release, err := headRecord(ctx, pass, outcome)
	if _, corrupt := errors.AsType[*record.CorruptError](err); corrupt || (err == nil && (release.Info == nil || release.Chart == nil || release.Chart.Metadata == nil)) {
		return nil // the verdict tells of it
	} else if err != nil {
		return err
	}
	snapshot := &helmv2.Snapshot{Action: helmv2.ReleaseAction(head.Journal.Action)}
	switch {
	case before != nil:
		snapshot.Action, snapshot.OCIDigest, snapshot.TestHooks = before.Action, before.OCIDigest, before.TestHooks
	case head.Journal.Action != record.Rollback:
		snapshot.OCIDigest, snapshot.TestHooks = controller.Remember[memory](pass).ociDigest, testHooks(head, &pass.Desired)
	}
	if err := describeRecord(snapshot, release, &pass.Desired); err != nil {
		return err
	}
	status.History = historyWith(snapshot, status.History, outcome.History)
	status.StorageNamespace = pass.Desired.Storage().Namespace
	return nil
}

func describeRecord(snapshot *helmv2.Snapshot, release *helmrelease.Release, desired *intent.Desired) (err error) {
	info, chart := release.Info, release.Chart.Metadata
	snapshot.APIVersion, snapshot.Name, snapshot.Namespace = helmv2.CurrentSnapshotAPIVersion, desired.Release.Name, desired.Release.Namespace
	snapshot.Version, snapshot.Status, snapshot.ConfigDigest = release.Version, info.Status.String(), valuesDigest(release.Config)
	snapshot.ChartName, snapshot.ChartVersion, snapshot.AppVersion = chart.Name, chart.Version, chart.AppVersion
	snapshot.FirstDeployed, snapshot.LastDeployed = metav1.NewTime(info.FirstDeployed), metav1.NewTime(info.LastDeployed)
	snapshot.Digest, err = jsonDigest(observe(release, snapshot.OCIDigest))
	return err
}

// historyWith returns the latest snapshot, and the one that helm-controller would roll back to. A failed
// revision between them is left out: whether it was ever listed depends on when the status was written.
func historyWith(latest *helmv2.Snapshot, snapshots helmv2.Snapshots, history record.History) helmv2.Snapshots {
	kept := helmv2.Snapshots{latest}
	for _, snapshot := range snapshots {
		revision := history[:len(history)-1].Last(func(r *record.Revision) bool { return wasDeployed(snapshot) && r.Number == snapshot.Version })
		if revision == nil {
			continue
		}
		if snapshot.Status != revision.Status.String() {
			// The digest covers the status. helm-controller does not check that of a snapshot with no API version.
			snapshot.Status, snapshot.APIVersion = revision.Status.String(), ""
		}
		kept = append(kept, snapshot)
	}
	kept.Truncate(true)
	return kept
}

// testHooks returns what came of a revision's tests, or nil if they have yet to run.
func testHooks(revision *record.Revision, desired *intent.Desired) *map[string]*helmv2.TestHookStatus {
	hooks := map[string]*helmv2.TestHookStatus{}
	for _, run := range revision.Journal.Hooks {
		phase, ended := map[record.HookState]helmrelease.HookPhase{
			record.HookSucceeded: helmrelease.HookPhaseSucceeded, record.HookFailed: helmrelease.HookPhaseFailed,
		}[run.State]
		if ended && run.Event == helmrelease.HookTest {
			hooks[run.Ref.Name] = &helmv2.TestHookStatus{LastStarted: metav1.NewTime(run.Since), LastCompleted: metav1.NewTime(run.Ended), Phase: phase.String()}
		}
	}
	if len(hooks) == 0 && (desired.Tests == intent.NoTests || !revision.Deployed()) {
		return nil
	}
	return &hooks
}
