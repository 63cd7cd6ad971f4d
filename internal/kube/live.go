package kube

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"
	"unique"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
)

// The marks that Helm and Windvane put on objects.
const (
	ManagedByLabel             = "app.kubernetes.io/managed-by"
	ManagedByHelm              = "Helm"
	ReleaseNameAnnotation      = "meta.helm.sh/release-name"
	ReleaseNamespaceAnnotation = "meta.helm.sh/release-namespace"
	// AppliedAnnotation holds a digest of what was applied to an object.
	AppliedAnnotation = "windvane.dev/applied"
	// HookRunAnnotation says which run of which hook made an object.
	HookRunAnnotation = "windvane.dev/hook-run"
	// HeldAnnotation is on a hook's Job or Pod until Windvane lets it start.
	HeldAnnotation = "windvane.dev/held"
	// TTLWithheldAnnotation is on a Job of the manifest until it gets its TTL. It holds the number of the revision that made the Job.
	TTLWithheldAnnotation = "windvane.dev/ttl-withheld"
	// JournalAnnotation holds the journal of a release record.
	JournalAnnotation = "windvane.dev/journal"
	// RemainsAnnotation holds what a superseded record keeps of its journal.
	RemainsAnnotation = "windvane.dev/remains"
	// PolicyAnnotation is Helm's, and may forbid deleting an object.
	PolicyAnnotation = "helm.sh/resource-policy"

	// QueueLabel is Kueue's, which starts a Job that has it.
	QueueLabel = "kueue.x-k8s.io/queue-name"

	hookAnnotation = "helm.sh/hook"
)

// Release names a Helm release.
type Release struct {
	Namespace, Name string
}

func (r Release) String() string { return r.Namespace + "/" + r.Name }

// ReleaseOf returns the release that an object's annotations name, if any.
func ReleaseOf(annotations map[string]string) Release {
	return Release{annotations[ReleaseNamespaceAnnotation], annotations[ReleaseNameAnnotation]}
}

// Live is the little that Windvane keeps of an object in the cluster. It holds
// none of the object's data, and is immutable.
type Live struct {
	Namespace, Name string
	UID             types.UID
	ResourceVersion string
	Generation      int64
	// Written is when the API server last changed the object.
	Written    time.Time
	Deleting   bool
	Finalizers []string
	Owners     []types.UID

	// Managed says that it has Helm's managed-by label.
	Managed bool
	// Release is the release that its annotations name, if any.
	Release Release
	// Keep says that its resource policy forbids deleting it.
	Keep bool
	// IsHook says that it was made from a hook's template.
	IsHook bool
	// Held says that it is a hook's Job or Pod which only Windvane will let start.
	Held bool
	// Applied, HookRun and TTLWithheld are the annotations of those names.
	Applied, HookRun, TTLWithheld string
	// Suspended and TTL are a Job's spec.suspend and spec.ttlSecondsAfterFinished.
	Suspended bool
	TTL       *int64
	// Headless says that it is a Service with no address.
	Headless bool

	Fields    Fields
	Readiness Readiness

	// Record is set on the Secret of a Helm release record.
	Record *RecordMeta
}

// RecordMeta is what the metadata of a release record adds.
type RecordMeta struct {
	// Labels lacks those of Helm's that nothing reads.
	Labels           map[string]string
	Journal, Remains string
}

// wireObject is the part of an object's JSON that a Live is made from.
type wireObject struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     wireSpec          `json:"spec"`
	Status   json.RawMessage   `json:"status"`
}

// acceptFor asks for metadata alone where a kind has no readiness to compute.
func acceptFor(kind schema.GroupKind) string {
	switch kind.Group {
	case "rbac.authorization.k8s.io", "admissionregistration.k8s.io", "networking.k8s.io":
		return acceptMetadata
	case "":
		switch kind.Kind {
		case "Secret", "ConfigMap", "ServiceAccount", "Event":
			return acceptMetadata
		}
	}
	return acceptObject
}

func decodeLive(kind schema.GroupVersionKind, data []byte) (*Live, error) {
	var object wireObject
	if err := json.Unmarshal(data, &object); err != nil {
		return nil, fmt.Errorf("decoding a %s: %w", kind.Kind, err)
	}
	return object.summarize(kind), nil
}

func (o *wireObject) summarize(kind schema.GroupVersionKind) *Live {
	meta := &o.Metadata
	notes := meta.Annotations
	live := &Live{
		Namespace: meta.Namespace, Name: meta.Name, UID: meta.UID, ResourceVersion: meta.ResourceVersion, Generation: meta.Generation,
		Written: meta.CreationTimestamp.Time, Deleting: meta.DeletionTimestamp != nil, Finalizers: meta.Finalizers,
		Managed: meta.Labels[ManagedByLabel] == ManagedByHelm,
		Release: ReleaseOf(notes),
		Keep:    IsKept(notes[PolicyAnnotation]),
		IsHook:  notes[hookAnnotation] != "", Held: notes[HeldAnnotation] != "",
		Applied: notes[AppliedAnnotation], HookRun: notes[HookRunAnnotation], TTLWithheld: notes[TTLWithheldAnnotation],
		Headless:  kind == Service && o.Spec.ClusterIP == corev1.ClusterIPNone,
		Fields:    summarizeFields(meta.ManagedFields, kind == Secret),
		Readiness: o.readiness(kind),
	}
	if kind == Job {
		live.Suspended, live.TTL = o.Spec.Suspend, o.Spec.TTLSecondsAfterFinished
		live.Held = live.Held && live.Suspended && meta.Labels[QueueLabel] == ""
	}
	for _, owner := range meta.OwnerReferences {
		live.Owners = append(live.Owners, owner.UID)
	}
	for _, entry := range meta.ManagedFields {
		if entry.Time != nil && entry.Time.After(live.Written) {
			live.Written = entry.Time.Time
		}
	}
	if kind == Secret && meta.Labels["owner"] == "helm" {
		live.Record = &RecordMeta{Labels: recordLabels(meta.Labels), Journal: notes[JournalAnnotation], Remains: notes[RemainsAnnotation]}
	}
	return live
}

// IsKept reports whether a helm.sh/resource-policy forbids deletion.
func IsKept(policy string) bool { return strings.EqualFold(strings.TrimSpace(policy), "keep") }

// NotNewer reports whether resourceVersion a is known to be no newer than b.
func NotNewer(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return (err == nil && order <= 0) || (a == b && a != "")
}

// recordLabels returns a smaller map, whose keys all records share: a process holds ten for each release.
func recordLabels(all map[string]string) map[string]string {
	kept := map[string]string{}
	for key, value := range all {
		if key != "owner" && key != "version" && key != "createdAt" && key != "modifiedAt" {
			kept[unique.Make(key).Value()] = value
		}
	}
	return kept
}
