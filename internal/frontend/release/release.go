// Package release is the front end for Release objects.
package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/windvane-dev/windvane/api/v1alpha1"
	"github.com/windvane-dev/windvane/internal/controller"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/frontend/fluxsource"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
	"github.com/windvane-dev/windvane/internal/source"
)

// AllNamespaces stands for every namespace among the trusted ones.
const AllNamespaces = "*"

// recordRetry is when to read a record again that could not be had for the status.
const recordRetry = 10 * time.Second

// FrontEnd serves Release objects.
type FrontEnd struct {
	// TrustedNamespaces are those where a Release that names no ServiceAccount has the controller's rights.
	TrustedNamespaces []string
}

// Kind implements controller.FrontEnd.
func (FrontEnd) Kind() schema.GroupVersionKind { return v1alpha1.GroupVersion.WithKind("Release") }

// NewObject implements controller.FrontEnd.
func (FrontEnd) NewObject() client.Object { return &v1alpha1.Release{} }

// Finalizers implements controller.FrontEnd.
func (FrontEnd) Finalizers() []string { return []string{controller.Finalizer} }

// DependsOn implements controller.Ordered.
func (FrontEnd) DependsOn(object client.Object) (all []controller.Dependency) {
	for _, dependency := range asRelease(object).Spec.DependsOn {
		all = append(all, controller.Dependency{Name: dependency.Name, Namespace: dependency.Namespace, SameVersion: dependency.SameVersion})
	}
	return all
}

// DeployedVersion implements controller.FrontEnd.
func (FrontEnd) DeployedVersion(object client.Object) string {
	return asRelease(object).Status.DeployedVersion
}

func asRelease(object client.Object) *v1alpha1.Release {
	return object.(*v1alpha1.Release) // it came from NewObject
}

// Translate implements controller.FrontEnd.
func (f FrontEnd) Translate(ctx context.Context, pass *controller.Pass) error {
	release := asRelease(pass.Object)
	spec := &release.Spec
	trusted := slices.Contains(f.TrustedNamespaces, release.Namespace) || slices.Contains(f.TrustedNamespaces, AllNamespaces)
	if spec.ServiceAccountName != "" || !trusted {
		pass.ActAs(cmp.Or(spec.ServiceAccountName, "default"))
	}
	invalid := Describe(release, &pass.Desired)
	pass.Desired.Memo = memoOf(&release.Status)
	// Whoever may write Secrets beside the Release can get a token of its account anyway. Elsewhere they cannot.
	pass.Desired.VerifyRecords = pass.Desired.Release.Namespace != release.Namespace || spec.KubeConfig != nil
	patch := func(spec string) string {
		return "kubectl patch " + pass.KubectlSubject() + ` --type merge -p '{"spec":` + spec + `}'`
	}
	remedies := &pass.Desired.Remedies
	remedies.Adopt, remedies.Recreate, remedies.SkipWait = patch(`{"adopt":true}`), patch(`{"recreate":true}`), patch(`{"wait":false}`)
	remedies.SkipPreflight = patch(`{"preflight":false}`)

	if pass.Desired.Deletion != nil {
		// Another tenant must not be able to hold a deletion up.
		pass.AwaitDependents(ctx, func(dependent client.Object) bool { return dependent.GetNamespace() == release.Namespace })
	} else {
		inline, err := InlineValues(spec)
		pass.UseValues(ctx, ValuesSources(spec), inline)
		useChart(ctx, pass, spec)
		pass.AwaitDependencies(ctx, func(object client.Object) (bool, error) {
			return controller.IsReady(asRelease(object).Status.Conditions, object.GetGeneration()), nil
		})
		if err := cmp.Or(invalid, err); err != nil {
			pass.Invalid(err)
		}
	}
	if remote := spec.KubeConfig; remote != nil {
		return pass.UseCluster(ctx, controller.Remote{Secret: remote.SecretRef.Name, Key: remote.Key})
	}
	return nil
}

// ValuesSources returns the spec's valuesFrom.
func ValuesSources(spec *v1alpha1.ReleaseSpec) []controller.ValuesSource {
	sources := make([]controller.ValuesSource, len(spec.ValuesFrom))
	for i, from := range spec.ValuesFrom {
		sources[i] = controller.ValuesSource{
			Kind: kube.Secret.GroupVersion().WithKind(from.Kind), Name: from.Name, Key: cmp.Or(from.Key, "values.yaml"),
			TargetPath: from.TargetPath, Optional: from.Optional,
		}
	}
	return sources
}

func useChart(ctx context.Context, pass *controller.Pass, spec *v1alpha1.ReleaseSpec) {
	switch ref := spec.ChartRef; {
	case (ref == nil) == (spec.Chart == v1alpha1.Chart{}): // a preview's file has not been past the CRD
		pass.Invalid(errors.New("exactly one of spec.chart and spec.chartRef must be set"))
	case ref == nil:
		pass.UseChart(ctx, ChartSource(spec))
	default:
		fluxsource.UseOwn(ctx, pass, ref.Kind, ref.Name)
	}
}

