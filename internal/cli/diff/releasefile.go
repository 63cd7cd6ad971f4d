package diff

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/windvane-dev/windvane/api/v1alpha1"
	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/controller"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/frontend/release"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
	"github.com/windvane-dev/windvane/internal/source"
)

// File is a file of Releases, with the Secrets and ConfigMaps that would be applied beside them.
type File struct {
	Releases []*apply.Object
	inputs   map[kube.Ref]*apply.Object
}

// ParseFile reads a file's documents. One that names no namespace gets the given one.
func ParseFile(text []byte, namespace string) (*File, error) {
	objects, err := apply.Parse(strings.TrimPrefix(string(text), "\ufeff"))
	if err != nil {
		return nil, err
	}
	file := &File{inputs: map[kube.Ref]*apply.Object{}}
	for _, object := range objects {
		object.Ref.Namespace = cmp.Or(object.Ref.Namespace, namespace)
		switch {
		case object.Ref.Is(kube.Secret), object.Ref.Is(kube.ConfigMap):
			file.inputs[object.Ref] = object
		case object.Ref.Is(release.FrontEnd{}.Kind()):
			body, err := json.Marshal(object.Body)
			if err == nil {
				err = yaml.UnmarshalStrict(body, &v1alpha1.Release{})
			}
			if err != nil {
				return nil, fmt.Errorf("the Release %s: %w", object.Ref.Name, err)
			}
			file.Releases = append(file.Releases, object)
		}
	}
	return file, nil
}

// Warnings say where the file would not have the effect that it seems to ask for.
func (f *File) Warnings() (warnings []string) {
	for _, object := range f.Releases {
		if nulls := nullsIn("spec.values", object.Field("spec", "values")); nulls != nil {
			warnings = append(warnings, fmt.Sprintf("%s: kubectl apply drops the null at %s, so the chart's default stays. To remove it, write spec.values as a string.",
				object.Ref.Name, strings.Join(nulls, ", ")))
		}
	}
	return warnings
}

// inputsFor reads Secrets and ConfigMaps as they would be once the file is applied.
func (f *File) inputsFor(client *kube.Client, namespace string) controller.Inputs {
	live := controller.DirectInputs(client, namespace)
	return controller.Inputs{Namespace: namespace, Data: func(ctx context.Context, kind schema.GroupVersionKind, name string) (map[string][]byte, error) {
		object := f.inputs[kube.NewRef(kind, namespace, name)]
		if object == nil {
			return live.Data(ctx, kind, name)
		}
		text, err := applied(ctx, client, object)
		if err != nil {
			return nil, err
		}
		var body controller.InputBody
		if err := json.Unmarshal(text, &body); err != nil {
			return nil, fmt.Errorf("%s in the file: %w", object.Ref, err)
		}
		data, err := body.Decode(object.Ref)
		if err != nil {
			return nil, fmt.Errorf("%s in the file: %w", object.Ref, err)
		}
		return data, nil
	}}
}

// Describe returns what the controller would want for one of the file's Releases after `kubectl apply`, were it not
// suspended. Secrets and ConfigMaps that the file lacks are read from the cluster, with client's rights.
func (f *File) Describe(ctx context.Context, client *kube.Client, fetcher *source.Fetcher, given *apply.Object) (*intent.Desired, error) {
	text, err := applied(ctx, client, given)
	if err != nil {
		return nil, err
	}
	object := &v1alpha1.Release{}
	if err := json.Unmarshal(text, object); err != nil {
		return nil, err
	}
	object.Namespace = given.Ref.Namespace
	if object.Spec.KubeConfig != nil {
		return nil, errors.New("spec.kubeConfig sends the release to another cluster, which diff does not follow")
	}
	kind := release.FrontEnd{}.Kind()
	desired := &intent.Desired{Owner: record.NewOwner(kind.GroupKind(), object.Namespace, object.Name)}
	desired.Remedies.Adopt = "set spec.adopt"
	if err := release.Describe(object, desired); err != nil {
		return nil, err
	}
	desired.Suspend = false
	live, err := client.Look(ctx, kube.NewRef(kind, object.Namespace, object.Name))
	if err != nil {
		return nil, err
	} else if live != nil {
		desired.Holder.ID = string(live.UID)
	}
	inline, err := release.InlineValues(&object.Spec)
	if err != nil {
		return nil, err
	}
	inputs := f.inputsFor(client, object.Namespace)
	if desired.Values, err = inputs.Values(ctx, release.ValuesSources(&object.Spec), inline, &desired.Secrets); err != nil {
		return nil, err
	}
	from := release.ChartSource(&object.Spec)
	from.Describe(desired)
	if err := inputs.AddCredentials(ctx, &from.Ref, from); err != nil {
		return nil, err
	}
	desired.Chart, err = fetcher.Fetch(ctx, from.Ref)
	return desired, err
}
