package apply

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/windvane-dev/windvane/internal/kube"
)

// Former returns an object as the earlier revisions that may have written it had it, marked. They are the
// proof of which fields are the release's to remove: field managers are not, since a restore rewrites them.
type Former func(context.Context, kube.Ref) ([]*Object, error)

func noFormer(context.Context, kube.Ref) ([]*Object, error) { return nil, nil }

// removableFormer returns an object's former versions without the fields that are left to others.
func (w *writer) removableFormer(ctx context.Context, object *Object, live *kube.Live) ([]*Object, error) {
	former, err := w.former(ctx, object.Ref)
	if len(former) == 0 {
		return nil, err
	}
	scaled := false
	if live.Readiness.Replicas != nil && object.Field("spec", "replicas") == nil {
		if scaled, err = w.scalers.scales(ctx, object.Ref, live); err != nil {
			return nil, err
		}
	}
	removable := make([]*Object, len(former))
	for i, version := range former {
		removable[i] = version.Clone()
		if scaled {
			removable[i].Remove("spec", "replicas")
		}
	}
	return removable, nil
}

// dropsWhatApplyWouldKeep reports whether the chart has dropped a field that server-side
// apply may leave: because another manager holds it too, or the API server copies it back.
func (w *writer) dropsWhatApplyWouldKeep(ctx context.Context, object *Object, current *liveBody) (bool, error) {
	if current.live == nil || current.dropped || w.repairing {
		return false, nil
	}
	fields, spec := current.live.Fields, podSpecOf(object)
	losesAccount := fields.NamesAccount && spec != nil && isEmpty(spec["serviceAccountName"])
	// A dry run cannot gather the fields of other Helm tools first, as a write does.
	if !fields.Shared && !losesAccount && (!fields.Scattered || !w.previewing) {
		return false, nil
	}
	former, err := w.removableFormer(ctx, object, current.live)
	if len(former) == 0 {
		return false, err
	}
	body, err := current.read(ctx)
	if body == nil {
		return false, err
	}
	return len(differences(nil, merge(object, former, body.Object), merge(object, nil, body.Object), false)) > 0, nil
}

// needsAnAddress reports whether the chart has stopped making a Service headless. The API server would accept that, and leave it so.
func (w *writer) needsAnAddress(ctx context.Context, object *Object, live *kube.Live) (bool, error) {
	isHeadless := func(service *Object) bool {
		return service.Field("spec", "clusterIP") == corev1.ClusterIPNone || at(service.Field("spec", "clusterIPs"), 0) == corev1.ClusterIPNone
	}
	if live == nil || !live.Headless || isHeadless(object) || object.Field("spec", "type") == string(corev1.ServiceTypeExternalName) {
		return false, nil
	}
	former, err := w.former(ctx, object.Ref)
	return slices.ContainsFunc(former, isHeadless), err
}
