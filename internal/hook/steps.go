package hook

import (
	"cmp"
	"context"
	"slices"
	"strings"

	helmrelease "helm.sh/helm/v4/pkg/release/v1"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// Step is one object to create for an event.
type Step struct {
	Event helmrelease.HookEvent
	// Index is the step's place in the event's order.
	Index  int
	Hook   *helmrelease.Hook
	Object *apply.Object
}

// Events returns the events that come before and after an action's changes.
func Events(action record.Action) (pre, post helmrelease.HookEvent) {
	switch action {
	case record.Install:
		return helmrelease.HookPreInstall, helmrelease.HookPostInstall
	case record.Rollback:
		return helmrelease.HookPreRollback, helmrelease.HookPostRollback
	case record.Uninstall:
		return helmrelease.HookPreDelete, helmrelease.HookPostDelete
	default:
		return helmrelease.HookPreUpgrade, helmrelease.HookPostUpgrade
	}
}

// Steps returns an event's hooks in Helm's order: by weight, then by name.
// The CRDs among definitions count as served.
func Steps(ctx context.Context, t *apply.Target, hooks []*helmrelease.Hook, event helmrelease.HookEvent, definitions []*apply.Object) ([]Step, error) {
	steps, err := order(hooks, event)
	if err != nil {
		return nil, err
	}
	objects := Objects(steps)
	_, err = apply.Place(ctx, t.View.Cluster, objects, t.Release.Namespace, slices.Concat(definitions, objects))
	return steps, err
}

// order is Steps, with the objects' namespaces as the chart has them.
func order(hooks []*helmrelease.Hook, event helmrelease.HookEvent) ([]Step, error) {
	hooks = slices.DeleteFunc(slices.Clone(hooks), func(h *helmrelease.Hook) bool { return !slices.Contains(h.Events, event) })
	slices.SortStableFunc(hooks, func(a, b *helmrelease.Hook) int {
		return cmp.Or(cmp.Compare(a.Weight, b.Weight), cmp.Compare(a.Name, b.Name))
	})
	var steps []Step
	for _, hook := range hooks {
		objects, err := apply.Parse("# Source: " + hook.Path + "\n" + hook.Manifest)
		if err != nil {
			return nil, err
		}
		for _, object := range objects {
			steps = append(steps, Step{event, len(steps), hook, object})
		}
	}
	return steps, nil
}

// Objects returns the steps' objects.
func Objects(steps []Step) []*apply.Object {
	objects := make([]*apply.Object, len(steps))
	for i, step := range steps {
		objects[i] = step.Object
	}
	return objects
}

func (s Step) hasPolicy(policy helmrelease.HookDeletePolicy) bool {
	return slices.Contains(s.Hook.DeletePolicies, policy) && !s.Object.Ref.Is(kube.CRD)
}

func (s Step) output() record.HookOutput {
	return record.HookOutput{
		OnSuccess: slices.Contains(s.Hook.OutputLogPolicies, helmrelease.HookOutputOnSucceeded),
		OnFailure: slices.Contains(s.Hook.OutputLogPolicies, helmrelease.HookOutputOnFailed),
	}
}

// replacesExisting is Helm's before-hook-creation, which is also its default.
// The default does not reach to data: nobody asked for that to be deleted.
func (s Step) replacesExisting() bool {
	asked := s.askedPolicy()
	if asked == "" {
		return !apply.HoldsData(s.Object.Ref)
	}
	return strings.Contains(asked, string(helmrelease.HookBeforeHookCreation)) && !s.Object.Ref.Is(kube.CRD)
}

// ForbidsReplacing reports whether the chart has chosen a policy that keeps the hook once it has succeeded.
func (s Step) ForbidsReplacing() bool {
	return s.askedPolicy() != "" && !s.replacesExisting() && !s.hasPolicy(helmrelease.HookSucceeded)
}

// askedPolicy reads the annotation, since Helm writes its default into the record.
func (s Step) askedPolicy() string {
	asked, _ := s.Object.Field("metadata", "annotations", helmrelease.HookDeleteAnnotation).(string)
	return strings.ToLower(asked)
}

// CarriesOver reports whether a step that succeeded in an earlier attempt at
// installing must not be done again, once any of the manifest has been applied.
// Such a hook may have made the key that the data is encrypted with.
func (s Step) CarriesOver() bool {
	installOnly := !slices.Contains(s.Hook.Events, helmrelease.HookPreUpgrade) && !slices.Contains(s.Hook.Events, helmrelease.HookPostUpgrade)
	if !installOnly || s.Object.Ref.RunsOnce() {
		return installOnly
	}
	// What has been cleaned up, or only serves a post-install Job that may yet have to run, is made again.
	return !s.hasPolicy(helmrelease.HookSucceeded) && (s.Event == helmrelease.HookPreInstall || s.Object.Ref.Is(kube.Secret))
}

// Counterpart returns the step of an earlier revision that s stands for: the one
// with its name or, since a name may be random, the only one of its kind from its file.
func (s Step) Counterpart(earlier []Step) (Step, bool) {
	var sameFile []Step
	for _, other := range earlier {
		if other.Object.Ref.ID() == s.Object.Ref.ID() && (s.Object.Ref.Name != "" || other.Hook.Path == s.Hook.Path) {
			return other, true
		}
		if other.Hook.Path == s.Hook.Path && other.Object.Ref.Kind == s.Object.Ref.Kind {
			sameFile = append(sameFile, other)
		}
	}
	if len(sameFile) != 1 {
		return Step{}, false
	}
	return sameFile[0], true
}
