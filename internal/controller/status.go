package controller

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"reflect"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/kube"
)

// The condition types of kstatus.
const (
	ConditionReady       = "Ready"
	ConditionReconciling = "Reconciling"
	ConditionStalled     = "Stalled"
)

// progressDelay is how long news of mere progress waits to be written. Most
// is overtaken by then, and observedGeneration already shows that work is due.
const progressDelay = time.Second

// SetConditions sets the three kstatus conditions from a verdict.
func SetConditions(conditions *[]metav1.Condition, verdict intent.Verdict, generation int64) {
	for _, c := range []struct {
		name  string
		state intent.Condition
	}{{ConditionReady, intent.Ready}, {ConditionReconciling, intent.Working}, {ConditionStalled, intent.Stalled}} {
		condition := metav1.Condition{Type: c.name, Status: metav1.ConditionFalse, Reason: verdict.Reason, ObservedGeneration: generation}
		if verdict.Condition == c.state {
			condition.Status = metav1.ConditionTrue
		}
		if verdict.Condition == c.state || c.name == ConditionReady {
			condition.Message = verdict.Message
		}
		meta.SetStatusCondition(conditions, condition)
	}
}

// IsReady reports whether conditions say Ready of the given generation.
func IsReady(conditions []metav1.Condition, generation int64) bool {
	ready := meta.FindStatusCondition(conditions, ConditionReady)
	return ready != nil && ready.Status == metav1.ConditionTrue && ready.ObservedGeneration == generation
}

// SaysReady reports whether the status of an object of any kind says Ready: of its present generation, unless its schema drops that.
func SaysReady(object client.Object) (bool, error) {
	conditions := conditionsOf(object)
	return IsReady(conditions, object.GetGeneration()) || IsReady(conditions, 0), nil
}

func saysPlanWaits(object client.Object) bool {
	ready := meta.FindStatusCondition(conditionsOf(object), ConditionReady)
	return ready != nil && intent.WaitingDigest(ready.Message) != ""
}

// conditionsOf returns an object's conditions, as far as they have the usual shape.
func conditionsOf(object client.Object) []metav1.Condition {
	var status struct{ Conditions []metav1.Condition }
	if text, err := statusJSON(object); err == nil {
		_ = json.Unmarshal(text, &status) // an author's own may have any shape, and the rest are still read
	}
	return status.Conditions
}

// statusMemory keeps status writes few.
type statusMemory struct {
	// delayedSince is when news of progress was first held back.
	delayedSince time.Time
	// patch is the last one sent, and resourceVersion what it led to. A strict
	// schema drops fields, so the same patch would otherwise be sent for ever.
	patch           [sha256.Size]byte
	resourceVersion string
	// showsMissingInput says that the status blames a chart, values or a cluster that could not be had.
	showsMissingInput bool
	// foundReady says that the status said Ready when this process first saw the object, and nothing has been deployed since.
	foundReady bool
	// state and stalledFor are as last reported, and notices those announced.
	state      string
	stalledFor string
	notices    map[string]bool
}

func isMissingInput(reason string) bool {
	return reason == intent.ReasonChartUnavailable || reason == intent.ReasonValuesUnavailable || reason == intent.ReasonClusterUnavailable
}

// withdrawMissingInput spends one pass on taking a past error out of the status. Otherwise
// it would stay there for all of the next step, which renders and applies the chart.
func (p *Pass) withdrawMissingInput() {
	if p.state.status.showsMissingInput && p.Desired.Obstacle == nil && p.Desired.Deletion == nil {
		p.Obstruct(&intent.Obstacle{Reason: intent.ReasonProgressing, Message: "The inputs are available now."})
		p.After(time.Millisecond)
	}
}

// writeStatus sends what has changed in the status. It cannot touch the spec, nor conflict with an edit of that.
func (p *Pass) writeStatus(ctx context.Context, outcome *intent.Outcome) error {
	memory := &p.state.status
	if outcome.Condition == intent.Working && (!memory.showsMissingInput || isMissingInput(outcome.Reason)) {
		if memory.delayedSince.IsZero() {
			memory.delayedSince = time.Now()
		}
		if left := progressDelay - time.Since(memory.delayedSince); left > 0 {
			p.After(left)
			return nil
		}
	}
	memory.delayedSince, memory.showsMissingInput = time.Time{}, isMissingInput(outcome.Reason)
	updated := copyOf(p.Object)
	if err := p.loop.front.Report(ctx, p, outcome, updated); err != nil {
		return err
	}
	patch, err := statusPatch(p.Object, updated)
	if err != nil || patch == nil || (sha256.Sum256(patch) == memory.patch && p.Object.GetResourceVersion() == memory.resourceVersion) {
		return err
	}
	resourceVersion, err := p.own().Amend(ctx, p.ref(), statusWrite(p.Object, updated, patch))
	if apierrors.IsNotFound(err) && p.Desired.Deletion != nil {
		return nil
	} else if err != nil {
		return fmt.Errorf("writing the status: %w", err)
	}
	p.wrote(updated, resourceVersion)
	memory.patch, memory.resourceVersion = sha256.Sum256(patch), resourceVersion
	return nil
}

// statusWrite is a merge patch, except for a kind with no Go type. That is an
// author's, whose own code may write the status too, and a merge patch would
// replace the whole list of conditions: so it fails if the status has changed.
func statusWrite(before, after client.Object, patch json.RawMessage) kube.Write {
	write := kube.Write{Patch: types.MergePatchType, Subresource: "status", Manager: fieldManager, Body: statusBody{
		Metadata: metav1.ObjectMeta{UID: before.GetUID()}, Status: patch,
	}}
	old, shared := before.(*unstructured.Unstructured)
	if updated, ok := after.(*unstructured.Unstructured); ok && shared {
		write.Patch, write.Body = types.JSONPatchType, []patchOperation{
			{"test", "/metadata/uid", old.GetUID()},
			{"test", "/status", old.Object["status"]},
			{"add", "/status", updated.Object["status"]},
		}
	}
	return write
}

type statusBody struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Status   json.RawMessage   `json:"status"`
}

// statusPatch returns nil if the two statuses are the same.
func statusPatch(before, after client.Object) (json.RawMessage, error) {
	var statuses [2][]byte
	for i, object := range []client.Object{before, after} {
		var err error
		if statuses[i], err = statusJSON(object); err != nil {
			return nil, err
		}
	}
	if string(statuses[0]) == string(statuses[1]) {
		return nil, nil
	}
	patch, err := jsonpatch.CreateMergePatch(statuses[0], statuses[1])
	if string(patch) == "{}" {
		return nil, err
	}
	return patch, err
}

// statusJSON encodes the status alone: the spec may hold a megabyte of values.
func statusJSON(object client.Object) ([]byte, error) {
	var status any
	if u, ok := object.(*unstructured.Unstructured); ok {
		status = u.Object["status"]
	} else if field := reflect.ValueOf(object).Elem().FieldByName("Status"); field.IsValid() {
		status = field.Addr().Interface()
	}
	text, err := json.Marshal(status)
	if string(text) == "null" {
		return []byte("{}"), err
	}
	return text, err
}
