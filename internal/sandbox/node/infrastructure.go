package node

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// syncClaim binds a claim as a provisioner would, though no PersistentVolume stands behind it.
func (n *Node) syncClaim(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	claims := n.client.CoreV1().PersistentVolumeClaims(claim.Namespace)
	var err error
	switch {
	case claim.DeletionTimestamp != nil:
	case claim.Spec.VolumeName == "":
		claim.Spec.VolumeName = "pvc-" + string(claim.UID)
		_, err = claims.Update(ctx, claim, metav1.UpdateOptions{FieldManager: "kube-controller-manager"})
	case claim.Status.Phase != corev1.ClaimBound:
		claim.Status.Phase = corev1.ClaimBound
		claim.Status.AccessModes = claim.Spec.AccessModes
		claim.Status.Capacity = claim.Spec.Resources.Requests
		_, err = claims.UpdateStatus(ctx, claim, metav1.UpdateOptions{})
	}
	return err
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
