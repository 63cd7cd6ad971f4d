package kube

import (
	"cmp"
	"encoding/json"
	"time"

	"k8s.io/utils/ptr"

	kstatus "github.com/fluxcd/cli-utils/pkg/kstatus/status"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// Run is how far a Job or a Pod has come.
type Run uint8

// The states of a Job or a Pod. Other kinds have none.
const (
	// Unstarted: no container has run. A Job is so until it has made a Pod.
	Unstarted Run = iota + 1
	Running
	Succeeded
	Failed
)

// Ended reports whether the Job or Pod has an outcome.
func (r Run) Ended() bool { return r == Succeeded || r == Failed }

// Readiness is an object's state, by kstatus's rules, except that a workload whose rollout is held is ready while its Pods serve.
type Readiness struct {
	Ready bool
	// Message says what is missing, or what went wrong.
	Message string
	// Stuck says that Message is a fault and not just work in progress.
	Stuck    bool
	Progress Progress
	// Replicas is spec.replicas, if there is one.
	Replicas *int64
	// Pods is the label selector of a workload's Pods.
	Pods string
	Run  Run
	// OnePodSuffices says of a Job that it runs one Pod at a time, and is complete once one has succeeded.
	OnePodSuffices bool
	// Revision counts the rollouts of a Deployment.
	Revision string
	// PodsRefused says that Message is why the API server refuses a Deployment's Pods.
	PodsRefused bool

	// Pod is set for a Pod, and Update for a StatefulSet that is not ready.
	Pod    *PodState
	Update *StatefulUpdate
	// UnusedClass is the storage class of a pending claim for which no Pod has been scheduled.
	UnusedClass string
}

// selectedNodeAnnotation is put on a claim by the scheduler, once it has placed a Pod that mounts it.
const selectedNodeAnnotation = "volume.kubernetes.io/selected-node"

// wireSpec holds the fields of a spec that readiness depends on. Skipping the rest,
// Pod templates and CRD schemas above all, makes a watch event cheap.
type wireSpec struct {
	Replicas                *int64                      `json:"replicas,omitempty"`
	ProgressDeadlineSeconds *int64                      `json:"progressDeadlineSeconds,omitempty"`
	TTLSecondsAfterFinished *int64                      `json:"ttlSecondsAfterFinished,omitempty"`
	Parallelism             *int64                      `json:"parallelism,omitempty"`
	Completions             *int64                      `json:"completions,omitempty"`
	UpdateStrategy          json.RawMessage             `json:"updateStrategy,omitempty"`
	Paused                  bool                        `json:"paused,omitempty"`
	Suspend                 bool                        `json:"suspend,omitempty"`
	Type                    string                      `json:"type,omitempty"`
	ClusterIP               string                      `json:"clusterIP,omitempty"`
	Selector                *metav1.LabelSelector       `json:"selector,omitempty"`
	Ordinals                *appsv1.StatefulSetOrdinals `json:"ordinals,omitempty"`
	RestartPolicy           corev1.RestartPolicy        `json:"restartPolicy,omitempty"`
	StorageClassName        string                      `json:"storageClassName,omitempty"`
	VolumeName              string                      `json:"volumeName,omitempty"`
}

// UnmarshalJSON takes the fields that fit: in a custom resource they may have any type.
func (s *wireSpec) UnmarshalJSON(data []byte) error {
	type plain wireSpec
	_ = json.Unmarshal(data, (*plain)(s)) // a mistyped field is skipped, and the rest are read
	return nil
}

func (o *wireObject) readiness(kind schema.GroupVersionKind) Readiness {
	if o.Metadata.DeletionTimestamp == nil && acceptFor(kind.GroupKind()) == acceptMetadata {
		return Readiness{Ready: true}
	}
	object, err := o.forKstatus(kind)
	var result *kstatus.Result
	if err == nil {
		result, err = kstatus.Compute(object)
	}
	if err != nil {
		// A custom resource's status in a shape of its own tells nothing, like one with no conditions.
		return Readiness{Ready: o.Metadata.DeletionTimestamp == nil, Replicas: o.Spec.Replicas}
	}
	r := Readiness{Ready: result.Status == kstatus.CurrentStatus, Replicas: o.Spec.Replicas}
	if !r.Ready {
		r.Message, r.Stuck = result.Message, result.Status == kstatus.FailedStatus
	}
	switch {
	case kind.GroupKind() == Pod.GroupKind():
		r.describePod(o)
	case kind.GroupKind() == Job.GroupKind() || kind.Group == "apps":
		r.describeWorkload(o, kind.GroupKind())
		r.OnePodSuffices = kind.Kind == Job.Kind && ptr.Deref(o.Spec.Completions, 1) == 1 && ptr.Deref(o.Spec.Parallelism, 1) == 1
	case kind == Claim && !r.Ready && o.Spec.VolumeName == "" && o.Metadata.DeletionTimestamp == nil && o.Metadata.Annotations[selectedNodeAnnotation] == "":
		r.UnusedClass = cmp.Or(o.Metadata.Annotations[corev1.BetaStorageClassAnnotation], o.Spec.StorageClassName)
	}
	return r
}

func (o *wireObject) forKstatus(kind schema.GroupVersionKind) (*unstructured.Unstructured, error) {
	data, err := json.Marshal(struct {
		Spec   wireSpec        `json:"spec"`
		Status json.RawMessage `json:"status,omitempty"`
	}{o.Spec, o.Status})
	if err != nil {
		return nil, err
	}
	object := &unstructured.Unstructured{}
	if err := utiljson.Unmarshal(data, &object.Object); err != nil {
		return nil, err
	}
	object.SetGroupVersionKind(kind)
	object.SetGeneration(o.Metadata.Generation)
	object.SetDeletionTimestamp(o.Metadata.DeletionTimestamp)
	object.SetCreationTimestamp(metav1.NewTime(time.Now())) // keeps kstatus's verdict free of the clock
	return object, nil
}
