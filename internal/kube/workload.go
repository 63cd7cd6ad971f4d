package kube

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Progress measures a rollout from both ends, in Pods to update, to get ready and to remove. An
// autoscaler that shrinks a workload sets Done back, and one that grows it Left, but neither does both.
type Progress struct {
	Done, Left int
}

// DeploymentRevisionAnnotation numbers a Deployment's ReplicaSets. One that is used again gets a new number.
const DeploymentRevisionAnnotation = "deployment.kubernetes.io/revision"

// StatefulUpdate says which template each Pod of a StatefulSet should have.
type StatefulUpdate struct {
	// Former is the last template that was rolled out whole, or else the first. Target is the present one.
	Former, Target string
	// FirstOrdinal is that of the first Pod, and Partition that of the first one which is to be updated.
	FirstOrdinal, Partition int
	// OnDelete says that replacing Pods is left to a person.
	OnDelete bool
}

func newStatefulUpdate(spec *wireSpec, status *workloadStatus) *StatefulUpdate {
	var strategy appsv1.StatefulSetUpdateStrategy
	if status.UpdateRevision == "" || json.Unmarshal(spec.UpdateStrategy, &strategy) != nil {
		return nil
	}
	update := &StatefulUpdate{Former: status.CurrentRevision, Target: status.UpdateRevision, OnDelete: strategy.Type == appsv1.OnDeleteStatefulSetStrategyType}
	if spec.Ordinals != nil {
		update.FirstOrdinal = int(spec.Ordinals.Start)
	}
	update.Partition = update.FirstOrdinal
	if rolling := strategy.RollingUpdate; rolling != nil && rolling.Partition != nil {
		update.Partition += int(*rolling.Partition)
	}
	return update
}

// workloadStatus is what the statuses of Jobs and of the kinds in "apps" have in common.
type workloadStatus struct {
	ObservedGeneration                      int64
	Replicas                                int
	UpdatedReplicas, ReadyReplicas          int
	AvailableReplicas                       int
	UpdatedNumberScheduled, NumberReady     int
	DesiredNumberScheduled, NumberAvailable int
	CurrentRevision, UpdateRevision         string
	Active, Terminating                     int
	Succeeded, Failed                       int
	UncountedTerminatedPods                 struct{ Succeeded, Failed []string }
	Conditions                              []struct{ Type, Status, Reason, Message string }
}

// mostPods is more than a cluster holds.
const mostPods = 200_000

func (s *workloadStatus) progress(replicas *int64) Progress {
	wanted, updated, ready, surplus := s.DesiredNumberScheduled, s.UpdatedNumberScheduled, s.NumberReady, 0
	if replicas != nil {
		wanted = int(*replicas)
		updated, ready, surplus = s.UpdatedReplicas, s.ReadyReplicas, max(s.Replicas-wanted, 0)
	}
	done := min(updated, wanted) + min(ready, wanted)
	return Progress{Done: done, Left: 2*wanted - done + surplus}
}

// isHeld reports whether a workload's Pods are updated, or started, only when someone else says so.
func (s *wireSpec) isHeld() bool {
	var strategy appsv1.DaemonSetUpdateStrategy
	return s.Paused || s.Suspend || (json.Unmarshal(s.UpdateStrategy, &strategy) == nil && strategy.Type == appsv1.OnDeleteDaemonSetStrategyType)
}

// availability counts the Pods that serve, of whatever revision. A Deployment that was made paused has none to wait for.
func (s *workloadStatus) availability(spec *wireSpec) (available, wanted int) {
	switch {
	case spec.Replicas == nil:
		return s.NumberAvailable, s.DesiredNumberScheduled
	case spec.Paused:
		return s.AvailableReplicas, min(int(*spec.Replicas), s.Replicas)
	}
	return s.AvailableReplicas, int(*spec.Replicas)
}

// judgeHeld overrules kstatus, which would wait for ever, or for a StatefulSet not at all.
func (r *Readiness) judgeHeld(spec *wireSpec, status *workloadStatus, observed bool) {
	switch available, wanted := status.availability(spec); {
	case !observed:
		r.Ready, r.Message = false, cmp.Or(r.Message, "Its controller has yet to see it")
	case available < wanted:
		r.Ready, r.Message = false, fmt.Sprintf("Available: %d/%d", available, wanted)
	default:
		r.Ready, r.Message = true, ""
	}
}

func (r *Readiness) describeWorkload(o *wireObject, kind schema.GroupKind) {
	isJob := kind == Job.GroupKind()
	var status workloadStatus
	if json.Unmarshal(o.Status, &status) != nil {
		return
	}
	// The counts of the former generation are those of a finished rollout, which the new one could never surpass.
	observed := status.ObservedGeneration >= o.Metadata.Generation
	r.Progress = Progress{Left: mostPods}
	if observed {
		r.Progress = status.progress(o.Spec.Replicas)
	}
	if !r.Stuck && o.Metadata.DeletionTimestamp == nil && o.Spec.isHeld() {
		r.judgeHeld(&o.Spec, &status, observed || isJob)
	}
	if selector, err := metav1.LabelSelectorAsSelector(o.Spec.Selector); err == nil {
		r.Pods, r.Revision = selector.String(), o.Metadata.Annotations[DeploymentRevisionAnnotation]
	}
	if kind == StatefulSet.GroupKind() && observed && !r.Ready && o.Metadata.DeletionTimestamp == nil {
		r.Update = newStatefulUpdate(&o.Spec, &status)
	}
	if isJob {
		r.Run, r.Progress = Unstarted, Progress{Done: status.Succeeded}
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
			r.Message, r.Stuck, r.PodsRefused = DescribePodRefusal(condition.Message), true, true
		}
	}
}
