package engine

import (
	"context"
	"slices"
	"sync"

	"helm.sh/helm/v4/pkg/release/common"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// former returns the objects and hooks of the revisions that may have written the live objects before revision number: the last
// deployed one and those after it or, for an object that is in none of their manifests, all back to the newest that has it.
// It reads each when first needed, which is seldom.
func (s *step) former(number int) apply.Former {
	var mu sync.Mutex
	read := map[int]map[kube.ID][]*apply.Object{}
	return func(ctx context.Context, ref kube.Ref) (versions []*apply.Object, err error) {
		mu.Lock()
		defer mu.Unlock()
		pastDeployed := false
		for _, revision := range slices.Backward(s.seen.history) {
			if revision.Number >= number {
				continue
			} else if pastDeployed && slices.ContainsFunc(versions, isOfManifest) {
				break
			}
			if read[revision.Number] == nil {
				if read[revision.Number], err = s.objectsByID(ctx, revision); err != nil {
					return nil, err
				}
			}
			for _, version := range read[revision.Number][ref.ID()] {
				version.Bygone = pastDeployed
				versions = append(versions, version)
			}
			pastDeployed = pastDeployed || revision.Deployed() || revision.Status == common.StatusSuperseded
		}
		return versions, nil
	}
}

// isOfManifest tells a manifest's object from a hook, which may never have been written.
func isOfManifest(object *apply.Object) bool {
	return object.Field("metadata", "annotations", kube.HookRunAnnotation) == nil
}

// objectsByID finds none in a record that cannot be read.
func (s *step) objectsByID(ctx context.Context, revision *record.Revision) (map[kube.ID][]*apply.Object, error) {
	objects, err := s.markedObjects(ctx, revision)
	if err != nil && !isUnusable(err) {
		return nil, err
	}
	byID := map[kube.ID][]*apply.Object{}
	for _, object := range objects {
		byID[object.Ref.ID()] = append(byID[object.Ref.ID()], object)
	}
	return byID, nil
}

// markedObjects returns a revision's manifest and hooks, much as they were written. Nothing is applied from them, so the record need not be trusted.
func (s *step) markedObjects(ctx context.Context, revision *record.Revision) ([]*apply.Object, error) {
	objects, err := s.manifestObjects(ctx, revision)
	if err != nil {
		return nil, err
	}
	hooks, err := s.hookObjects(ctx, revision)
	if err != nil {
		return nil, err
	}
	for _, object := range hooks {
		object.Set("any", "metadata", "annotations", kube.HookRunAnnotation)
	}
	objects = append(objects, hooks...)
	for _, object := range objects {
		s.target.Mark(object, true)
	}
	return objects, nil
}

// wasHook returns a test of whether an object was a hook of any stored revision. Helm leaves no sign on a hook of whose it is.
func (s *step) wasHook() func(context.Context, kube.Ref) (bool, error) {
	var mu sync.Mutex
	return func(ctx context.Context, ref kube.Ref) (bool, error) {
		mu.Lock()
		defer mu.Unlock()
		for _, revision := range slices.Backward(s.seen.history) {
			hooks, err := s.hookObjects(ctx, revision)
			if err != nil && !isUnusable(err) {
				return false, err
			} else if slices.ContainsFunc(hooks, func(hook *apply.Object) bool { return hook.Ref.ID() == ref.ID() }) {
				return true, nil
			}
		}
		return false, nil
	}
}

// hookObjects returns the objects of a revision's hooks, for reading only.
func (s *step) hookObjects(ctx context.Context, revision *record.Revision) ([]*apply.Object, error) {
	content, err := s.content(ctx, revision)
	if err != nil {
		return nil, err
	}
	var all []*apply.Object
	for _, h := range content.Hooks {
		objects, _, err := s.parse(ctx, h.Manifest, 0, nil)
		if err != nil {
			return all, err
		}
		all = append(all, objects...)
	}
	return all, nil
}
