package operator

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/windvane-dev/windvane/internal/controller"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/frontend/ownkind"
	"github.com/windvane-dev/windvane/internal/render"
	"github.com/windvane-dev/windvane/internal/source"
)

// AnyController is a [Controller] of any type.
type AnyController interface {
	addTo(rt *controller.Runtime) error
	isNamespaced() bool
}

// Add loads the controllers' charts and adds the controllers to a manager.
// Those of one call share their watches, so add all in one, before the manager starts.
//
// From then on, what nests deeper than 1,000 levels is left out of the custom resources that the manager lists
// and watches: one such object would otherwise fail the listing of its whole kind.
func Add(mgr manager.Manager, controllers ...AnyController) error {
	rt, err := controller.NewRuntime(mgr, controller.RuntimeOptions{
		Renderer: discreetRenderer{render.NewInProcess()}, Namespaced: slices.ContainsFunc(controllers, AnyController.isNamespaced),
	})
	if err != nil {
		return err
	}
	for _, c := range controllers {
		if err := c.addTo(rt); err != nil {
			return err
		}
	}
	return nil
}

func (c Controller[T]) isNamespaced() bool { return c.Namespaced }

func (c Controller[T]) addTo(rt *controller.Runtime) error {
	config, err := c.config(rt.Manager.GetScheme())
	if err != nil {
		return fmt.Errorf("the controller for %s: %w", cmp.Or(c.Kind.Kind, reflect.TypeFor[T]().String()), err)
	}
	added, err := ownkind.Serve(rt, config)
	for _, watch := range c.Watches {
		if err == nil {
			err = added.Watch(watch)
		}
	}
	return err
}

func (c Controller[T]) config(scheme *runtime.Scheme) (config ownkind.Config, err error) {
	config = ownkind.Config{
		Name: c.Name, Workers: c.Workers, CountRemote: c.Workers > 0, Selector: c.Selector, Finalizer: ownkind.PluginsFinalizer,
		Period: max(cmp.Or(c.Period, ownkind.DefaultPeriod), 0), Unwatched: c.SkipDependentWatches, FollowLookups: c.FollowLookups,
		Configure: c.configure, Values: c.values(scheme),
		Callbacks: ownkind.Callbacks{
			Before: c.Before.adapt(scheme), After: c.After.adapt(scheme),
			BeforeUninstall: c.BeforeUninstall.adapt(scheme), AfterUninstall: c.AfterUninstall.adapt(scheme),
		},
	}
	if config.Kind, err = c.kind(scheme); err != nil {
		return config, err
	}
	if config.Overrides, err = ownkind.ParseOverrides(c.Overrides); err != nil {
		return config, fmt.Errorf("in Overrides, %w", err)
	}
	if err := c.Options.applyTo(&ownkind.Access{}, &intent.Desired{}); err != nil {
		return config, err
	}
	config.Chart, err = loadChart(c.Files, c.Chart)
	return config, err
}

func (c Controller[T]) kind(scheme *runtime.Scheme) (schema.GroupVersionKind, error) {
	object, err := newObject[T]()
	if err != nil || (c.Kind.Kind != "" && c.Kind.Version != "") {
		return c.Kind, err
	}
	kind, err := apiutil.GVKForObject(object, scheme)
	if err != nil {
		return kind, fmt.Errorf("set Kind, or add the type to the manager's scheme: %w", err)
	}
	return kind, nil
}

func loadChart(files fs.FS, name string) (*source.Chart, error) {
	if name == "" {
		return nil, errors.New(`set Chart to the chart's path; "." is the root of Files`)
	} else if files == nil {
		return source.LoadPath(name)
	}
	name = path.Clean(name)
	info, err := fs.Stat(files, name)
	if err != nil {
		return nil, fmt.Errorf("loading the chart: %w", err)
	}
	if !info.IsDir() {
		archive, err := fs.ReadFile(files, name)
		if err != nil {
			return nil, err
		}
		return source.LoadArchive(archive)
	}
	if files, err = fs.Sub(files, name); err != nil {
		return nil, err
	}
	return source.LoadFS(files)
}

func (c Controller[T]) configure(ctx context.Context, from *unstructured.Unstructured, access *ownkind.Access, desired *intent.Desired) error {
	options := c.Options
	if c.OptionsFor != nil {
		object, err := decode[T](from)
		if err != nil {
			return err
		}
		c.OptionsFor(object, &options)
	}
	if c.PostRender != nil {
		desired.PostRenderers = []render.PostRenderer{postRenderer(func(manifests []byte) ([]byte, error) {
			object, err := decode[T](from)
			if err != nil {
				return nil, err
			}
			return c.PostRender(ctx, object, manifests)
		})}
	}
	return options.applyTo(access, desired)
}

type postRenderer func([]byte) ([]byte, error)

func (p postRenderer) Run(manifests *bytes.Buffer) (*bytes.Buffer, error) {
	rewritten, err := p(manifests.Bytes())
	return bytes.NewBuffer(rewritten), err
}

func (c Controller[T]) values(scheme *runtime.Scheme) ownkind.Translator {
	if c.Values == nil {
		return nil
	}
	return func(ctx context.Context, from *unstructured.Unstructured, inputs *ownkind.Inputs) (map[string]any, error) {
		object, err := decode[T](from)
		if err != nil {
			return nil, err
		}
		translated, err := c.Values(ctx, object, reader{inputs, scheme})
		if err != nil {
			return nil, err
		}
		var values map[string]any
		if err := convert(translated, &values); err != nil {
			return nil, fmt.Errorf("they do not encode as a JSON object: %w", err)
		}
		inputs.Hide(secretsIn(reflect.ValueOf(translated))...)
		return values, nil
	}
}
