package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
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

// queuePaths points to those of a Job's stated fields that a queue changes to start or stop it. They are never drift:
// a repair would suspend a Job that is at work, or start one out of its turn.
func queuePaths(object *Object) []string {
	if !object.Ref.Is(kube.Job) {
		return nil
	}
	return slices.DeleteFunc([]string{"/spec/suspend", "/spec/template/spec/nodeSelector", "/spec/template/spec/tolerations"}, func(path string) bool {
		_, stated := lookUp(object.Body, path)
		return !stated
	})
}

// TTL returns a Job's ttlSecondsAfterFinished, or nil if it has none.
func (o *Object) TTL() *int64 {
	if ttl, has := o.Field("spec", "ttlSecondsAfterFinished").(int64); has && o.Ref.Is(kube.Job) {
		return &ttl
	}
	return nil
}

// WithTTL returns a copy of a Job with another TTL, or with nil none.
func (o *Object) WithTTL(ttl *int64) *Object {
	job := o.Clone()
	job.Remove("spec", "ttlSecondsAfterFinished")
	if ttl != nil {
		job.Set(*ttl, "spec", "ttlSecondsAfterFinished")
	}
	return job
}

// MayBePolicy reports whether a new object was refused for what it holds, so that the cluster may take it in another form.
func MayBePolicy(err error) bool {
	return kube.IsRefusal(err) && !kube.IsGone(err) && !kube.IsDenied(err, "create") && !kube.IsNamespaceTerminating(err)
}

// putWithholdingTTL is put, but makes a Job without its TTL where the cluster allows that. The TTL could
// remove the Job before the journal says that it was made, or before its failure is seen.
func (w *writer) putWithholdingTTL(ctx context.Context, object *Object, current *liveBody) error {
	ttl, isNew := object.TTL(), current.live == nil
	if ttl == nil || (!isNew && current.live.TTLWithheld == "") {
		return w.put(ctx, object, current)
	}
	if may, err := w.View.MayChange(ctx, object.Ref); err != nil {
		return err
	} else if may {
		job := object.WithTTL(nil)
		job.Set(fmt.Sprintf("%d/%d", w.revision, *ttl), "metadata", "annotations", kube.TTLWithheldAnnotation)
		if err := w.put(ctx, job, current); !isNew || !MayBePolicy(err) {
			return err
		}
	}
	return w.put(ctx, object, current)
}

// isSpent reports whether a Job or Pod has ended as a hook, or is there only because an earlier revision withheld its TTL.
func (w *writer) isSpent(live *kube.Live) bool {
	maker, _, withheld := strings.Cut(live.TTLWithheld, "/")
	return live.Readiness.Run.Ended() && (w.IsHookCopy(live) || (withheld && maker != strconv.Itoa(w.revision)))
}

// RestoreTTLs gives the Jobs that chosen picks the TTLs that were withheld. Before
// the first, it calls save, after which nothing may apply them again. It tells refused of each that stays without.
func (t *Target) RestoreTTLs(ctx context.Context, inventory []record.Entry, chosen func(kube.Ref, *kube.Live) bool, save func() error, refused func(*TTLRefusedError)) error {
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
		live, err = t.restoreTTL(ctx, entry.Ref, live)
		if refusal, ok := errors.AsType[*TTLRefusedError](err); ok {
			refused(refusal)
			continue
		} else if err != nil {
			return err
		}
		inventory[i] = entry.Seen(live)
	}
	return nil
}

func (t *Target) restoreTTL(ctx context.Context, ref kube.Ref, live *kube.Live) (*kube.Live, error) {
	_, seconds, _ := strings.Cut(live.TTLWithheld, "/")
	if ttl, err := strconv.ParseInt(seconds, 10, 32); err == nil {
		return t.GiveTTL(ctx, ref, live, ttl, false)
	}
	return live, nil // someone has edited the annotation
}

// TTLRefusedError says that a Job stays, since the cluster refuses the change that would give it its TTL.
type TTLRefusedError struct {
	Ref   kube.Ref
	UID   types.UID
	Cause error
}

func (e *TTLRefusedError) Error() string {
	return fmt.Sprintf("%s will not expire, since setting its ttlSecondsAfterFinished was refused: %v", e.Ref, e.Cause)
}

// GiveTTL gives the very Job that live describes the TTL that was withheld, and returns it as it was last seen.
// Where that is refused, it deletes a Job whose time is up, and returns a *TTLRefusedError for any other.
// knownEnded says that the Job has ended, though its status may not show that yet.
func (t *Target) GiveTTL(ctx context.Context, ref kube.Ref, live *kube.Live, ttl int64, knownEnded bool) (*kube.Live, error) {
	given, refusal := t.View.Write(ctx, ref, kube.Write{Patch: types.MergePatchType, Body: map[string]any{
		"metadata": map[string]any{"uid": live.UID, "annotations": map[string]any{kube.TTLWithheldAnnotation: nil}},
		"spec":     map[string]any{"ttlSecondsAfterFinished": ttl},
	}})
	if refusal == nil {
		return given, nil
	}
	switch now, err := t.View.Fresh(ctx, ref); {
	case err != nil:
		return nil, err
	case now == nil || now.UID != live.UID:
		return live, nil
	case !kube.IsRefusal(refusal):
		return nil, Explain(ref, refusal)
	case knownEnded && ttl == 0, now.Readiness.Run.Ended() && (ttl == 0 || time.Since(now.Written) >= time.Duration(ttl)*time.Second):
		if err := t.View.Delete(ctx, ref, now); !kube.IsRefusal(err) {
			return live, err
		}
	}
	return nil, &TTLRefusedError{ref, live.UID, refusal}
}
