package apply

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/utils/lru"

	"github.com/windvane-dev/windvane/internal/bound"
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

// Definitions looks at the files of charts' crds/ directories. Those belong to
// no release, and are never deleted. It remembers what each file defines, so
// that one which is already applied is not parsed again.
type Definitions struct {
	files *lru.Cache
}

// NewDefinitions returns a Definitions that knows no file yet.
func NewDefinitions() *Definitions { return &Definitions{files: lru.New(knownFiles)} }

// Definition is one object of such a file.
type Definition struct {
	Ref kube.Ref
	// outline holds its digest and, of a CRD, what it serves. It has no schema.
	outline *Object
	// text returns it as JSON, which takes a tenth of the memory that it does parsed.
	text func() ([]byte, error)
	done bool
	// Refusal is why the API server would refuse to upgrade it, once Survey.TryUpgrades has asked.
	Refusal error
}

// Read returns the whole object.
func (d *Definition) Read() (*Object, error) {
	text, err := d.text()
	if err != nil {
		return nil, err
	}
	object := &Object{Ref: d.Ref, Applied: d.outline.Applied}
	return object, utiljson.Unmarshal(text, &object.Body)
}

// Survey is what has to be done to bring a chart's crds/ into the cluster.
type Survey struct {
	Missing, Outdated []*Definition
	// Denied are outdated too, but the account may not change them.
	Denied []kube.Ref
	// awaited are the kinds of the CRDs that are as the chart has them.
	awaited []schema.GroupVersionKind
}

// Outlines returns the missing and outdated objects, with enough of each to tell what it serves.
func (s *Survey) Outlines() (outlines []*Object) {
	for _, definition := range slices.Concat(s.Missing, s.Outdated) {
		outlines = append(outlines, definition.outline)
	}
	return outlines
}

// Survey compares the files' objects with the cluster. It writes nothing.
func (d *Definitions) Survey(ctx context.Context, t *Target, files []render.CRDFile) (*Survey, error) {
	parts, err := bound.MapFew(filesAtOnce, files, func(file render.CRDFile) (part Survey, err error) {
		err = d.surveyFile(ctx, t, file, &part)
		return part, err
	})
	if err != nil {
		return nil, err
	}
	all := &Survey{}
	for _, part := range parts {
		all.Missing, all.Outdated = append(all.Missing, part.Missing...), append(all.Outdated, part.Outdated...)
		all.awaited = append(all.awaited, part.awaited...)
	}
	return all, nil
}

// parsedFile holds an outline and the JSON of each object of a file.
type parsedFile struct {
	outlines []*Object
	texts    [][]byte
}

func (d *Definitions) surveyFile(ctx context.Context, t *Target, file render.CRDFile, survey *Survey) error {
	parse := sync.OnceValues(func() (parsedFile, error) { return t.parseDefinitions(context.WithoutCancel(ctx), file) })
	key := sha256.Sum256(append([]byte(t.Release.Namespace+"/"), file.Data...))
	cached, _ := d.files.Get(key)
	outlines, known := cached.([]*Object)
	if !known {
		parsed, err := parse()
		if err != nil {
			return err
		}
		outlines = parsed.outlines
		d.files.Add(key, outlines)
	}
	for i, outline := range outlines {
		definition := &Definition{Ref: outline.Ref, outline: outline, text: func() ([]byte, error) {
			parsed, err := parse()
			if err != nil {
				return nil, err
			}
			return parsed.texts[i], nil
		}}
		if err := survey.add(ctx, t, definition); err != nil {
			return Explain(outline.Ref, err)
		}
	}
	return nil
}

func (t *Target) parseDefinitions(ctx context.Context, file render.CRDFile) (parsed parsedFile, _ error) {
	text := string(file.Data)
	if err := render.CheckManifestSize(map[string]string{file.Name: text}); err != nil {
		return parsed, err
	}
	objects, err := Parse(text)
	if err != nil {
		return parsed, &ManifestError{file.Name, err.Error()}
	}
	if _, err := Place(ctx, t.View.Cluster, objects, t.Release.Namespace, objects); err != nil {
		return parsed, err
	}
	for _, object := range objects {
		object.tidy()
		if err := object.addDigest(); err != nil {
			return parsed, err
		}
		text, err := json.Marshal(object.Body)
		if err != nil {
			return parsed, err
		}
		parsed.outlines, parsed.texts = append(parsed.outlines, outlineOf(object)), append(parsed.texts, text)
	}
	return parsed, nil
}

// outlineOf takes the schemas out of object.
func outlineOf(object *Object) *Object {
	outline := &Object{Ref: object.Ref, Applied: object.Applied}
	if object.Ref.Is(kube.CRD) {
		for _, version := range everyOf(object.Body, "spec", "versions") {
			if fields, ok := version.(map[string]any); ok {
				delete(fields, "schema")
			}
		}
		outline.Body = map[string]any{"spec": object.Field("spec")}
	}
	return outline
}

