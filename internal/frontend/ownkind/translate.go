package ownkind

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/windvane-dev/windvane/internal/controller"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
	"github.com/windvane-dev/windvane/internal/render"
)

const (
	sdkPrefix = "helm.sdk.operatorframework.io/"
	// ChartLabel is on all that operator-sdk applies, and its watches select by it.
	ChartLabel = sdkPrefix + "chart"

	// valuesRetry is when to ask a failed translator again, unless something that it read changes first.
	valuesRetry = 10 * time.Second
)

// Translate implements controller.FrontEnd.
func (f *frontEnd) Translate(ctx context.Context, pass *controller.Pass) error {
	object, desired := asUnstructured(pass.Object), &pass.Desired
	status, err := f.trustedStatus(ctx, pass)
	controller.Remember[memory](pass).untranslated = nil
	if err != nil {
		controller.Remember[memory](pass).untranslated = &intent.Verdict{Reason: intent.ReasonRetrying, Message: err.Error() + ".", Next: shortestPause}
		return nil //nolint:nilerr // Step reports it
	}
	saved := savedIn(status)
	f.setDefaults(object, desired)
	desired.Memo = saved.memo()
	var access Access
	invalid := f.config.Configure(ctx, object, &access, desired)
	if invalid != nil && !errors.Is(invalid, ErrBadOption) {
		controller.Remember[memory](pass).untranslated = &intent.Verdict{Condition: intent.Stalled, Reason: intent.ReasonInvalidSpec, Message: invalid.Error() + "."}
		return nil
	}
	invalid = cmp.Or(saved.keepRelease(&desired.Release), invalid)
	if desired.Release.Namespace == "" {
		return errors.New("the object is cluster-scoped, and the operator names no namespace for its release")
	}
	desired.Adopt.Inherited = wasRunByOriginal(status, desired.Release.Name) || saved.Inherited == desired.Release.Name
	readOperations(pass)
	if err := actAs(ctx, pass, access); err != nil {
		return err
	}
	f.schedule(pass)
	f.useValues(ctx, pass)
	if desired.Deletion == nil {
		pass.AwaitDependencies(ctx, controller.SaysReady)
	}
	if invalid != nil {
		pass.Invalid(invalid)
	}
	return nil
}

// trustedStatus is nil if the object's own writer can set the status, and so make a forged record trusted.
func (f *frontEnd) trustedStatus(ctx context.Context, pass *controller.Pass) (map[string]any, error) {
	resource, err := f.own.Resource(ctx, f.config.Kind)
	if err != nil {
		return nil, err
	} else if !f.own.HasStatus(resource) {
		pass.Notice("NoStatusSubresource", "The status is neither read nor written, since the CRD has no status subresource.")
		return nil, nil
	}
	return statusOf(asUnstructured(pass.Object)), nil
}

func (f *frontEnd) setDefaults(object *unstructured.Unstructured, desired *intent.Desired) {
	desired.Release = kube.Release{Namespace: object.GetNamespace(), Name: record.ReleaseName(object.GetName())}
	desired.Chart, desired.Render.Helm3Layout = f.config.Chart, true
	// As in the originals, nothing waits for readiness, hooks have no deadline, and crds/ is only created.
	desired.Operation = intent.Operation{Timeout: intent.DefaultTimeout, CRDs: intent.CreateCRDs}
	desired.Policy = intent.Policy{StalePendingAfter: intent.DefaultStalePendingAfter, MaxHistory: intent.DefaultMaxHistory, VerifyRecords: true}
	desired.Marks.Owner, desired.Marks.OwnerNamespace = metav1.NewControllerRef(object, f.config.Kind), object.GetNamespace()
	desired.Marks.Annotations = map[string]string{
		"operator-sdk/primary-resource":      object.GetNamespace() + "/" + object.GetName(),
		"operator-sdk/primary-resource-type": f.config.Kind.GroupKind().String(),
	}
}

// wasRunByOriginal goes by the manifest in the status, which only the originals write.
func wasRunByOriginal(status map[string]any, release string) bool {
	deployed, _ := status[deployedReleaseField].(map[string]any)
	return deployed["name"] == release && deployed["manifest"] != nil
}

// readOperations lays the originals' annotations over each action.
func readOperations(pass *controller.Pass) {
	desired := &pass.Desired
	desired.Overrides = map[record.Action]intent.Operation{}
	for _, action := range []record.Action{record.Install, record.Upgrade, record.Uninstall} {
		operation, prefix := desired.Operation, sdkPrefix+string(action)
		operation.SkipHooks, _ = controller.Annotation(pass, prefix+"-disable-hooks", strconv.ParseBool)
		operation.Description = pass.Object.GetAnnotations()[prefix+"-description"]
		if action == record.Uninstall {
			if wait, ok := controller.Annotation(pass, prefix+"-wait", strconv.ParseBool); ok {
				operation.Wait = wait
			}
		}
		desired.Overrides[action] = operation
	}
}

// schedule arranges for what is done once each period.
func (f *frontEnd) schedule(pass *controller.Pass) {
	period, annotated := controller.Annotation(pass, sdkPrefix+"reconcile-period", time.ParseDuration)
	if !annotated {
		period = f.config.Period
	}
	pass.After(period)
	if f.config.FollowLookups {
		pass.Desired.RecheckLookups = max(period, 0)
	}
	if !f.config.Unwatched {
		return
	}
	pass.Desired.IgnoreHealth = true
	remembered := controller.Remember[memory](pass)
	if left := period - time.Since(remembered.repaired); remembered.repaired.IsZero() || (period > 0 && left <= 0) {
		remembered.repaired = time.Now()
	} else {
		pass.Desired.Drift = intent.IgnoreDrift
		pass.After(left)
	}
}

func actAs(ctx context.Context, pass *controller.Pass, access Access) error {
	if access.ServiceAccount != "" {
		account := kube.Account{Namespace: cmp.Or(pass.Object.GetNamespace(), pass.Desired.Release.Namespace), Name: access.ServiceAccount}
		pass.Home = pass.Home.Watcher.View(pass.Home.As(account))
		pass.Target = pass.Home
	}
	if access.KubeconfigSecret == "" {
		return nil
	}
	pass.Desired.Marks.Owner = nil // the other cluster would not find the owner, and collect all as garbage
	return pass.UseCluster(ctx, controller.Remote{Secret: access.KubeconfigSecret})
}

// useValues also serves a deletion, which needs values to check a record before running its hooks.
func (f *frontEnd) useValues(ctx context.Context, pass *controller.Pass) {
	object, inputs := asUnstructured(pass.Object), newInputs(pass)
	var values map[string]any
	var err error
	if f.config.Values == nil {
		if values, err = specOf(object); err != nil {
			pass.Invalid(err)
			return
		}
	} else {
		values, err = f.config.Values(ctx, object, inputs)
	}
	pass.Desired.Secrets = append(pass.Desired.Secrets, inputs.secretValues()...)
	if err != nil {
		verdict := inputs.verdict(intent.ReasonValuesUnavailable, "Translating the values", err, valuesRetry)
		pass.Obstruct(obstacleOf(verdict))
		pass.After(verdict.Next)
		return
	}
	pass.Desired.Values = render.MergeValues(values, f.config.Overrides)
}

// specOf returns an object's spec, which is shared with it, or nil if it has none.
func specOf(object *unstructured.Unstructured) (map[string]any, error) {
	spec, isMap := object.Object["spec"].(map[string]any)
	if !isMap && object.Object["spec"] != nil {
		return nil, fmt.Errorf("the spec is a %T, and not a map of values", object.Object["spec"])
	}
	return spec, nil
}
