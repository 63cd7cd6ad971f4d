package node

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
)

const lookForReferencesEvery = time.Second

// reference is a Pod's use of a Secret or ConfigMap.
type reference struct {
	// kind is "secret" or "configmap", as a kubelet writes it.
	kind, name string
	optional   *bool
	// volume is empty for a use in the environment.
	volume string
}

// awaitReferences keeps a Pod that has CheckReferencesAnnotation from starting, and says why in a kubelet's words.
func (n *Node) awaitReferences(ctx context.Context, pod *corev1.Pod) (waits bool, err error) {
	if pod.Annotations[CheckReferencesAnnotation] != "true" || pod.Status.StartTime != nil {
		return false, nil
	}
	for _, r := range references(pod) {
		err := n.client.CoreV1().RESTClient().Get().Namespace(pod.Namespace).Resource(r.kind + "s").Name(r.name).Do(ctx).Error()
		if err == nil {
			continue
		} else if !apierrors.IsNotFound(err) {
			return false, err
		}
		n.pods.queue.AddAfter(cache.MetaObjectToName(pod).String(), lookForReferencesEvery)
		missing := fmt.Sprintf("%s %q not found", r.kind, r.name)
		if r.volume == "" {
			setStatus(pod, corev1.PodPending, waiting("CreateContainerConfigError", missing))
			return true, nil
		}
		setStatus(pod, corev1.PodPending, waiting("ContainerCreating", ""))
		return true, n.warn(ctx, pod, "FailedMount", fmt.Sprintf("MountVolume.SetUp failed for volume %q : %s", r.volume, missing))
	}
	return false, nil
}

// references lists those that are not optional. Volumes come first, as they do for a kubelet.
func references(pod *corev1.Pod) []reference {
	var all []reference
	for _, volume := range pod.Spec.Volumes {
		if secret := volume.Secret; secret != nil {
			all = append(all, reference{"secret", secret.SecretName, secret.Optional, volume.Name})
		}
		if configMap := volume.ConfigMap; configMap != nil {
			all = append(all, reference{"configmap", configMap.Name, configMap.Optional, volume.Name})
		}
	}
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		all = append(all, environmentReferences(container)...)
	}
	return slices.DeleteFunc(all, func(r reference) bool { return ptr.Deref(r.optional, false) })
}

func environmentReferences(container corev1.Container) []reference {
	var all []reference
	for _, source := range container.EnvFrom {
		if secret := source.SecretRef; secret != nil {
			all = append(all, reference{kind: "secret", name: secret.Name, optional: secret.Optional})
		}
		if configMap := source.ConfigMapRef; configMap != nil {
			all = append(all, reference{kind: "configmap", name: configMap.Name, optional: configMap.Optional})
		}
	}
	for _, variable := range container.Env {
		source := ptr.Deref(variable.ValueFrom, corev1.EnvVarSource{})
		if secret := source.SecretKeyRef; secret != nil {
			all = append(all, reference{kind: "secret", name: secret.Name, optional: secret.Optional})
		}
		if configMap := source.ConfigMapKeyRef; configMap != nil {
			all = append(all, reference{kind: "configmap", name: configMap.Name, optional: configMap.Optional})
		}
	}
	return all
}