// add notes what has to be done about one object.
func (s *Survey) add(ctx context.Context, t *Target, definition *Definition) error {
	ref, applied, kinds := definition.Ref, definition.outline.Applied, ServedKinds(definition.outline)
	meta, err := t.View.CachedMetadata(ctx, ref)
	if err == nil && meta != nil && meta.Annotations[kube.AppliedAnnotation] != applied {
		meta, err = t.View.Metadata(ctx, ref) // the cache may lag behind an upgrade
	}
	if apierrors.IsForbidden(err) && len(kinds) > 0 {
		// Tenants and many operators may not touch CRDs, and rely on their being there.
		if _, unserved := t.View.Locate(ctx, kube.NewRef(kinds[0], "", "")); unserved == nil {
			return nil
		}
	}
	switch {
	case err != nil:
		return err
	case meta == nil:
		s.Missing = append(s.Missing, definition)
	case meta.DeletionTimestamp != nil:
		return awaitDeletion(ref)
	case meta.Annotations[kube.AppliedAnnotation] == applied:
		s.awaited = append(s.awaited, kinds...)
	case ref.Is(kube.CRD) && !t.BelongsElsewhere(&kube.Live{Release: kube.ReleaseOf(meta.Annotations)}):
		s.Outdated = append(s.Outdated, definition)
	}
	return nil
}

// eachUndone does the work for the definitions that it has not succeeded for yet, and awaits the kinds of those that it writes.
func (s *Survey) eachUndone(definitions []*Definition, work func(*Definition) (wrote bool, err error)) error {
	kinds, err := bound.MapFew(filesAtOnce, definitions, func(definition *Definition) (kinds []schema.GroupVersionKind, _ error) {
		if definition.done {
			return nil, nil
		}
		wrote, err := work(definition)
		definition.done = err == nil
		if wrote {
			kinds = ServedKinds(definition.outline)
		}
		return kinds, Explain(definition.Ref, err)
	})
	s.awaited = append(s.awaited, slices.Concat(kinds...)...)
	return err
}

// CreateMissing creates the objects that were missing, and still are.
func (s *Survey) CreateMissing(ctx context.Context, t *Target) error {
	return s.eachUndone(s.Missing, func(definition *Definition) (bool, error) {
		if meta, err := t.View.Metadata(ctx, definition.Ref); meta != nil || err != nil {
			return meta != nil && meta.Annotations[kube.AppliedAnnotation] == definition.outline.Applied, err
		}
		object, err := definition.Read()
		if err == nil {
			_, err = t.Put(ctx, object, nil)
		}
		return err == nil, err
	})
}

// TryUpgrades dry-runs the upgrades, and leaves in Outdated only those that would be attempted.
// A missing right is no refusal: that CRD is left as it is. Nor is a copy that is older than the live CRD applied.
func (s *Survey) TryUpgrades(ctx context.Context, t *Target) {
	dry := t.DryRunning()
	changes, _ := bound.MapFew(filesAtOnce, s.Outdated, func(definition *Definition) (changes bool, _ error) {
		changes, definition.Refusal = dry.upgradeDefinition(ctx, definition)
		return changes, nil
	})
	all := s.Outdated
	s.Outdated = nil
	for i, definition := range all {
		if apierrors.IsForbidden(definition.Refusal) {
			s.Denied = append(s.Denied, definition.Ref)
		} else if changes[i] || definition.Refusal != nil {
			s.Outdated = append(s.Outdated, definition)
		}
	}
}

// Ceasing returns the versions that the outdated CRDs would stop serving.
func (s *Survey) Ceasing() (kinds []schema.GroupVersionKind) {
	for _, definition := range s.Outdated {
		kinds = append(kinds, kindsOf(definition.outline, false)...)
	}
	return kinds
}

// UpgradeOutdated upgrades the outdated CRDs.
func (s *Survey) UpgradeOutdated(ctx context.Context, t *Target) error {
	return s.eachUndone(s.Outdated, func(definition *Definition) (bool, error) { return t.upgradeDefinition(ctx, definition) })
}

// AwaitServed returns a Wait until the kinds of the CRDs that have been brought in are served.
func (s *Survey) AwaitServed(ctx context.Context, cluster *kube.Cluster) error {
	for _, kind := range s.awaited {
		if err := AwaitServed(ctx, cluster, kind); err != nil {
			return err
		}
	}
	return nil
}

func (t *Target) upgradeDefinition(ctx context.Context, definition *Definition) (upgraded bool, err error) {
	crd, err := definition.Read()
	if err != nil {
		return false, err
	}
	current := &Object{Ref: crd.Ref}
	live, err := t.View.Get(ctx, crd.Ref, &current.Body)
	if err != nil || (live != nil && isOlderCopy(crd, current)) {
		return false, err
	}
	keepVersions(crd, current)
	_, err = t.Put(ctx, crd, live)
	return err == nil, err
}
