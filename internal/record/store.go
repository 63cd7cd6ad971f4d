// Package record reads and writes Helm's release records, and the journal that
// Windvane keeps on them. Every change names the record's UID and
// resourceVersion, so of two writers with the same knowledge only one succeeds.
package record

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"time"

	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/windvane-dev/windvane/internal/kube"
)

const payloadKey = "release"

// ErrStale says that the records are no longer as they were seen. Refresh, and look again.
var ErrStale = errors.New("the release's records have changed")

// Store is the records of one release.
type Store struct {
	View    *kube.View
	Release kube.Release
}

// Ref names the Secret of a revision.
func (s Store) Ref(number int) kube.Ref {
	return kube.NewRef(kube.Secret, s.Release.Namespace, SecretName(s.Release.Name, number))
}

// History returns the revisions as last seen. It holds this process's own writes.
func (s Store) History(ctx context.Context) (History, error) { return s.HistoryWith(ctx, nil) }

// HistoryWith is History with a working copy in the place of the head, while that record is unchanged.
func (s Store) HistoryWith(ctx context.Context, working *Revision) (History, error) {
	records, err := s.View.Records(ctx, s.Release)
	if err != nil {
		return nil, fmt.Errorf("reading the records of release %s: %w", s.Release, err)
	}
	return newHistory(records, working), nil
}

// Refresh brings History up to this moment.
func (s Store) Refresh(ctx context.Context) error {
	if err := s.View.RefreshRecords(ctx, s.Release); err != nil {
		return fmt.Errorf("reading the records of release %s: %w", s.Release, err)
	}
	return nil
}

// Read returns a revision's payload.
func (s Store) Read(ctx context.Context, revision *Revision) (*Payload, error) {
	var secret struct {
		Data map[string][]byte `json:"data"`
	}
	live, err := s.View.Get(ctx, s.Ref(revision.Number), &secret)
	if err != nil {
		return nil, err
	}
	if live == nil || live.ResourceVersion != revision.Live.ResourceVersion {
		return nil, ErrStale
	}
	return DecodePayload(secret.Data[payloadKey])
}

// ReadWhole returns a revision's whole record, which holds secrets.
func (s Store) ReadWhole(ctx context.Context, revision *Revision) (*helmrelease.Release, error) {
	payload, err := s.Read(ctx, revision)
	if err != nil {
		return nil, err
	}
	return payload.Release()
}

// Create writes a new record from payload and the revision's owner and journal.
// It never replaces one.
func (s Store) Create(ctx context.Context, revision *Revision, payload *Payload) error {
	revision.Number, revision.Status = payload.Version, payload.Info.Status
	ref := s.Ref(revision.Number)
	data, err := payload.Encode()
	if err != nil {
		return err
	}
	journal, err := revision.Journal.Encode()
	if err != nil {
		return err
	}
	labels := revision.Relabel.Over(revision.Labels)
	if !revision.Owner.IsZero() {
		maps.Copy(labels, revision.Owner.labels())
	}
	labels["owner"], labels["name"], labels["version"] = "helm", s.Release.Name, strconv.Itoa(revision.Number)
	labels["status"], labels["createdAt"] = revision.Status.String(), unixNow()
	return s.write(ctx, revision, kube.Write{Body: &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: ref.Name, Labels: labels, Annotations: map[string]string{kube.JournalAnnotation: journal}},
		Type:       "helm.sh/release.v1",
		Data:       map[string][]byte{payloadKey: data},
	}})
}

// patch is a change to a record, in which null removes. It is sent as a strategic
// merge patch, for which the API server does not parse the whole record as JSON.
type patch struct {
	Metadata struct {
		UID             types.UID          `json:"uid"`
		ResourceVersion string             `json:"resourceVersion"`
		Labels          map[string]*string `json:"labels"`
		Annotations     map[string]*string `json:"annotations"`
		// OwnerReferences is always null: the garbage collector must never take a record.
		OwnerReferences []metav1.OwnerReference `json:"ownerReferences"`
	} `json:"metadata"`
	Data map[string][]byte `json:"data,omitempty"`
}

// Save writes the revision's status, owner and journal to its record. A change
// of status needs the payload too, unless that is corrupt.
func (s Store) Save(ctx context.Context, revision *Revision, payload *Payload) error {
	var p patch
	p.Metadata.UID, p.Metadata.ResourceVersion = revision.Live.UID, revision.Live.ResourceVersion
	p.Metadata.Labels = map[string]*string{"status": new(revision.Status.String()), "modifiedAt": new(unixNow())}
	revision.Relabel.patchInto(p.Metadata.Labels)
	for key, value := range revision.Owner.labels() {
		p.Metadata.Labels[key] = &value
		if revision.Owner.IsZero() {
			p.Metadata.Labels[key] = nil
		}
	}
	p.Metadata.Annotations = map[string]*string{kube.JournalAnnotation: nil}
	if revision.Journal != nil {
		journal, err := revision.Journal.Encode()
		if err != nil {
			return err
		}
		p.Metadata.Annotations[kube.JournalAnnotation] = &journal
	}
	if revision.unsavedRemains != nil {
		remains, err := json.Marshal(revision.unsavedRemains)
		if err != nil {
			return err
		}
		p.Metadata.Annotations[kube.RemainsAnnotation] = new(string(remains))
	}
	if payload != nil {
		payload.Info.Status = revision.Status
		data, err := payload.Encode()
		if err != nil {
			return err
		}
		p.Data = map[string][]byte{payloadKey: data}
	}
	return s.write(ctx, revision, kube.Write{Patch: types.StrategicMergePatchType, Body: &p})
}

func (s Store) write(ctx context.Context, revision *Revision, w kube.Write) error {
	ref := s.Ref(revision.Number)
	live, err := s.View.Write(ctx, ref, w)
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || (apierrors.IsNotFound(err) && w.Patch != "") {
		return ErrStale
	} else if err != nil {
		return fmt.Errorf("writing the record %s: %w", ref, err)
	}
	revision.Live = live
	return nil
}

// Delete removes a revision's record.
func (s Store) Delete(ctx context.Context, revision *Revision) error {
	return s.View.Delete(ctx, s.Ref(revision.Number), revision.Live)
}

func unixNow() string { return strconv.FormatInt(time.Now().Unix(), 10) }
