package kube

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

// PodState is what a Pod adds to its Readiness.
type PodState struct {
	// Template names the revision of its StatefulSet's template.
	Template string
	// Active says that one of its containers is running now, and Restarted that one has been restarted.
	Active, Restarted bool
	// Probed says that it is to keep running, has started, and is not ready: a probe may be failing.
	Probed bool
	// Disrupted says that it has been told to stop, as by an eviction or its node's shutdown.
	Disrupted bool
	// Exits counts how often containers that are to keep running have ended, and LastExit describes one such end.
	Exits    int
	LastExit string
}

// describePod adds a Pod's run and its fault. Termination messages are left
// out: they may be the tail of the container's log.
func (r *Readiness) describePod(o *wireObject) {
	var status corev1.PodStatus
	r.Run, r.Pod = Unstarted, &PodState{Template: o.Metadata.Labels[appsv1.StatefulSetRevisionLabel]}
	if json.Unmarshal(o.Status, &status) != nil {
		return
	}
	containers := slices.Concat(status.InitContainerStatuses, status.ContainerStatuses)
	r.Pod.Active = slices.ContainsFunc(slices.Concat(containers, status.EphemeralContainerStatuses), isRunning)
	r.Pod.Restarted = slices.ContainsFunc(containers, func(c corev1.ContainerStatus) bool { return c.RestartCount > 0 })
	r.Pod.Disrupted = slices.ContainsFunc(status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.DisruptionTarget && c.Status == corev1.ConditionTrue
	})
	if o.Spec.RestartPolicy == corev1.RestartPolicyAlways {
		r.Pod.countExits(status.ContainerStatuses)
	}
	switch {
	case status.Phase == corev1.PodSucceeded:
		r.Run = Succeeded
		return
	case status.Phase == corev1.PodFailed:
		r.Run, r.Ready, r.Stuck, r.Message = Failed, false, true, status.Reason
	case status.Phase != corev1.PodPending && status.Phase != "", slices.ContainsFunc(containers, HasStarted):
		r.Run = Running
	}
	if r.Ready {
		return
	}
	r.Pod.Probed = r.Run == Running && o.Spec.RestartPolicy == corev1.RestartPolicyAlways
	for _, condition := range status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Reason == corev1.PodReasonUnschedulable {
			r.Message, r.Stuck = condition.Reason+": "+condition.Message, true
		}
	}
	for _, container := range containers {
		if fault := containerFault(container); fault != "" {
			r.Message, r.Stuck = "container "+container.Name+": "+fault, true
			return
		}
	}
	if r.Pod.Probed {
		r.Message = cmp.Or(whyNotServing(&status), r.Message)
	}
}

func (p *PodState) countExits(containers []corev1.ContainerStatus) {
	for _, c := range containers {
		p.Exits += int(c.RestartCount)
		if ended := cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated); ended != nil {
			p.LastExit = "container " + c.Name + " ended with " + exitReason(ended)
			if !isRunning(c) {
				p.Exits++ // it has yet to be restarted
			}
		}
	}
}

func isRunning(c corev1.ContainerStatus) bool { return c.State.Running != nil }

// whyNotServing names the container that runs without making its Pod ready.
func whyNotServing(status *corev1.PodStatus) string {
	for i, container := range slices.Concat(status.InitContainerStatuses, status.ContainerStatuses) {
		switch ended := container.LastTerminationState.Terminated; {
		case !isRunning(container) || container.Ready:
		case ended != nil:
			return "container " + container.Name + ": restarted after " + exitReason(ended)
		case i < len(status.InitContainerStatuses):
			return "init container " + container.Name + " is still running"
		default:
			return "container " + container.Name + " is running, but not ready"
		}
	}
	return ""
}

// HasStarted reports whether a container has ever run.
func HasStarted(c corev1.ContainerStatus) bool {
	return c.State.Running != nil || c.State.Terminated != nil || c.LastTerminationState.Terminated != nil
}

func containerFault(c corev1.ContainerStatus) string {
	if ended := c.State.Terminated; ended != nil && ended.ExitCode != 0 {
		return exitReason(ended)
	}
	waiting := c.State.Waiting
	if waiting == nil || waiting.Reason == "ContainerCreating" || waiting.Reason == "PodInitializing" {
		return ""
	}
	if ended := c.LastTerminationState.Terminated; ended != nil && waiting.Reason == "CrashLoopBackOff" {
		return waiting.Reason + " after " + exitReason(ended)
	}
	return strings.TrimSuffix(waiting.Reason+": "+waiting.Message, ": ")
}

func exitReason(ended *corev1.ContainerStateTerminated) string {
	if ended.Reason == "" || ended.Reason == "Error" {
		return fmt.Sprintf("exit code %d", ended.ExitCode)
	}
	return fmt.Sprintf("exit code %d (%s)", ended.ExitCode, ended.Reason)
}
