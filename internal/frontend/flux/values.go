package flux

import (
	"context"
	"errors"
	"fmt"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/chartutil"
	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/windvane-dev/windvane/internal/bound"
	"github.com/windvane-dev/windvane/internal/controller"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
	"github.com/windvane-dev/windvane/internal/redact"
	"github.com/windvane-dev/windvane/internal/render"
)

// useValues sets the release's values. The loop checks each source, and learns its
// secrets. Flux's own library then merges them: which of two wins at a target path
// depends on the shape of the values, and a swap must not change that.
func useValues(ctx context.Context, pass *controller.Pass) {
	spec := &asHelmRelease(pass.Object).Spec
	var inline map[string]any
	if spec.Values != nil {
		var err error
		if inline, err = controller.ParseValuesJSON(spec.Values.Raw); errors.Is(err, controller.ErrValuesNotAnObject) {
			pass.Invalid(errors.New("spec.values must be an object"))
			return
		} else if err != nil {
			pass.Invalid(fmt.Errorf("spec.values: %w", err))
			return
		}
	}
	pass.UseValues(ctx, valuesSources(spec, &pass.Desired), inline)
	if pass.Desired.Values == nil || len(spec.ValuesFrom) == 0 {
		return
	}
	values, err := mergeAsFlux(ctx, pass, inline)
	pass.Desired.Values = values
	if err != nil { // its text may quote a secret
		message := "The values cannot be merged."
		if cause, ok := errors.AsType[*chartutil.ErrValuesReference](err); ok {
			message = fmt.Sprintf("The key %q of %s %s cannot be merged into the values.", cause.Key, cause.Kind, cause.Name)
		}
		pass.Obstruct(&intent.Obstacle{Reason: intent.ReasonValuesUnavailable, Message: message, Stalled: true, Retry: retryPause})
	}
}

// mergeTurns bounds the memory of Flux's library, which parses every source again at each pass.
var mergeTurns bound.Turns

func mergeAsFlux(ctx context.Context, pass *controller.Pass, inline map[string]any) (map[string]any, error) {
	references := asHelmRelease(pass.Object).Spec.ValuesFrom
	reader, size := dataReader{data: map[dataKey]map[string][]byte{}}, 0
	for _, from := range references {
		data, err := pass.Data(ctx, corev1.SchemeGroupVersion.WithKind(from.Kind), from.Name)
		if err == nil {
			reader.data[dataKey{from.Kind, from.Name}] = data
		} else if !errors.Is(err, controller.ErrNoSuchInput) {
			return nil, err
		}
		size += len(data[from.GetValuesKey()])
	}
	defer mergeTurns.Take(size)()
	// A target path writes into the inline values.
	return chartutil.ChartValuesFromReferences(ctx, logr.Discard(), reader, pass.Object.GetNamespace(), runtime.DeepCopyJSON(inline), references...)
}

func valuesSources(spec *helmv2.HelmReleaseSpec, desired *intent.Desired) []controller.ValuesSource {
	sources := make([]controller.ValuesSource, len(spec.ValuesFrom))
	for i, from := range spec.ValuesFrom {
		kind, set := corev1.SchemeGroupVersion.WithKind(from.Kind), chartutil.ReplacePathValue
		if from.Literal {
			set = chartutil.ReplacePathLiteralValue
		}
		sources[i] = controller.ValuesSource{
			Kind: kind, Name: from.Name, Key: from.GetValuesKey(), TargetPath: from.TargetPath, Optional: from.Optional, MayAssign: !from.Literal,
			SetAt: func(assignment string, _ map[string]any) error {
				// As in `helm --set`, the text may lose its quotes or become several values, and each is a secret.
				parsed := map[string]any{}
				err := set(parsed, from.TargetPath, assignment[len(from.TargetPath+"="):])
				if kind == kube.Secret {
					desired.Secrets = append(desired.Secrets, redact.Leaves(parsed)...)
				}
				return err
			},
		}
	}
	return sources
}

// dataReader gives Flux's library, which only ever calls Get, the Secrets and ConfigMaps that a pass has read.
type dataReader struct {
	client.Client
	data map[dataKey]map[string][]byte
}

type dataKey struct{ kind, name string }

func (r dataReader) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	found := false
	switch object := into.(type) {
	case *corev1.Secret:
		object.Data, found = r.data[dataKey{kube.Secret.Kind, key.Name}]
	case *corev1.ConfigMap:
		var data map[string][]byte
		data, found = r.data[dataKey{kube.ConfigMap.Kind, key.Name}]
		object.Data = make(map[string]string, len(data))
		for name, text := range data {
			object.Data[name] = string(text)
		}
	}
	if !found {
		return apierrors.NewNotFound(schema.GroupResource{}, key.Name)
	}
	return nil
}

// preservedValues are those of a deployed record.
type preservedValues struct {
	record types.UID
	values map[string]any
}

// preserveValues lays the spec's values over those of the deployed revision.
// Once that result is deployed it gives itself again, so it causes one upgrade.
func preserveValues(ctx context.Context, pass *controller.Pass) {
	desired, known := &pass.Desired, &controller.Remember[memory](pass).preserved
	if err := known.refresh(ctx, pass); err != nil {
		desired.Values = nil
		pass.Obstruct(&intent.Obstacle{Reason: intent.ReasonValuesUnavailable, Message: "The values to preserve: " + err.Error() + ".", Retry: retryPause})
		return
	}
	desired.Values = render.MergeValues(known.values, desired.Values)
	fromSecret := func(from helmv2.ValuesReference) bool { return from.Kind == kube.Secret.Kind }
	if slices.ContainsFunc(asHelmRelease(pass.Object).Spec.ValuesFrom, fromSecret) {
		desired.Secrets = append(desired.Secrets, redact.Leaves(known.values)...) // any may be what a Secret held before
	}
}

func (p *preservedValues) refresh(ctx context.Context, pass *controller.Pass) error {
	history, err := record.Store{View: pass.Target, Release: pass.Desired.Storage()}.History(ctx)
	deployed := history.LastDeployed()
	if deployed == nil {
		*p = preservedValues{}
	} else if deployed.Live.UID != p.record {
		release, err := pass.Record(ctx, deployed)
		if err != nil {
			return err
		}
		*p = preservedValues{deployed.Live.UID, release.Config}
	}
	return err
}
