package apply

import (
	"context"
	"crypto/sha256"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/lru"

	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/render"
)

const (
	// quickPoll is for what takes the API server a moment and that no watch covers.
	quickPoll = 100 * time.Millisecond
	// filesAtOnce is small because a parsed CRD takes megabytes.
	filesAtOnce = 2
	knownFiles  = 1024
)

// AwaitServed returns a Wait until a kind, whose CRD has been applied, is served.
func AwaitServed(ctx context.Context, cluster *kube.Cluster, kind schema.GroupVersionKind) error {
	_, err := cluster.Resource(ctx, kind)
	if kube.IsGone(err) {
		return &kube.Wait{For: fmt.Sprintf("the cluster to serve kind %s in %s", kind.Kind, kind.GroupVersion()), Poll: quickPoll}
	}
	return err
}

// Definitions applies the files of charts' crds/ directories. Those belong to
// no release, and are never deleted. It remembers what each file defines, so
// that one which is already applied is not parsed again.
type Definitions struct {
	files *lru.Cache
}

// NewDefinitions returns a Definitions that knows no file yet.
func NewDefinitions() *Definitions { return &Definitions{files: lru.New(knownFiles)} }

// definition is what is remembered of one object of such a file.
type definition struct {
	ref     kube.Ref
	applied string
	kinds   []schema.GroupVersionKind
}

// DefinitionMode says how far Definitions.Apply goes.
type DefinitionMode uint8

// The modes, each going further than the one before.
const (
	LookOnly DefinitionMode = iota
	CreateMissing
	UpgradeOutdated
)

// DefinitionResult is what Definitions.Apply found and did.
type DefinitionResult struct {
	// Missing and Outdated are the objects that the mode left so.
	Missing, Outdated []kube.Ref
	// MissingKinds are those that the missing CRDs define.
	MissingKinds []schema.GroupVersionKind
	// Upgraded says that an existing CRD was changed.
	Upgraded bool
	// Denied are the outdated CRDs that the account may not change.
	Denied []kube.Ref

	awaited []schema.GroupVersionKind
}

// Apply brings in the files' objects, and returns a Wait until their kinds are served.
func (d *Definitions) Apply(ctx context.Context, t *Target, files []render.CRDFile, mode DefinitionMode) (*DefinitionResult, error) {
	pass := &definitionPass{Target: t, mode: mode}
	var group errgroup.Group
	group.SetLimit(filesAtOnce)
	for _, file := range files {
		group.Go(func() error { return d.applyFile(ctx, pass, file) })
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	for _, kind := range pass.result.awaited {
		if err := AwaitServed(ctx, t.View.Cluster, kind); err != nil {
			return nil, err
		}
	}
	return &pass.result, nil
}

type definitionPass struct {
	*Target
	mode DefinitionMode

	mu     sync.Mutex
	result DefinitionResult
}

func (p *definitionPass) note(edit func(*DefinitionResult)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	edit(&p.result)
}

func (d *Definitions) applyFile(ctx context.Context, pass *definitionPass, file render.CRDFile) error {
	parse := sync.OnceValues(func() ([]*Object, error) { return pass.parseDefinitions(ctx, file) })
	key := sha256.Sum256(append([]byte(pass.Release.Namespace+"/"), file.Data...))
	cached, _ := d.files.Get(key)
	definitions, known := cached.([]definition)
	if !known {
		objects, err := parse()
		if err != nil {
			return err
		}
		for _, object := range objects {
			definitions = append(definitions, definition{object.Ref, object.Applied, ServedKinds(object)})
		}
		d.files.Add(key, definitions)
	}
	for i, def := range definitions {
		err := pass.applyDefinition(ctx, def, func() (*Object, error) {
			objects, err := parse()
			if err != nil {
				return nil, err
			}
			return objects[i], nil
		})
		if err != nil {
			return Explain(def.ref, err)
		}
	}
	return nil
}

func (t *Target) parseDefinitions(ctx context.Context, file render.CRDFile) ([]*Object, error) {
	text := string(file.Data)
	if err := render.CheckManifestSize(map[string]string{file.Name: text}); err != nil {
		return nil, err
	}
	objects, err := Parse(text)
	if err != nil {
		return nil, &ManifestError{file.Name, err.Error()}
	}
	if _, err := Place(ctx, t.View.Cluster, objects, t.Release.Namespace, objects); err != nil {
		return nil, err
	}
	for _, object := range objects {
		object.tidy()
		if err := object.seal(); err != nil {
			return nil, err
		}
	}
	return objects, nil
}

func (p *definitionPass) applyDefinition(ctx context.Context, def definition, parsed func() (*Object, error)) error {
	meta, err := p.View.CachedMetadata(ctx, def.ref)
	if err == nil && (meta == nil || meta.Annotations[kube.AppliedAnnotation] != def.applied) {
		meta, err = p.View.Metadata(ctx, def.ref) // a write must not rest on old news
	}
	if apierrors.IsForbidden(err) && len(def.kinds) > 0 {
		// Tenants and many operators may not touch CRDs, and rely on their being there.
		if _, unserved := p.View.Locate(ctx, kube.NewRef(def.kinds[0], "", "")); unserved == nil {
			return nil
		}
	}
	await := func(r *DefinitionResult) { r.awaited = append(r.awaited, def.kinds...) }
	switch {
	case err != nil:
		return err
	case meta == nil && p.mode == LookOnly:
		p.note(func(r *DefinitionResult) {
			r.Missing, r.MissingKinds = append(r.Missing, def.ref), append(r.MissingKinds, def.kinds...)
		})
		return nil
	case meta == nil:
		object, err := parsed()
		if err == nil {
			_, err = p.Put(ctx, object, nil)
		}
		p.note(await)
		return err
	case meta.DeletionTimestamp != nil:
		return awaitDeletion(def.ref)
	case meta.Annotations[kube.AppliedAnnotation] == def.applied:
		p.note(await)
		return nil
	case !def.ref.Is(kube.CRD) || p.BelongsElsewhere(&kube.Live{Release: kube.ReleaseOf(meta.Annotations)}):
		return nil
	case p.mode != UpgradeOutdated:
		p.note(func(r *DefinitionResult) { r.Outdated = append(r.Outdated, def.ref) })
		return nil
	}
	object, err := parsed()
	if err != nil {
		return err
	}
	upgraded, err := p.upgradeDefinition(ctx, object)
	if apierrors.IsForbidden(err) {
		p.note(func(r *DefinitionResult) { r.Denied = append(r.Denied, def.ref) })
		return nil
	} else if upgraded {
		p.note(func(r *DefinitionResult) { r.Upgraded = true; await(r) })
	}
	return err
}

func (t *Target) upgradeDefinition(ctx context.Context, crd *Object) (upgraded bool, err error) {
	current := &Object{Ref: crd.Ref}
	live, err := t.View.Get(ctx, crd.Ref, &current.Body)
	if err != nil || (live != nil && isOlderCopy(crd, current)) {
		return false, err
	}
	keepVersions(crd, current)
	_, err = t.Put(ctx, crd, live)
	return err == nil, err
}
