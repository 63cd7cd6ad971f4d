package kube

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	kstatus "github.com/fluxcd/cli-utils/pkg/kstatus/status"
	appsv1 "k8s.io/api/apps/v1"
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

// Readiness is an object's state, by kstatus's rules, except that a rollout which is held is not waited for.
type Readiness struct {
	Ready bool
	// Message says what is missing, or what went wrong.
	Message string
	// Stuck says that Message is a fault and not just work in progress.
	Stuck bool
	// Progress grows as a workload's rollout gets further. Only comparing it means anything.
	Progress int
	// Replicas is spec.replicas, if there is one.
	Replicas *int64
	// Pods is the label selector of a workload's Pods.
	Pods string
	Run  Run
}

// wireSpec holds the fields of a spec that readiness depends on. Skipping the rest,
// Pod templates and CRD schemas above all, makes a watch event cheap.
type wireSpec struct {
	Replicas                *int64                `json:"replicas,omitempty"`
	ProgressDeadlineSeconds *int64                `json:"progressDeadlineSeconds,omitempty"`
	Parallelism             *int64                `json:"parallelism,omitempty"`
	Completions             *int64                `json:"completions,omitempty"`
	UpdateStrategy          json.RawMessage       `json:"updateStrategy,omitempty"`
	Paused                  bool                  `json:"paused,omitempty"`
	Suspend                 bool                  `json:"suspend,omitempty"`
	Type                    string                `json:"type,omitempty"`
	ClusterIP               string                `json:"clusterIP,omitempty"`
	Selector                *metav1.LabelSelector `json:"selector,omitempty"`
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
		r.describePod(o.Status)
	case kind.GroupKind() == Job.GroupKind():
		r.describeWorkload(o, true)
	case kind.Group == "apps":
		r.describeWorkload(o, false)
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

// workloadStatus is what the statuses of Jobs and of the kinds in "apps" have in common.
type workloadStatus struct {
	ObservedGeneration                      int64
	Replicas                                int
	UpdatedReplicas, ReadyReplicas          int
	AvailableReplicas                       int
	UpdatedNumberScheduled, NumberReady     int
	DesiredNumberScheduled, NumberAvailable int
	Active, Terminating                     int
	Succeeded, Failed                       int
	UncountedTerminatedPods                 struct{ Succeeded, Failed []string }
	Conditions                              []struct{ Type, Status, Reason, Message string }
}

// mostPods is more than a cluster holds.
const mostPods = 200_000

// progress grows with each wanted Pod that is updated or gets ready, and with each unwanted one that goes.
func (s *workloadStatus) progress(replicas *int64) int {
	if replicas == nil {
		return s.UpdatedNumberScheduled + s.NumberReady
	}
	wanted := int(*replicas)
	return min(s.UpdatedReplicas, wanted) + min(s.ReadyReplicas, wanted) + mostPods - max(s.Replicas-wanted, 0)
}

// isHeld reports whether a workload's Pods are updated, or started, only when someone else says so.
func (s *wireSpec) isHeld() bool {
	var strategy appsv1.DaemonSetUpdateStrategy
	return s.Paused || s.Suspend || (json.Unmarshal(s.UpdateStrategy, &strategy) == nil && strategy.Type == appsv1.OnDeleteDaemonSetStrategyType)
}

// availability counts the Pods that serve, of whatever revision. A Deployment that was made paused has none to wait for.
func (s *workloadStatus) availability(replicas *int64) (available, wanted int) {
	if replicas == nil {
		return s.NumberAvailable, s.DesiredNumberScheduled
	}
	return s.AvailableReplicas, min(int(*replicas), s.Replicas)
}

func (r *Readiness) describeWorkload(o *wireObject, isJob bool) {
	var status workloadStatus
	if json.Unmarshal(o.Status, &status) != nil {
		return
	}
	if selector, err := metav1.LabelSelectorAsSelector(o.Spec.Selector); err == nil && (isJob || !r.Ready) {
		r.Pods = selector.String()
	}
	// The counts of the former generation are those of a finished rollout, which the new one could never surpass.
	observed := status.ObservedGeneration >= o.Metadata.Generation
	if observed {
		r.Progress = status.progress(o.Spec.Replicas)
	}
	// kstatus would wait for ever. Helm 3 does not wait at all.
	if !r.Ready && !r.Stuck && (observed || isJob) && o.Metadata.DeletionTimestamp == nil && o.Spec.isHeld() {
		available, wanted := status.availability(o.Spec.Replicas)
		if r.Ready, r.Message = available >= wanted, ""; !r.Ready {
			r.Message = fmt.Sprintf("Available: %d/%d", available, wanted)
		}
	}
	if isJob {
		r.Run, r.Progress = Unstarted, status.Succeeded
		ended := status.UncountedTerminatedPods
		if status.Active+status.Terminating+status.Succeeded+status.Failed+len(ended.Succeeded)+len(ended.Failed) > 0 {
			r.Run = Running
		}
	}
	for _, condition := range status.Conditions {
		if condition.Status != "True" {
			continue
		}
		switch condition.Type {
		case "Complete":
			r.Run = Succeeded
		case "Failed":
			r.Run, r.Message = Failed, strings.TrimSuffix(condition.Reason+": "+condition.Message, ": ")
		case "ReplicaFailure":
			r.Message, r.Stuck = condition.Message, true
		}
	}
}
