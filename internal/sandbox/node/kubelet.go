package node

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
)

const killedExitCode = 137

// syncPod makes the one write that takes a Pod a step further. Its watch event brings the next step.
func (n *Node) syncPod(ctx context.Context, pod *corev1.Pod) error {
	pods := n.client.CoreV1().Pods(pod.Namespace)
	before := pod.Status.DeepCopy()
	finished := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	switch {
	case pod.DeletionTimestamp != nil && !finished && runsToCompletion(pod):
		// The Job controller waits for a final phase.
		exit(pod, behaviour{exitCode: killedExitCode})
	case pod.DeletionTimestamp != nil && *pod.DeletionGracePeriodSeconds > 0:
		return pods.Delete(ctx, pod.Name, metav1.DeleteOptions{
			GracePeriodSeconds: new(int64(0)),
			Preconditions:      metav1.NewUIDPreconditions(string(pod.UID)),
		})
	case pod.DeletionTimestamp != nil, finished, len(pod.Spec.SchedulingGates) > 0:
	case pod.Spec.NodeName == "" && asksTooMuch(pod):
		pod.Status.Conditions = []corev1.PodCondition{{
			Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable,
			Message: "0/1 nodes are available: 1 Insufficient cpu.",
		}}
	case pod.Spec.NodeName == "":
		if err := n.selectNodeForClaims(ctx, pod); err != nil {
			return err
		}
		return pods.Bind(ctx, &corev1.Binding{
			ObjectMeta: metav1.ObjectMeta{Name: pod.Name, UID: pod.UID},
			Target:     corev1.ObjectReference{Kind: "Node", Name: Name},
		}, metav1.CreateOptions{})
	default:
		if err := n.advance(ctx, pod); err != nil {
			return err
		}
	}
	if equality.Semantic.DeepEqual(before, &pod.Status) {
		return nil
	}
	_, err := pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	return err
}

// advance sets the status that a bound Pod should have now.
func (n *Node) advance(ctx context.Context, pod *corev1.Pod) error {
	if waits, err := n.awaitReferences(ctx, pod); waits || err != nil {
		return err
	}
	directions := n.In(pod.Namespace)
	b, err := directions.behaviourOf(pod)
	if err != nil {
		setStatus(pod, corev1.PodPending, waiting("CreateContainerConfigError", err.Error()))
		return nil
	}
	if image := directions.start(pod); image != "" {
		setStatus(pod, corev1.PodPending, waiting("ImagePullBackOff",
			fmt.Sprintf("Back-off pulling image %q: ErrImagePull: not found", image)))
		return nil
	}
	if pod.Status.StartTime == nil {
		pod.Status.StartTime = new(now())
	}
	running := corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: *pod.Status.StartTime}}
	left := time.Until(pod.Status.StartTime.Add(b.runFor))
	switch {
	case b.held:
		setStatus(pod, corev1.PodRunning, corev1.ContainerStatus{State: running})
	case left > 0:
		setStatus(pod, corev1.PodRunning, corev1.ContainerStatus{State: running})
		n.pods.queue.AddAfter(cache.MetaObjectToName(pod).String(), left)
	case runsToCompletion(pod):
		exit(pod, b)
	case b.exitCode != 0:
		crashing := waiting("CrashLoopBackOff", "back-off 10s restarting failed container")
		crashing.RestartCount = 1
		crashing.LastTerminationState = terminated(b, *pod.Status.StartTime)
		setStatus(pod, corev1.PodRunning, crashing)
	default:
		setStatus(pod, corev1.PodRunning, corev1.ContainerStatus{State: running, Ready: true})
	}
	if b.probeError != "" {
		return n.warn(ctx, pod, "Unhealthy", "Readiness probe failed: "+b.probeError)
	}
	return nil
}

// warn gives a Pod one Event for each reason.
func (n *Node) warn(ctx context.Context, pod *corev1.Pod, reason, message string) error {
	_, err := n.client.CoreV1().Events(pod.Namespace).Create(ctx, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Name: string(pod.UID) + "." + strings.ToLower(reason)},
		InvolvedObject: corev1.ObjectReference{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		Type:           corev1.EventTypeWarning, Reason: reason, Message: message,
	}, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

func asksTooMuch(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool {
		return c.Resources.Requests.Cpu().Cmp(*nodeObject().Status.Capacity.Cpu()) > 0
	})
}

func runsToCompletion(pod *corev1.Pod) bool {
	return pod.Spec.RestartPolicy != corev1.RestartPolicyAlways
}

func exit(pod *corev1.Pod, b behaviour) {
	phase := corev1.PodSucceeded
	if b.exitCode != 0 {
		phase = corev1.PodFailed
	}
	setStatus(pod, phase, corev1.ContainerStatus{State: terminated(b, now())})
}

func waiting(reason, message string) corev1.ContainerStatus {
	return corev1.ContainerStatus{State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}}}
}

func terminated(b behaviour, at metav1.Time) corev1.ContainerState {
	reason := "Completed"
	if b.exitCode != 0 {
		reason = cmp.Or(b.exitReason, "Error")
	}
	return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: b.exitCode, Reason: reason, FinishedAt: at}}
}

// setStatus gives every container the same status, and the Pod the conditions that follow from it.
func setStatus(pod *corev1.Pod, phase corev1.PodPhase, status corev1.ContainerStatus) {
	pod.Status.Phase = phase
	pod.Status.ContainerStatuses = nil
	status.Started = new(status.State.Running != nil)
	for _, container := range pod.Spec.Containers {
		status.Name, status.Image = container.Name, container.Image
		pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, status)
	}
	setCondition(pod, corev1.PodInitialized, true)
	setCondition(pod, corev1.ContainersReady, status.Ready)
	setCondition(pod, corev1.PodReady, status.Ready)
}

func setCondition(pod *corev1.Pod, kind corev1.PodConditionType, holds bool) {
	condition := corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: now()}
	if !holds {
		condition.Status, condition.Reason = corev1.ConditionFalse, "ContainersNotReady"
	}
	switch i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind }); {
	case i < 0:
		pod.Status.Conditions = append(pod.Status.Conditions, condition)
	case pod.Status.Conditions[i].Status != condition.Status:
		pod.Status.Conditions[i] = condition
	}
}

// now has the precision of the API, so that a time compares equal after it has been stored.
func now() metav1.Time { return metav1.Now().Rfc3339Copy() }
