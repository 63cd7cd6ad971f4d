package apply

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/windvane-dev/windvane/internal/kube"
)

// Put writes one marked object over whatever is there.
func (t *Target) Put(ctx context.Context, object *Object, live *kube.Live) (*kube.Live, error) {
	current := &liveBody{view: t.View, ref: object.Ref, live: live}
	if err := t.newWriter(nil, false).put(ctx, object, current); err != nil {
		return nil, Explain(object.Ref, err)
	}
	return current.live, nil
}

// put writes an object, and leaves in current what it has become.
func (w *writer) put(ctx context.Context, object *Object, current *liveBody) error {
	existed := current.live != nil
	if stuck, err := w.needsAnAddress(ctx, object, current.live); err != nil {
		return err
	} else if stuck {
		return w.recreate(ctx, object, current, []string{"spec.clusterIP"})
	}
	err := w.write(ctx, object, current)
	if err == nil && current.dropped {
		err = w.write(ctx, object, current) // server-side now, so that drift shows
	}
	if existed && w.cannotChange(ctx, object, err) {
		return w.recreate(ctx, object, current, immutableFields(object, current.body, err))
	}
	if kinds := ServedKinds(object); err == nil && len(kinds) > 0 && !w.View.DryRunning {
		w.View.DefinitionChanged(kinds[0].GroupKind(), existed)
	}
	return err
}

func (w *writer) write(ctx context.Context, object *Object, current *liveBody) error {
	if live := current.live; live != nil && live.Fields.Scattered && !w.staysClientSide(ctx, object, live) {
		if err := current.gatherFields(ctx); err != nil && !kube.IsDenied(err, "patch") {
			return err
		}
	}
	return w.send(ctx, object, current, func(write kube.Write) error {
		written, err := w.View.Write(ctx, object.Ref, write)
		if err == nil {
			current.live, current.body = written, nil
		}
		return err
	})
}

// staysClientSide reports whether live was written from this very object, and has to be written the same way
// again. That may change nothing, so gathering its fields first would wipe the only sign of how it was written.
func (w *writer) staysClientSide(ctx context.Context, object *Object, live *kube.Live) bool {
	if live.Applied != object.Applied {
		return false
	}
	_, err := w.View.DryRun(ctx, object.Ref, kube.Write{Patch: types.ApplyPatchType, Body: object.Body})
	return needsClientSide(err)
}

// needsClientSide reports whether server-side apply has refused what Helm 3's way may take.
func needsClientSide(err error) bool {
	return isUntypable(err) || apierrors.IsInvalid(err) || kube.IsDenied(err, "patch")
}

// send applies server-side. Where that refuses what Helm 3 would have written (a repeated
// env name or port, an unknown field, a null, a default that the change makes invalid, an
// account that may not patch), or would keep what Helm 3 removes, it writes client-side.
// It succeeds without a call of do only if there is nothing to change.
func (w *writer) send(ctx context.Context, object *Object, current *liveBody, do func(kube.Write) error) error {
	object, err := w.leaveHandedOver(ctx, object, current)
	if err == nil {
		object, err = w.leaveToOthers(ctx, object, current)
	}
	if err != nil {
		return err
	}
	drops, err := w.dropsWhatApplyWouldKeep(ctx, object, current)
	if err != nil {
		return err
	}
	current.dropped = current.dropped || drops
	if !drops {
		if err = do(kube.Write{Patch: types.ApplyPatchType, Body: object.Body}); !needsClientSide(err) {
			return err
		}
	}
	if w.View.SchemaMayLag(object.Ref.GroupKind()) {
		// The other way would silently drop a field that the new schema has.
		return &kube.Wait{For: "the API server to use the new schema for " + object.Ref.String(), Poll: 200 * time.Millisecond}
	}
	return w.sendClientSide(ctx, object, current, do)
}

func (w *writer) sendClientSide(ctx context.Context, object *Object, current *liveBody, do func(kube.Write) error) error {
	body, err := current.read(ctx)
	if err != nil {
		return err
	} else if body == nil {
		object = object.Clone()
		object.Remove("metadata", "resourceVersion")
		return do(kube.Write{Body: object.Body})
	}
	former, err := w.removableFormer(ctx, object, current.live)
	if err != nil {
		return err
	}
	merged := merge(object, former, body.Object)
	err = do(kube.Write{Patch: types.JSONPatchType, Body: replacing(body.Object, merged)})
	if !kube.IsDenied(err, "patch") {
		return err
	}
	seenByHelm := slices.DeleteFunc(former, func(version *Object) bool { return version.Bygone })
	if changesNothing(merge(object, seenByHelm, body.Object), body.Object) {
		return nil // Helm would have sent nothing, and so needs no such right
	}
	return err
}

// patchOperation is one of a JSON patch.
type patchOperation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

// replacing returns the JSON patch that turns live into merged. The metadata always goes with it, for its resourceVersion.
func replacing(live, merged map[string]any) (patch []patchOperation) {
	for key := range live {
		if _, stays := merged[key]; !stays {
			patch = append(patch, patchOperation{Op: "remove", Path: path{}.field(key).pointer()})
		}
	}
	for key, value := range merged {
		if key == "metadata" || !reflect.DeepEqual(value, live[key]) {
			patch = append(patch, patchOperation{"add", path{}.field(key).pointer(), value})
		}
	}
	return patch
}

// changesNothing reports whether two objects differ only in Windvane's digest, and in how they leave fields empty.
func changesNothing(merged, live map[string]any) bool {
	digest := path{}.field("metadata").field("annotations").field(kube.AppliedAnnotation).pointer()
	return !slices.ContainsFunc(differences(nil, merged, live, false), func(at path) bool {
		pointer := at.pointer()
		return pointer != digest && (!isEmpty(follow(merged, pointer)) || !isEmpty(follow(live, pointer)))
	})
}

// isUntypable reports whether server-side apply could not fit the object to
// its schema. The API server gives that a 500 with no reason, so only the text tells.
func isUntypable(err error) bool {
	var status apierrors.APIStatus
	return errors.As(err, &status) && strings.Contains(status.Status().Message, "failed to create typed")
}

// liveBody reads the whole live object when it is first needed; most writes never do.
type liveBody struct {
	view *kube.View
	ref  kube.Ref
	// live is nil if there is no such object.
	live *kube.Live
	body *unstructured.Unstructured
	// filled points to the empty fields of the manifest that others have filled.
	filled []string
	// dropped says that what the chart has dropped has been removed client-side.
	dropped bool
}

func (b *liveBody) read(ctx context.Context) (*unstructured.Unstructured, error) {
	if b.body != nil || b.live == nil {
		return b.body, nil
	}
	var body map[string]any
	live, err := b.view.Get(ctx, b.ref, &body)
	if err != nil {
		return nil, err
	}
	b.live = live
	if live != nil {
		b.body = &unstructured.Unstructured{Object: body}
	}
	return b.body, nil
}
