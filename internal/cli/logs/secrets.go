package logs

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/redact"
)

// secretsOf adds to the release's secrets the data of each Secret that a Pod is given and the account may read.
// A database's password is often in one that the chart only names.
func secretsOf(ctx context.Context, core coreclient.SecretsGetter, pod *corev1.Pod, known *redact.Set) (*redact.Set, error) {
	secrets := known.Clone()
	for _, name := range secretNames(&pod.Spec) {
		secret, err := core.Secrets(pod.Namespace).Get(ctx, name, metav1.GetOptions{})
		if kube.IsRefusal(err) {
			continue
		} else if err != nil {
			return nil, fmt.Errorf("reading Secret %s/%s, to mask it: %w", pod.Namespace, name, err)
		}
		for key, value := range secret.Data {
			secrets.AddValues(map[string]any{key: string(value)})
		}
	}
	return secrets, nil
}

func secretNames(spec *corev1.PodSpec) (names []string) {
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		for _, variable := range container.Env {
			if from := variable.ValueFrom; from != nil && from.SecretKeyRef != nil {
				names = append(names, from.SecretKeyRef.Name)
			}
		}
		for _, from := range container.EnvFrom {
			if from.SecretRef != nil {
				names = append(names, from.SecretRef.Name)
			}
		}
	}
	for _, volume := range spec.Volumes {
		if volume.Secret != nil {
			names = append(names, volume.Secret.SecretName)
		} else if volume.Projected != nil {
			for _, from := range volume.Projected.Sources {
				if from.Secret != nil {
					names = append(names, from.Secret.Name)
				}
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
