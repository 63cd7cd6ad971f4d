package kube

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// describePod adds a Pod's run and its fault. Termination messages are left
// out: they may be the tail of the container's log.
func (r *Readiness) describePod(rawStatus []byte) {
	var status corev1.PodStatus
	r.Run = Unstarted
	if json.Unmarshal(rawStatus, &status) != nil {
		return
	}
	containers := slices.Concat(status.InitContainerStatuses, status.ContainerStatuses)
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
