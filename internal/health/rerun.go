package health

import (
	"context"
	"encoding/json"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/windvane-dev/windvane/internal/kube"
)

// MayRerun reports whether a failed Job or Pod may be run again unasked: its spec allows
// it more than one try, or it provably never started a container. In doubt, it may not.
func MayRerun(ctx context.Context, view *kube.View, ref kube.Ref, live *kube.Live) (bool, error) {
	if ref.Is(kube.Pod) {
		var pod corev1.Pod
		now, err := view.Get(ctx, ref, &pod)
		return now != nil && now.UID == live.UID && (pod.Spec.RestartPolicy != corev1.RestartPolicyNever || neverStarted(&pod)), ignoreForbidden(err)
	}
	var job batchv1.Job
	if now, err := view.Get(ctx, ref, &job); now == nil || now.UID != live.UID {
		return false, ignoreForbidden(err)
	}
	if allowsRetries(&job) {
		return true, nil
	}
	resource, err := view.Resource(ctx, kube.Pod)
	if err != nil {
		return false, err
	}
	// Each Pod that the Job has counted must still be there to tell.
	var unstarted int32
	started := false
	err = view.Each(ctx, resource, kube.Query{Namespace: ref.Namespace, Labels: live.Readiness.Pods}, func(text []byte) error {
		var pod corev1.Pod
		err := json.Unmarshal(text, &pod)
		if neverStarted(&pod) {
			unstarted++
		} else {
			started = true
		}
		return err
	})
	return err == nil && !started && unstarted >= job.Status.Failed+job.Status.Succeeded, ignoreForbidden(err)
}

func allowsRetries(job *batchv1.Job) bool {
	endedByPolicy := slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
		// An index that a policy has failed shows only as one of the failed indexes.
		byIndex := c.Reason == batchv1.JobReasonFailedIndexes || c.Reason == batchv1.JobReasonMaxFailedIndexesExceeded
		return c.Reason == batchv1.JobReasonPodFailurePolicy || (byIndex && job.Spec.PodFailurePolicy != nil)
	})
	return !endedByPolicy && ptr.Deref(job.Spec.BackoffLimitPerIndex, ptr.Deref(job.Spec.BackoffLimit, 0)) > 0
}

// neverStarted needs a Pod that has ended, or has no node: any other may start yet.
func neverStarted(pod *corev1.Pod) bool {
	containers := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
	return (pod.Status.Phase == corev1.PodFailed || pod.Spec.NodeName == "") && !slices.ContainsFunc(containers, kube.HasStarted)
}
