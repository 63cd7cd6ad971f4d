package apply

import (
	"context"
	"errors"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/windvane-dev/windvane/internal/kube"
)

// Put writes one marked object over whatever is there.
func (t *Target) Put(ctx context.Context, object *Object, live *kube.Live) (*kube.Live, error) {
	live, err := t.newWriter(nil, false).put(ctx, object, live)
	return live, Explain(object.Ref, err)
}

// put writes an object. live is nil if there is none yet.
func (w *writer) put(ctx context.Context, object *Object, live *kube.Live) (*kube.Live, error) {
	current := &liveBody{view: w.View, ref: object.Ref, live: live}
	if live != nil && live.Fields.Scattered && !w.staysClientSide(ctx, object, live) {
		if err := current.gatherFields(ctx); err != nil {
			return nil, err
		}
	}
	var written *kube.Live
	err := w.send(ctx, object, current, func(write kube.Write) (err error) {
		written, err = w.View.Write(ctx, object.Ref, write)
		return err
	})
	if live != nil && isImmutable(err) {
		return nil, w.recreate(ctx, object, current, err)
	}
	if err == nil {
		if kinds := servedKinds(object); len(kinds) > 0 {
			w.View.DefinitionChanged(kinds[0].GroupKind(), live != nil)
		}
	}
	return written, err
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
	return !isImmutable(err) && (isUntypable(err) || apierrors.IsInvalid(err))
}

// send applies server-side. Where that refuses what Helm 3 would have written
// (a repeated env name or port, an unknown field, a null, a default that the
// change makes invalid), it writes the way Helm 3 does.
func (w *writer) send(ctx context.Context, object *Object, current *liveBody, do func(kube.Write) error) error {
	object, err := w.leaveToOthers(ctx, object, current)
	if err != nil {
		return err
	}
	err = do(kube.Write{Patch: types.ApplyPatchType, Body: object.Body})
	if !needsClientSide(err) {
		return err
	}
	if w.View.SchemaMayLag(object.Ref.GroupKind()) {
		// The other way would silently drop a field that the new schema has.
		return &kube.Wait{For: "the API server to use the new schema for " + object.Ref.String(), Poll: 200 * time.Millisecond}
	}
	body, err := current.read(ctx)
	if err != nil {
		return err
	} else if body == nil {
		object = object.Clone()
		object.Remove("metadata", "resourceVersion")
		return do(kube.Write{Body: object.Body})
	}
	patch, err := mergePatch(object, body)
	if err != nil {
		return err
	}
	return do(kube.Write{Patch: types.MergePatchType, Body: patch})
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
	if b.live = live; live != nil {
		b.body = &unstructured.Unstructured{Object: body}
	}
	return b.body, nil
}
