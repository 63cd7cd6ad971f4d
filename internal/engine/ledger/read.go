package ledger

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// Stored is a revision's record, unpacked as far as it has been needed.
type Stored struct {
	Payload *record.Payload
	Content *record.Content
	// Objects are the manifest's, ready to be applied.
	Objects []*apply.Object
}

// ErrUntrusted says that a record may have been forged.
var ErrUntrusted = errors.New("the record is not provably Windvane's")

// IsUnusable reports whether err says that nothing can be applied from a record.
func IsUnusable(err error) bool {
	_, corrupt := errors.AsType[*record.CorruptError](err)
	_, malformed := errors.AsType[*apply.ManifestError](err)
	return corrupt || malformed || errors.Is(err, ErrUntrusted)
}

// NoteUnusable notes, for the rules, an error that says that nothing can be applied from the head. It returns any other error.
func (l *Ledger) NoteUnusable(err error) error {
	if !IsUnusable(err) {
		return err
	}
	l.Head.Unusable = true
	return nil
}

// Remember caches a record that the caller has read or made.
func (l *Ledger) Remember(uid types.UID, stored *Stored) {
	if l.stored == nil {
		l.stored = map[types.UID]*Stored{}
	}
	l.stored[uid] = stored
}

// Read returns a revision's record, and reads it only once.
func (l *Ledger) Read(ctx context.Context, revision *record.Revision) (*Stored, error) {
	if stored := l.stored[revision.Live.UID]; stored != nil {
		return stored, nil
	}
	payload, err := l.Store.Read(ctx, revision)
	if err != nil {
		return nil, err
	}
	stored := &Stored{Payload: payload}
	l.Remember(revision.Live.UID, stored)
	return stored, nil
}

// CachedIfCurrent returns a revision's record if it has been read and its status has not changed since.
func (l *Ledger) CachedIfCurrent(revision *record.Revision) (*record.Payload, *record.Content) {
	if revision == nil {
		return nil, nil
	}
	stored := l.stored[revision.Live.UID]
	if stored == nil || stored.Payload.Info.Status != revision.Status {
		return nil, nil
	}
	return stored.Payload, stored.Content
}

// Content returns what a record holds, for reading only.
func (l *Ledger) Content(ctx context.Context, revision *record.Revision) (*record.Content, error) {
	stored, err := l.Read(ctx, revision)
	if err == nil && stored.Content == nil {
		stored.Content, err = stored.Payload.Content()
	}
	if err != nil {
		return nil, err
	}
	return stored.Content, nil
}

// Parse returns a manifest's objects with their final names and namespaces,
// and those whose kind is not served, nor defined among them or in definitions.
func (l *Ledger) Parse(ctx context.Context, manifest string, revision int, definitions []*apply.Object) (objects, unserved []*apply.Object, err error) {
	if objects, err = apply.Parse(manifest); err != nil {
		return nil, nil, err
	}
	if l.OnParse != nil {
		l.OnParse(objects)
	}
	for i, object := range objects {
		if object.Ref.Name == "" {
			object.GenerateName(fmt.Sprint(l.Desired.Release, revision, i))
		}
	}
	unserved, err = apply.Place(ctx, l.View.Cluster, objects, l.Desired.Release.Namespace, slices.Concat(objects, definitions))
	return apply.Unique(objects), unserved, err
}

// ManifestRefs names the objects of a revision's manifest.
func (l *Ledger) ManifestRefs(ctx context.Context, revision *record.Revision) ([]kube.Ref, error) {
	objects, err := l.ManifestObjects(ctx, revision)
	return apply.Refs(objects), err
}

// ManifestObjects returns a revision's manifest, for reading only.
func (l *Ledger) ManifestObjects(ctx context.Context, revision *record.Revision) ([]*apply.Object, error) {
	content, err := l.Content(ctx, revision)
	if err != nil {
		return nil, err
	}
	objects, _, err := l.Parse(ctx, content.Manifest, revision.Number, nil)
	return objects, err
}

// Cached returns a revision's record if it has been read, or else nil.
func (l *Ledger) Cached(revision *record.Revision) *Stored { return l.stored[revision.Live.UID] }

// Forget frees the memory of a revision's record.
func (l *Ledger) Forget(revision *record.Revision) { delete(l.stored, revision.Live.UID) }

// ForgetAll frees the memory of all records but those given.
func (l *Ledger) ForgetAll(but ...*record.Revision) {
	all := l.stored
	l.stored = nil
	for _, revision := range but {
		if stored := all[revision.Live.UID]; stored != nil {
			l.Remember(revision.Live.UID, stored)
		}
	}
}
