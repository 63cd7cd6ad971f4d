package controller

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/windvane-dev/windvane/internal/engine/intent"
)

// settle is how long an object with dependencies waits after a change. Objects
// that are applied together arrive one by one, and its dependency may be next.
const settle = time.Second

// AwaitDependencies puts an obstacle in the way while an object that this one
// depends on is missing, or not ready by the front end's judgement.
func (p *Pass) AwaitDependencies(ctx context.Context, isReady func(dependency client.Object) (bool, error)) {
	ordered, ok := p.loop.front.(Ordered)
	if !ok || p.Preview != nil || len(ordered.DependsOn(p.Object)) == 0 {
		return
	}
	key := client.ObjectKeyFromObject(p.Object)
	if cycle := p.loop.graph.path(key, key); cycle != nil {
		message := fmt.Sprintf("These depend on one another: %s -> %s.", p.shortNames([]types.NamespacedName{key}, ""), p.shortNames(cycle, " -> "))
		p.Obstruct(&intent.Obstacle{Reason: intent.ReasonDependencyCycle, Message: message, Stalled: true})
		return
	}
	for _, name := range ordered.DependsOn(p.Object) {
		dependency, state, ready := p.loop.front.NewObject(), "is not Ready", false
		err := p.loop.Manager.GetCache().Get(ctx, name, dependency)
		if err == nil {
			ready, err = isReady(dependency)
		}
		if client.IgnoreNotFound(err) != nil {
			state = "cannot be judged: " + err.Error()
		} else if err != nil {
			state = "does not exist"
		}
		if !ready {
			message := fmt.Sprintf("Waiting for the dependency %s, which %s.", p.shortNames([]types.NamespacedName{name}, ""), state)
			p.Obstruct(&intent.Obstacle{Reason: intent.ReasonDependencyNotReady, Message: message, Patient: err == nil && isReconciling(dependency)})
			return
		}
	}
	if left := settle - time.Since(p.state.generationSince); left > 0 {
		p.Obstruct(&intent.Obstacle{Reason: intent.ReasonProgressing, Message: "Checking its dependencies.", Retry: left})
	}
}

// isReconciling reports whether an object is on its way, and so will become Ready or Stalled in its own time.
func isReconciling(object client.Object) bool {
	var status struct{ Conditions []metav1.Condition }
	text, err := statusJSON(object)
	return err == nil && json.Unmarshal(text, &status) == nil && meta.IsStatusConditionTrue(status.Conditions, ConditionReconciling)
}

// AwaitDependents holds a deletion while objects that depend on this one, and that counts picks, exist.
func (p *Pass) AwaitDependents(ctx context.Context, counts func(dependent client.Object) bool) {
	deletion, key := p.Desired.Deletion, client.ObjectKeyFromObject(p.Object)
	if deletion == nil {
		return
	}
	var remaining []types.NamespacedName
	for _, name := range p.loop.graph.dependentsOf(key) {
		dependent := p.loop.front.NewObject()
		inCycle := name == key || p.loop.graph.path(key, name) != nil
		if !inCycle && p.loop.Manager.GetCache().Get(ctx, name, dependent) == nil && counts(dependent) {
			remaining = append(remaining, name)
		}
	}
	if len(remaining) == 0 {
		return
	}
	left := p.Desired.Operation.Timeout - time.Since(deletion.Since)
	deletion.Hold = &intent.Obstacle{
		Reason: intent.ReasonDependentsRemain, Stalled: left <= 0, Retry: max(left, 0),
		Message: fmt.Sprintf("Waiting for what depends on it to be deleted, or to drop the dependency: %s.", p.shortNames(remaining, ", ")),
	}
}

func (p *Pass) shortNames(keys []types.NamespacedName, separator string) string {
	names := make([]string, len(keys))
	for i, key := range keys {
		names[i] = strings.TrimPrefix(key.String(), p.Object.GetNamespace()+"/")
	}
	return strings.Join(names, separator)
}
