// Package flux is the front end for Flux's HelmRelease objects. It stands in for
// helm-controller beside source-controller, and leaves a status that
// helm-controller can carry on from.
package flux

import (
	"cmp"
	"context"
	"errors"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/windvane-dev/windvane/internal/controller"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

const (
	// controllerName is how Flux's other parts know this controller.
	controllerName = "helm-controller"
	// The origin labels name the HelmRelease that an object stems from.
	nameLabel      = "helm.toolkit.fluxcd.io/name"
	namespaceLabel = "helm.toolkit.fluxcd.io/namespace"
	// retryPause is for a request that failed, and whose cause no watch would tell the end of.
	retryPause = 3 * time.Second
)

// Options are those of helm-controller's flags that change what a HelmRelease means.
type Options struct {
	DefaultServiceAccount string
	NoCrossNamespaceRefs  bool
	InsecureKubeconfigTLS bool
	// EventsAddress is the URL of notification-controller, if events go there too.
	EventsAddress string
	Gates         Gates
}

// Gates are helm-controller's feature gates of these names.
type Gates struct {
	AdditiveCELDependencyCheck bool
	DefaultToRetryOnFailure    bool
	DisableChartDigestTracking bool
	ExternalArtifact           bool
	UseHelm3Defaults           bool
}

// AddToScheme registers the kinds that the front end reads.
func AddToScheme(scheme *runtime.Scheme) error {
	return errors.Join(helmv2.AddToScheme(scheme), sourcev1.AddToScheme(scheme))
}

// Serve adds the controller for HelmRelease objects to a runtime.
func Serve(rt *controller.Runtime, options Options, loop controller.Options) error {
	cached := rt.Manager.GetCache()
	f := &frontEnd{Options: options, sources: newSources(cached), rivals: &rivals{cache: cached}, own: rt.Cluster.As(kube.Account{})}
	if options.EventsAddress != "" {
		var err error
		if f.notifier, err = newNotifier(options.EventsAddress, rt.Manager.GetLogger()); err != nil {
			return err
		}
		if err := rt.Manager.Add(f.notifier); err != nil {
			return err
		}
	}
	c, err := rt.Serve(f, loop)
	if err != nil {
		return err
	}
	return f.sources.watch(c, options.Gates.ExternalArtifact)
}

// ForPreview returns the front end for a controller.Previewer.
func ForPreview(options Options) controller.FrontEnd { return &frontEnd{Options: options} }

type frontEnd struct {
	Options
	sources *sources
	rivals  *rivals
	// own keeps HelmCharts, which are the controller's affair whichever account a release acts as.
	own      *kube.Client
	notifier *notifier
}

// memory is what is kept of a HelmRelease between passes.
type memory struct {
	findings
	// templateGeneration is the last one whose HelmChart this process has applied.
	templateGeneration int64
	preserved          preservedValues
	transientStall     transientStall
	// moved says that the release which the status names is out of the way of the one that the spec names.
	moved bool
}

// findings are what one pass has learnt that its status needs.
type findings struct {
	// eventToken is the digest of the values, once an event has needed it.
	eventToken string
	// helmChart is "namespace/name" of the HelmChart that is kept for the object.
	helmChart string
	ociDigest string
}

func (*frontEnd) Kind() schema.GroupVersionKind {
	return helmv2.GroupVersion.WithKind(helmv2.HelmReleaseKind)
}

func (*frontEnd) NewObject() client.Object { return &helmv2.HelmRelease{} }

func (*frontEnd) Finalizers() []string { return []string{helmv2.HelmReleaseFinalizer} }

func asHelmRelease(object client.Object) *helmv2.HelmRelease {
	return object.(*helmv2.HelmRelease) //nolint:forcetypeassert // it came from NewObject
}

// Translate implements controller.FrontEnd.
func (f *frontEnd) Translate(ctx context.Context, pass *controller.Pass) error {
	hr, desired := asHelmRelease(pass.Object), &pass.Desired
	known := controller.Remember[memory](pass)
	known.findings, known.moved = findings{helmChart: hr.Status.HelmChart}, known.moved && isRenamed(hr)
	invalid := cmp.Or(pass.Undecodable(), f.describeWithinLimits(hr, desired))
	desired.Memo = memoOf(&hr.Status)
	offerRemedies(pass)
	if fields := f.unhonoured(hr); len(fields) > 0 {
		pass.Notice(reasonUnhonoured, unhonouredMessage(fields))
	}
	switch {
	case desired.Deletion != nil:
		pass.AwaitDependents(ctx, func(dependent client.Object) bool { return dependent.GetDeletionTimestamp() != nil })
	case hr.Spec.Suspend:
	case isRenamed(hr):
		stallOnRename(pass)
	case invalid != nil:
		pass.Invalid(invalid)
	default:
		if pass.Preview == nil {
			f.yieldToRivals(ctx, pass)
		}
		f.useChart(ctx, pass)
		useValues(ctx, pass)
		pass.AwaitDependencies(ctx, f.readinessFor(hr))
		desired.Adopt.MadeFromInputs = func(payload *record.Payload) bool { return isInSync(hr, desired, payload) }
		desired.Adopt.IsUntouched = func(payload *record.Payload) bool { return isProven(&hr.Status, payload) }
	}
	// Flux reads values with the controller's rights, so the account comes after them.
	if err := f.connect(ctx, pass); err != nil {
		return err
	}
	if hr.GetUpgrade().PreserveValues && desired.Values != nil {
		preserveValues(ctx, pass)
	}
	return nil
}

func (f *frontEnd) connect(ctx context.Context, pass *controller.Pass) error {
	spec := &asHelmRelease(pass.Object).Spec
	account := cmp.Or(spec.ServiceAccountName, f.DefaultServiceAccount)
	// Only an account beside the records is no more than whoever can write them already has.
	pass.Desired.VerifyRecords = account == "" || spec.KubeConfig != nil || pass.Desired.Storage().Namespace != pass.Object.GetNamespace()
	switch remote := spec.KubeConfig; {
	case remote == nil:
		if account != "" {
			pass.ActAs(account)
		}
		return nil
	case remote.SecretRef == nil || remote.ConfigMapRef != nil:
		return errors.New("spec.kubeConfig.configMapRef is not supported: give a kubeconfig in spec.kubeConfig.secretRef")
	default:
		return pass.UseCluster(ctx, controller.Remote{
			Secret: remote.SecretRef.Name, Key: remote.SecretRef.Key, ServiceAccount: account, AlwaysVerify: !f.InsecureKubeconfigTLS,
		})
	}
}

func reconcileCommand(object client.Object, option string) string {
	return "flux reconcile helmrelease " + object.GetName() + " -n " + object.GetNamespace() + " " + option
}

func offerRemedies(pass *controller.Pass) {
	patch := func(field, value string) string {
		both := `{"` + field + `":` + value + `}`
		return "kubectl patch " + pass.KubectlSubject() + ` --type merge -p '{"spec":{"install":` + both + `,"upgrade":` + both + `}}'`
	}
	remedies := &pass.Desired.Remedies
	remedies.Retry = reconcileCommand(pass.Object, "--reset")
	remedies.Adopt, remedies.SkipWait = patch("disableTakeOwnership", "false"), patch("disableWait", "true")
}

// Step implements controller.Interceptor.
func (f *frontEnd) Step(ctx context.Context, pass *controller.Pass, step func() intent.Outcome) intent.Outcome {
	hr, deletion := asHelmRelease(pass.Object), pass.Desired.Deletion
	if deletion == nil && !pass.Desired.Suspend && isRenamed(hr) {
		return stepAside(ctx, pass, step)
	}
	outcome := step()
	if outcome.Condition == intent.Gone && !deletion.Orphan {
		if err := f.deleteHelmCharts(ctx, hr); err != nil {
			outcome.Verdict = intent.Verdict{Reason: meta.ProgressingWithRetryReason, Message: err.Error() + ".", Next: retryPause}
		}
	}
	return outcome
}
