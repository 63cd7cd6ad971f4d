package apply

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// RunsToCompletion reports whether the object is a Job, or a Pod that is meant to end.
func (o *Object) RunsToCompletion() bool {
	policy, _ := o.Field("spec", "restartPolicy").(string)
	return o.Ref.Is(kube.Job) || (o.Ref.Is(kube.Pod) && policy != "" && policy != string(corev1.RestartPolicyAlways))
}

// NewEntry returns the inventory's entry for an object that is still to be applied.
func NewEntry(object *Object) record.Entry {
	return record.Entry{Ref: object.Ref, LongRunning: object.Ref.Is(kube.Pod) && !object.RunsToCompletion()}
}

// withholdTTL returns a new Job without its TTL, which could remove it before
// the journal says that it was made, or before its failure is seen.
func (w *writer) withholdTTL(ctx context.Context, object *Object, live *kube.Live) (*Object, error) {
	ttl, has := object.Field("spec", "ttlSecondsAfterFinished").(int64)
	if !has || !object.Ref.Is(kube.Job) || (live != nil && live.TTLWithheld == "") {
		return object, nil
	}
	if may, err := w.View.MayChange(ctx, object.Ref); !may {
		return object, err
	}
	object = object.Clone()
	object.Remove("spec", "ttlSecondsAfterFinished")
	object.Set(fmt.Sprintf("%d/%d", w.revision, ttl), "metadata", "annotations", kube.TTLWithheldAnnotation)
	return object, nil
}

// isSpent reports whether a Job or Pod has ended as a hook, or is there only because an earlier revision withheld its TTL.
func (w *writer) isSpent(live *kube.Live) bool {
	maker, _, withheld := strings.Cut(live.TTLWithheld, "/")
	return live.Readiness.Run.Ended() && (w.IsHookCopy(live) || (withheld && maker != strconv.Itoa(w.revision)))
}

// RestoreTTLs gives the Jobs that chosen picks the TTLs that were withheld. Before
// the first, it calls save, after which nothing may apply them again.
func (t *Target) RestoreTTLs(ctx context.Context, inventory []record.Entry, chosen func(kube.Ref, *kube.Live) bool, save func() error) error {
	saved := false
	for i, entry := range inventory {
		if !entry.Ref.Is(kube.Job) || entry.Applied == "" {
			continue
		}
		live, err := t.View.Object(ctx, entry.Ref)
		if err != nil {
			return err
		} else if live == nil || live.TTLWithheld == "" || !t.Has(live) || !chosen(entry.Ref, live) {
			continue
		}
		if !saved {
			if err := save(); err != nil {
				return err
			}
			saved = true
		}
		if live, err = t.restoreTTL(ctx, entry.Ref, live); err != nil {
			return err
		}
		inventory[i] = entry.Seen(live)
	}
	return nil
}

func (t *Target) restoreTTL(ctx context.Context, ref kube.Ref, live *kube.Live) (*kube.Live, error) {
	_, seconds, _ := strings.Cut(live.TTLWithheld, "/")
	patch := &Object{Body: map[string]any{}}
	patch.Set(live.UID, "metadata", "uid")
	patch.Set(nil, "metadata", "annotations", kube.TTLWithheldAnnotation)
	if ttl, err := strconv.Atoi(seconds); err == nil {
		patch.Set(ttl, "spec", "ttlSecondsAfterFinished")
	}
	restored, err := t.View.Write(ctx, ref, kube.Write{Patch: types.MergePatchType, Body: patch.Body})
	if apierrors.IsNotFound(err) {
		return live, nil
	} else if err != nil {
		return nil, Explain(ref, err)
	}
	return restored, nil
}
