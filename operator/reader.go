package operator

import (
	"context"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/windvane-dev/windvane/internal/frontend/ownkind"
	"github.com/windvane-dev/windvane/internal/kube"
)

// reader is a client.Reader that, unlike the manager's, caches no more than the objects that are asked for.
type reader struct {
	inputs *ownkind.Inputs
	scheme *runtime.Scheme
}

func (r reader) Get(ctx context.Context, key client.ObjectKey, object client.Object, _ ...client.GetOption) error {
	kind, err := apiutil.GVKForObject(object, r.scheme)
	if err != nil {
		return err
	}
	body, err := r.inputs.Get(ctx, kind, key.Namespace, key.Name)
	if err != nil {
		return err
	}
	return replace(object, body)
}

func (r reader) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	kind, err := apiutil.GVKForObject(list, r.scheme)
	if err != nil {
		return err
	}
	options := new(client.ListOptions).ApplyOptions(opts)
	selectors := options.AsListOptions()
	query := kube.Query{Namespace: options.Namespace, Labels: selectors.LabelSelector, Fields: selectors.FieldSelector, Limit: int(options.Limit)}
	items, err := r.inputs.List(ctx, kind.GroupVersion().WithKind(strings.TrimSuffix(kind.Kind, "List")), query)
	if err != nil {
		return err
	}
	return replace(list, map[string]any{"apiVersion": kind.GroupVersion().String(), "kind": kind.Kind, "items": items})
}

// replace leaves nothing of what the object held before.
func replace(object runtime.Object, body map[string]any) error {
	reflect.ValueOf(object).Elem().SetZero()
	return convert(body, object)
}
