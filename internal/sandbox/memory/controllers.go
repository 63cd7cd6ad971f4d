package memory

import (
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

// Order says what becomes of a Deployment, a Job or a Pod.
type Order uint8

// The orders. Under all but the first, a Deployment is not ready.
const (
	// Succeed is the default: it gets ready, or ends well.
	Succeed Order = iota
	// Hold has it run on.
	Hold
	// Fail has it exit with code 1.
	Fail
	// Block has it wait for an image.
	Block
	// Reject has it fail before a container has started.
	Reject
)

// Direct gives an order for the present and future objects of that name. What has ended stays so.
func (c *Cluster) Direct(kind, namespace, name string, order Order) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.orders[key{kind, namespace, name}] = order
}

// RunControllers does what the controllers and a kubelet would do next, and reports whether that was anything.
// They act only when it is called, so that a test is the same on each run.
func (c *Cluster) RunControllers() (changed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	start := len(c.changes)
	for _, object := range c.sorted() {
		order := c.orders[keyOf(object)]
		switch owner := metav1.GetControllerOf(object); {
		case owner != nil && !c.exists(owner.UID):
			c.store("", object, nil)
		case owner != nil:
		case object.GetKind() == "Deployment":
			c.setStatus(object, deploymentStatus(object, order))
		case object.GetKind() == "PersistentVolumeClaim":
			c.setStatus(object, &corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimBound})
		case object.GetKind() == "Job":
			c.runJob(object, order)
		case object.GetKind() == "Pod":
			c.runPod(object, order)
		}
	}
	return len(c.changes) > start
}

func (c *Cluster) exists(uid types.UID) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(c.objects)), func(object *unstructured.Unstructured) bool { return object.GetUID() == uid })
}

func (c *Cluster) setStatus(object *unstructured.Unstructured, status any) {
	after := object.DeepCopy()
	after.Object["status"], _ = runtime.DefaultUnstructuredConverter.ToUnstructured(status) // an API type always converts
	c.store("", object, after)
}

// setDefaults fills in the few defaults that Windvane reads.
func setDefaults(object *unstructured.Unstructured) {
	spec, ok := object.Object["spec"].(map[string]any)
	if !ok {
		return
	}
	defaults := map[string]map[string]any{
		"Deployment": {"replicas": int64(1)},
		"Pod":        {"restartPolicy": string(corev1.RestartPolicyAlways)},
		"Job": {
			"backoffLimit": int64(6),
			"selector":     map[string]any{"matchLabels": map[string]any{batchv1.ControllerUidLabel: string(object.GetUID())}},
		},
	}
	for field, value := range defaults[object.GetKind()] {
		if spec[field] == nil {
			spec[field] = value
		}
	}
}

func deploymentStatus(deployment *unstructured.Unstructured, order Order) *appsv1.DeploymentStatus {
	wanted, _, _ := unstructured.NestedInt64(deployment.Object, "spec", "replicas")
	replicas := int32(wanted)
	status := &appsv1.DeploymentStatus{ObservedGeneration: deployment.GetGeneration(), Replicas: replicas, UpdatedReplicas: replicas}
	if paused, _, _ := unstructured.NestedBool(deployment.Object, "spec", "paused"); paused {
		status.UpdatedReplicas = 0
	}
	if order == Succeed {
		status.ReadyReplicas, status.AvailableReplicas = replicas, replicas
		status.Conditions = []appsv1.DeploymentCondition{{Type: appsv1.DeploymentAvailable, Status: corev1.ConditionTrue}}
	}
	return status
}

// runJob gives a Job a single Pod, whatever its backoffLimit.
func (c *Cluster) runJob(job *unstructured.Unstructured, order Order) {
	suspended, _, _ := unstructured.NestedBool(job.Object, "spec", "suspend")
	ended, _, _ := unstructured.NestedSlice(job.Object, "status", "conditions")
	if suspended || len(ended) > 0 {
		return
	}
	pod := kindNamed("Pod").empty()
	pod.SetNamespace(job.GetNamespace())
	pod.SetName(job.GetName() + "-" + string(job.GetUID()))
	if known := c.objects[keyOf(pod)]; known != nil {
		pod = known
	} else {
		pod.SetLabels(map[string]string{batchv1.ControllerUidLabel: string(job.GetUID())})
		pod.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(job, job.GroupVersionKind())})
		pod.Object["spec"], _, _ = unstructured.NestedMap(job.Object, "spec", "template", "spec")
		c.initialize(pod)
		c.store("", nil, pod)
	}
	status := &batchv1.JobStatus{StartTime: new(pod.GetCreationTimestamp())}
	switch c.runPod(pod, order) {
	case corev1.PodSucceeded:
		status.Succeeded, status.Conditions = 1, []batchv1.JobCondition{{Type: batchv1.JobComplete, Status: corev1.ConditionTrue}}
	case corev1.PodFailed:
		status.Failed, status.Conditions = 1, []batchv1.JobCondition{{Type: batchv1.JobFailed, Status: corev1.ConditionTrue, Reason: batchv1.JobReasonBackoffLimitExceeded}}
	default:
		status.Active = 1
	}
	c.setStatus(job, status)
}

// runPod takes every Pod for one that runs to completion.
func (c *Cluster) runPod(pod *unstructured.Unstructured, order Order) corev1.PodPhase {
	gates, _, _ := unstructured.NestedSlice(pod.Object, "spec", "schedulingGates")
	text, _, _ := unstructured.NestedString(pod.Object, "status", "phase")
	if phase := corev1.PodPhase(text); len(gates) > 0 || phase == corev1.PodSucceeded || phase == corev1.PodFailed {
		return phase
	}
	in := func(phase corev1.PodPhase, state corev1.ContainerState) *corev1.PodStatus {
		return &corev1.PodStatus{Phase: phase, ContainerStatuses: []corev1.ContainerStatus{{Name: "main", State: state}}}
	}
	status := map[Order]*corev1.PodStatus{
		Succeed: in(corev1.PodSucceeded, corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}}),
		Hold:    in(corev1.PodRunning, corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}),
		Fail:    in(corev1.PodFailed, corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 1}}),
		Block:   in(corev1.PodPending, corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff"}}),
		Reject:  {Phase: corev1.PodFailed, Reason: "OutOfmemory"},
	}[order]
	c.setStatus(pod, status)
	return status.Phase
}
