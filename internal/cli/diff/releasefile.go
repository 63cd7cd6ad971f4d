package diff

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/windvane-dev/windvane/api/v1alpha1"
	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/controller"
	"github.com/windvane-dev/windvane/internal/engine"
	"github.com/windvane-dev/windvane/internal/frontend/release"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
	"github.com/windvane-dev/windvane/internal/source"
)

// ParseReleases returns the Releases among a file's documents. One that names no namespace gets the given one.
func ParseReleases(text []byte, namespace string) ([]*v1alpha1.Release, error) {
	objects, err := apply.Parse(strings.TrimPrefix(string(text), "\ufeff"))
	if err != nil {
		return nil, err
	}
	var releases []*v1alpha1.Release
	for _, object := range objects {
		if !object.Ref.Is(release.FrontEnd{}.Kind()) {
			continue
		}
		found := &v1alpha1.Release{}
		body, err := json.Marshal(object.Body)
		if err == nil {
			err = yaml.UnmarshalStrict(body, found)
		}
		if err != nil {
			return nil, fmt.Errorf("the Release %s: %w", object.Ref.Name, err)
		}
		found.Namespace = cmp.Or(found.Namespace, namespace)
		releases = append(releases, found)
	}
	return releases, nil
}

// Describe returns what the controller would want for a Release, were it not
// suspended. Its Secrets and ConfigMaps are read from the cluster, with client's rights.
func Describe(ctx context.Context, client *kube.Client, fetcher *source.Fetcher, object *v1alpha1.Release) (*engine.Desired, error) {
	if object.Spec.KubeConfig != nil {
		return nil, errors.New("spec.kubeConfig sends the release to another cluster, which diff does not follow")
	}
	kind := release.FrontEnd{}.Kind()
	desired := &engine.Desired{Owner: record.NewOwner(kind.GroupKind(), object.Namespace, object.Name)}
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
	inputs := controller.DirectInputs(client, object.Namespace)
	if desired.Values, err = inputs.Values(ctx, release.ValuesSources(&object.Spec), inline, &desired.Secrets); err != nil {
		return nil, err
	}
	from := release.ChartSource(&object.Spec)
	if err := inputs.AddCredentials(ctx, &from.Ref, from); err != nil {
		return nil, err
	}
	desired.Chart, err = fetcher.Fetch(ctx, from.Ref)
	return desired, err
}
