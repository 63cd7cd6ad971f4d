package ledger

import (
	"context"
	"slices"
	"sync"

	"helm.sh/helm/v4/pkg/release/common"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// Former returns an object's versions in the revisions that may have written it before revision number. They go back to the newest
// revision that was deployed with it in its manifest, since a failed one or a hook may have written nothing.
// It reads each record when first needed, which is seldom.
func (l *Ledger) Former(number int) apply.Former {
	var mu sync.Mutex
	read := map[int]map[kube.ID][]*apply.Object{}
	return func(ctx context.Context, ref kube.Ref) (versions []*apply.Object, err error) {
		mu.Lock()
		defer mu.Unlock()
		pastDeployed := false
		for _, revision := range slices.Backward(l.Seen.History) {
			if revision.Number >= number {
				continue
			}
			if read[revision.Number] == nil {
				if read[revision.Number], err = l.objectsByID(ctx, revision); err != nil {
					return nil, err
				}
			}
			found := read[revision.Number][ref.ID()]
			for _, version := range found {
				marked := *version
				marked.Bygone = pastDeployed
				versions = append(versions, &marked)
			}
			if revision.Deployed() || revision.Status == common.StatusSuperseded {
				if slices.ContainsFunc(found, isOfManifest) {
					break
				}
				pastDeployed = true
			}
		}
		return versions, nil
	}
}

// isOfManifest tells a manifest's object from a hook, which may never have been written.
func isOfManifest(object *apply.Object) bool {
	return object.Field("metadata", "annotations", kube.HookRunAnnotation) == nil
}

// objectsByID returns no objects for a corrupt record.
func (l *Ledger) objectsByID(ctx context.Context, revision *record.Revision) (map[kube.ID][]*apply.Object, error) {
	objects, err := l.markedObjects(ctx, revision)
	if err != nil && !IsUnusable(err) {
		return nil, err
	}
	byID := map[kube.ID][]*apply.Object{}
	for _, object := range objects {
		byID[object.Ref.ID()] = append(byID[object.Ref.ID()], object)
	}
	return byID, nil
}

// markedObjects returns a revision's manifest and hooks, much as they were written. Nothing is applied from them, so the record need not be trusted.
func (l *Ledger) markedObjects(ctx context.Context, revision *record.Revision) ([]*apply.Object, error) {
	objects, err := l.ManifestObjects(ctx, revision)
	if err != nil {
		return nil, err
	}
	hooks, err := l.HookObjects(ctx, revision)
	if err != nil {
		return nil, err
	}
	for _, object := range hooks {
		object.Set("any", "metadata", "annotations", kube.HookRunAnnotation)
	}
	objects = append(objects, hooks...)
	for _, object := range objects {
		l.Target.Mark(object, true)
	}
	return objects, nil
}

// WasHook returns a test of whether an object was a hook of any stored revision. Helm leaves no sign on a hook of whose it is.
func (l *Ledger) WasHook() func(context.Context, kube.Ref) (bool, error) {
	var mu sync.Mutex
	return func(ctx context.Context, ref kube.Ref) (bool, error) {
		mu.Lock()
		defer mu.Unlock()
		for _, revision := range slices.Backward(l.Seen.History) {
			hooks, err := l.HookObjects(ctx, revision)
			if err != nil && !IsUnusable(err) {
				return false, err
			} else if slices.ContainsFunc(hooks, func(hook *apply.Object) bool { return hook.Ref.ID() == ref.ID() }) {
				return true, nil
			}
		}
		return false, nil
	}
}

// HookObjects returns the objects of a revision's hooks, for reading only.
func (l *Ledger) HookObjects(ctx context.Context, revision *record.Revision) ([]*apply.Object, error) {
	content, err := l.Content(ctx, revision)
	if err != nil {
		return nil, err
	}
	var all []*apply.Object
	for _, h := range content.Hooks {
		objects, _, err := l.Parse(ctx, h.Manifest, 0, nil)
		if err != nil {
			return all, err
		}
		all = append(all, objects...)
	}
	return all, nil
}
