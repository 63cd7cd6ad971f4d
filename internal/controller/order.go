package controller

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/kube"
)

// settle is how long an object with dependencies waits after a change. Objects
// that are applied together arrive one by one, and its dependency may be next.
const settle = time.Second

// DependsOnAnnotation is a YAML list of Dependency, which adds to those of the spec.
const DependsOnAnnotation = annotationPrefix + "depends-on"

const (
	mostDependencies = 64
	// accessLasts is how long the right to read a dependency is taken to hold, and accessRetry when a refusal is asked about again.
	accessLasts = time.Minute
	accessRetry = 10 * time.Second
)

// Dependency is another object of the same kind, which has to be ready first.
type Dependency struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace,omitempty"`
	// SameVersion says that it must also have deployed the version of the chart that is wanted.
	SameVersion bool `json:"sameVersion,omitempty"`
}

func (d Dependency) key() types.NamespacedName {
	return types.NamespacedName{Namespace: d.Namespace, Name: d.Name}
}

func parseDependencies(text string) ([]Dependency, error) {
	dependencies, err := parseList[Dependency](text)
	if len(dependencies) > mostDependencies {
		return nil, fmt.Errorf("the limit is %d dependencies", mostDependencies)
	}
	for _, d := range dependencies {
		if len(validation.IsDNS1123Subdomain(d.Name))+len(validation.IsDNS1123Label(cmp.Or(d.Namespace, metav1.NamespaceDefault))) > 0 {
			return nil, fmt.Errorf("%.80q is not the name of an object", strings.TrimPrefix(d.key().String(), "/"))
		}
	}
	return dependencies, err
}

// dependenciesOf returns those of the spec and of the annotation, each with its namespace.
func (l *loop) dependenciesOf(object client.Object) (all []Dependency) {
	if ordered, ok := l.front.(Ordered); ok {
		all = ordered.DependsOn(object)
	}
	if text, ok := object.GetAnnotations()[DependsOnAnnotation]; ok {
		annotated, _ := parseDependencies(text) // a malformed one makes the object invalid
		all = append(all, annotated...)
	}
	for i := range all {
		all[i].Namespace = cmp.Or(all[i].Namespace, object.GetNamespace())
	}
	return all
}

// AwaitDependencies puts an obstacle in the way while an object that this one depends on is missing, is not
// ready by the front end's judgement, or has yet to deploy the same version. Call it once the chart is set.
func (p *Pass) AwaitDependencies(ctx context.Context, isReady func(dependency client.Object) (bool, error)) {
	dependencies := p.loop.dependenciesOf(p.Object)
	if len(dependencies) == 0 || p.Preview != nil {
		return
	}
	for _, dependency := range dependencies {
		if err := p.checkAccess(ctx, dependency); err != nil {
			message := fmt.Sprintf("The dependency %s cannot be read: %v.", dependency.key(), err)
			p.Obstruct(&intent.Obstacle{Reason: intent.ReasonDependencyNotReady, Message: message, Stalled: apierrors.IsForbidden(err), Retry: accessRetry})
			return
		}
	}
	key := client.ObjectKeyFromObject(p.Object)
	if cycle := p.loop.graph.path(key, key); cycle != nil {
		message := fmt.Sprintf("These depend on one another: %s -> %s.", p.shortNames([]types.NamespacedName{key}, ""), p.shortNames(cycle, " -> "))
		p.Obstruct(&intent.Obstacle{Reason: intent.ReasonDependencyCycle, Message: message, Stalled: true})
		return
	}
	for _, dependency := range dependencies {
		if state, patient := p.whyNotReady(ctx, dependency, isReady); state != "" {
			message := fmt.Sprintf("Waiting for the dependency %s, which %s.", p.shortNames([]types.NamespacedName{dependency.key()}, ""), state)
			p.Obstruct(&intent.Obstacle{Reason: intent.ReasonDependencyNotReady, Message: message, Patient: patient})
			return
		}
	}
	if left := settle - time.Since(p.state.generationSince); left > 0 {
		p.Obstruct(&intent.Obstacle{Reason: intent.ReasonProgressing, Message: "Checking its dependencies.", Retry: left})
	}
}

// whyNotReady returns a clause, or "" if the dependency is met. patient says that it is on its way.
func (p *Pass) whyNotReady(ctx context.Context, wanted Dependency, isReady func(client.Object) (bool, error)) (state string, patient bool) {
	ready := false
	dependency, err := p.readDependency(ctx, wanted)
	if err == nil {
		ready, err = isReady(dependency)
	}
	switch chart := p.Desired.Chart; {
	case apierrors.IsNotFound(err):
		return "does not exist", false
	case err != nil:
		return "cannot be judged: " + err.Error(), false
	case !ready:
		return "is not Ready", meta.IsStatusConditionTrue(conditionsOf(dependency), ConditionReconciling)
	case wanted.SameVersion && chart != nil && p.loop.front.DeployedVersion(dependency) != chart.Helm.Metadata.Version:
		return fmt.Sprintf("has deployed version %.100q and not %.100q", p.loop.front.DeployedVersion(dependency), chart.Helm.Metadata.Version), false
	}
	return "", false
}

// readDependency returns an object that must not be changed.
func (p *Pass) readDependency(ctx context.Context, wanted Dependency) (client.Object, error) {
	dependency := p.loop.front.NewObject()
	if p.Preview != nil {
		_, err := p.Home.Get(ctx, kube.NewRef(p.loop.front.Kind(), wanted.Namespace, wanted.Name), dependency)
		return dependency, err
	}
	return dependency, p.loop.Manager.GetCache().Get(ctx, wanted.key(), dependency, client.UnsafeDisableDeepCopy)
}

// checkAccess fails unless the release's account may read a dependency in another namespace. The cache would show it any.
func (p *Pass) checkAccess(ctx context.Context, dependency Dependency) error {
	key := dependency.key()
	if key.Namespace == p.Object.GetNamespace() || p.Home.Account.IsOwn() || time.Since(p.state.mayRead[key]) < accessLasts {
		return nil
	}
	if _, err := p.Home.Metadata(ctx, kube.NewRef(p.loop.front.Kind(), key.Namespace, key.Name)); err != nil {
		return err
	}
	if p.state.mayRead == nil {
		p.state.mayRead = map[types.NamespacedName]time.Time{}
	}
	p.state.mayRead[key] = time.Now()
	return nil
}

// versionToFollow returns the chart version that the first dependency with SameVersion has deployed, or "".
func (p *Pass) versionToFollow(ctx context.Context) string {
	for _, wanted := range p.loop.dependenciesOf(p.Object) {
		if !wanted.SameVersion || p.checkAccess(ctx, wanted) != nil {
			continue
		}
		if dependency, err := p.readDependency(ctx, wanted); err == nil {
			return p.loop.front.DeployedVersion(dependency)
		}
	}
	return ""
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
