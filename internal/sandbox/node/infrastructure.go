package node

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

// selectedNodeAnnotation is how the scheduler tells a provisioner that a claim has its first consumer.
const selectedNodeAnnotation = "volume.kubernetes.io/selected-node"

// syncClaim binds and grows a claim as a provisioner would, though no PersistentVolume stands behind it.
func (n *Node) syncClaim(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	claims := n.client.CoreV1().PersistentVolumeClaims(claim.Namespace)
	waits, err := n.awaitsConsumer(ctx, claim)
	switch {
	case err != nil || claim.DeletionTimestamp != nil:
	case waits:
		_, err = n.client.CoreV1().Events(claim.Namespace).Create(ctx, &corev1.Event{
			ObjectMeta:     metav1.ObjectMeta{GenerateName: claim.Name + "."},
			InvolvedObject: corev1.ObjectReference{Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
			Type:           corev1.EventTypeNormal, Reason: string(storagev1.VolumeBindingWaitForFirstConsumer),
		}, metav1.CreateOptions{})
	case claim.Spec.VolumeName == "":
		claim.Spec.VolumeName = "pvc-" + string(claim.UID)
		_, err = claims.Update(ctx, claim, metav1.UpdateOptions{FieldManager: "kube-controller-manager"})
	case claim.Status.Phase != corev1.ClaimBound || !claim.Status.Capacity.Storage().Equal(*claim.Spec.Resources.Requests.Storage()):
		claim.Status.Phase = corev1.ClaimBound
		claim.Status.AccessModes = claim.Spec.AccessModes
		claim.Status.Capacity = claim.Spec.Resources.Requests
		_, err = claims.UpdateStatus(ctx, claim, metav1.UpdateOptions{})
	}
	return err
}

func (n *Node) awaitsConsumer(ctx context.Context, claim *corev1.PersistentVolumeClaim) (bool, error) {
	name := ptr.Deref(claim.Spec.StorageClassName, "")
	if name == "" || claim.Spec.VolumeName != "" || claim.Annotations[selectedNodeAnnotation] != "" {
		return false, nil
	}
	class, err := n.client.StorageV1().StorageClasses().Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil && *class.VolumeBindingMode == storagev1.VolumeBindingWaitForFirstConsumer, err
}

// selectNodeForClaims tells the claims that wait for a Pod that it has come.
func (n *Node) selectNodeForClaims(ctx context.Context, pod *corev1.Pod) error {
	claims := n.client.CoreV1().PersistentVolumeClaims(pod.Namespace)
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim == nil {
			continue
		}
		claim, err := claims.Get(ctx, volume.PersistentVolumeClaim.ClaimName, metav1.GetOptions{})
		waits := false
		if err == nil {
			waits, err = n.awaitsConsumer(ctx, claim)
		}
		if waits {
			patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, selectedNodeAnnotation, Name)
			_, err = claims.Patch(ctx, claim.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: "kube-scheduler"})
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}

// syncLoadBalancer gives a Service a host name, under a domain that never resolves.
func (n *Node) syncLoadBalancer(ctx context.Context, service *corev1.Service) error {
	if len(service.Status.LoadBalancer.Ingress) > 0 {
		return nil
	}
	service.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{Hostname: service.Name + "." + service.Namespace + ".invalid"}}
	_, err := n.client.CoreV1().Services(service.Namespace).UpdateStatus(ctx, service, metav1.UpdateOptions{})
	return err
}
