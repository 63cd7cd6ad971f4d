package importer

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/windvane-dev/windvane/api/v1alpha1"
	"github.com/windvane-dev/windvane/internal/controller"
	"github.com/windvane-dev/windvane/internal/frontend/fluxsource"
	"github.com/windvane-dev/windvane/internal/frontend/release"
	"github.com/windvane-dev/windvane/internal/redact"
)

// Source is an object of source-controller's that a Release needs beside it. Its spec is copied, whatever its kind.
type Source struct {
	metav1.TypeMeta
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     map[string]any    `json:"spec"`
}

// origin is where a HelmRelease has its chart from.
type origin struct {
	key fluxsource.Key
	// template is the spec of the HelmChart that helm-controller keeps, if it keeps one.
	template *sourcev1.HelmChartSpec
}

// useChartRef leaves the fetching to source-controller. A Release reads only sources of its own namespace, so others are copied there.
func (im *importer) useChartRef(ctx context.Context, d *draft, from origin) (err error) {
	name := from.key.Name
	if from.template == nil {
		name, err = im.localSource(ctx, d, from.key)
	} else {
		// The one that helm-controller keeps is deleted with a HelmRelease that is not suspended.
		var spec map[string]any
		if spec, err = runtime.DefaultUnstructuredConverter.ToUnstructured(from.template); err == nil {
			name = d.Name + "-chart"
			err = im.addSource(ctx, d, from.key, name, spec)
		}
	}
	d.origin, d.Release.Spec.ChartRef = &from, &v1alpha1.ChartRef{Kind: from.key.Kind, Reference: v1alpha1.Reference{Name: name}}
	return err
}

// localSource returns the name of a source, or of its copy, in the Release's namespace.
func (im *importer) localSource(ctx context.Context, d *draft, key fluxsource.Key) (string, error) {
	if key.Namespace == d.Namespace {
		return key.Name, nil
	} else if key.Kind == sourcev1.ExternalArtifactKind {
		return "", fmt.Errorf("%s is in another namespace, and only its own controller can make one here", key)
	}
	var original Source
	if err := im.readSource(ctx, key, &original); err != nil {
		return "", err
	}
	name := key.Namespace + "-" + key.Name
	return name, im.addSource(ctx, d, key, name, original.Spec)
}

var refersToNeighbours = regexp.MustCompile(`"(\w*[sS]ecretRef|serviceAccountName|include)":`)

func (im *importer) addSource(ctx context.Context, d *draft, original fluxsource.Key, name string, spec map[string]any) (err error) {
	if ref, isChart := spec["sourceRef"].(map[string]any); isChart {
		if ref["name"], err = im.localSource(ctx, d, fluxsource.NewKey(fmt.Sprint(ref["kind"]), original.Namespace, fmt.Sprint(ref["name"]))); err != nil {
			return err
		}
	}
	if address, _ := spec["url"].(string); redact.LooksSecret(address) {
		return fmt.Errorf("%s has to be copied to this namespace, and its URL holds a secret", original)
	}
	text, err := json.Marshal(spec)
	if err != nil {
		return err
	}
	key := fluxsource.NewKey(original.Kind, d.Namespace, name)
	var present Source
	live, err := im.client.Get(ctx, key.Ref(), &present)
	if err != nil {
		return err
	}
	for field, value := range spec {
		if live != nil && field != "interval" && !reflect.DeepEqual(present.Spec[field], value) {
			return fmt.Errorf("it needs a %s, and one with another spec exists", key)
		}
	}
	if original.Namespace != d.Namespace && refersToNeighbours.Match(text) {
		d.note("%s is a copy of %s: copy the Secrets, account and repositories that it names too.", key, original)
	}
	d.Sources = append(d.Sources, &Source{
		TypeMeta: metav1.TypeMeta{APIVersion: sourcev1.GroupVersion.String(), Kind: key.Kind},
		Metadata: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}, Spec: spec,
	})
	return nil
}

func (im *importer) readSource(ctx context.Context, key fluxsource.Key, into any) error {
	live, err := im.client.Get(ctx, key.Ref(), into)
	if live == nil && err == nil {
		return fmt.Errorf("its source, %s, does not exist", key)
	}
	return err
}

// frontEnd is the Release's own, but for a source that is not there yet: the one that it is copied from gives the same chart.
type frontEnd struct {
	release.FrontEnd
	origin *origin
}

// Translate implements controller.FrontEnd.
func (f frontEnd) Translate(ctx context.Context, pass *controller.Pass) error {
	err := f.FrontEnd.Translate(ctx, pass)
	if desired := &pass.Desired; err == nil && f.origin != nil && desired.Chart == nil && desired.Values != nil {
		desired.Obstacle = nil
		fluxsource.Source{Key: f.origin.key}.UseProposed(ctx, pass, f.origin.template)
	}
	return err
}