// ChartSource returns where the spec's chart comes from.
func ChartSource(spec *v1alpha1.ReleaseSpec) controller.ChartSource {
	chart := &spec.Chart
	from := controller.ChartSource{Ref: source.Ref{
		Repo: chart.Repo, Name: chart.Name, Version: chart.Version, Digest: chart.Digest, MaxAge: durationOr(chart.Interval, source.DefaultMaxAge),
	}}
	if chart.SecretRef != nil {
		from.AuthSecret = chart.SecretRef.Name
	}
	if chart.Verify != nil {
		from.KeyringSecret = chart.Verify.SecretRef.Name
	}
	return from
}

// Report implements controller.FrontEnd.
func (FrontEnd) Report(ctx context.Context, pass *controller.Pass, outcome *intent.Outcome, object client.Object) error {
	status := &asRelease(object).Status
	status.ObservedGeneration, status.ReleaseName, status.LastHandledRetry = object.GetGeneration(), pass.Desired.Release.Name, pass.Desired.Retry
	controller.SetConditions(&status.Conditions, outcome.Verdict, object.GetGeneration())
	status.Inventory, status.Kept = kube.RefsToText(outcome.Memo.Inventory), kube.RefsToText(outcome.Memo.Kept)
	status.Seals, status.ObservedInputs = outcome.Memo.Seals, observedInputs(pass)
	status.Plan = planOf(outcome.Plan)
	if !outcome.Observed {
		return nil
	}
	status.Drift, status.Operation, status.Revision, status.DeployedRevision = outcome.Drift, nil, 0, 0
	status.HandedOver, status.KeptReasons = outcome.HandedOver, outcome.Kept
	if deployed := outcome.History.LastDeployed(); deployed != nil {
		status.DeployedRevision = deployed.Number
	}
	status.DeployedVersion = outcome.DeployedVersion()
	head := outcome.History.Head()
	if head == nil {
		status.Chart = ""
		if outcome.Memo.Attempts > 0 && pass.Desired.Deletion != nil {
			status.Operation = &v1alpha1.Operation{Action: string(record.Uninstall), Phase: string(record.Delete), Failures: outcome.Memo.Attempts}
		}
		return nil
	}
	status.Revision, status.Chart = head.Number, chartOf(ctx, pass, head)
	if head.Unfinished() {
		status.Operation = &v1alpha1.Operation{Action: string(head.Journal.Action), Phase: head.Journal.ShownPhase(), Failures: head.Journal.Attempts}
	}
	return nil
}

func planOf(waiting *intent.WaitingPlan) *v1alpha1.Plan {
	if waiting == nil {
		return nil
	}
	plan := &v1alpha1.Plan{Digest: waiting.Digest, Summary: waiting.Summary, Risks: waiting.Risks}
	if !waiting.Opens.IsZero() {
		plan.NextWindow = &metav1.Time{Time: waiting.Opens}
	}
	return plan
}

func observedInputs(pass *controller.Pass) (inputs []v1alpha1.ObservedInput) {
	for ref, version := range pass.InputVersions() {
		inputs = append(inputs, v1alpha1.ObservedInput{Kind: ref.Kind, Name: ref.Name, ResourceVersion: version})
	}
	slices.SortFunc(inputs, func(a, b v1alpha1.ObservedInput) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
	})
	return inputs
}

// recordedChart is the chart of a record that another tool has made.
type recordedChart struct {
	record types.UID
	name   string
}

// chartOf names a revision's chart. A record with no journal is read, once. If that fails, the name is empty.
func chartOf(ctx context.Context, pass *controller.Pass, revision *record.Revision) string {
	if journal := revision.Journal; journal != nil && journal.Chart.Name != "" {
		return journal.Chart.Name + "-" + journal.Chart.Version
	}
	known := controller.Remember[recordedChart](pass)
	if known.record == revision.Live.UID {
		return known.name
	}
	stored, err := pass.Record(ctx, revision)
	if _, corrupt := errors.AsType[*record.CorruptError](err); err != nil && !corrupt {
		pass.After(recordRetry)
		return ""
	}
	*known = recordedChart{record: revision.Live.UID}
	if err == nil && stored.Chart != nil && stored.Chart.Metadata != nil {
		known.name = fmt.Sprintf("%.250s-%.250s", stored.Chart.Metadata.Name, stored.Chart.Metadata.Version)
	}
	return known.name
}

func memoOf(status *v1alpha1.ReleaseStatus) intent.Memo {
	memo := intent.Memo{Inventory: kube.RefsFromText(status.Inventory), Kept: kube.RefsFromText(status.Kept), Seals: status.Seals}
	if status.Operation != nil && status.Operation.Action == string(record.Uninstall) {
		memo.Attempts = status.Operation.Failures
	}
	return memo
}
