package differential

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/windvane-dev/windvane/api/v1alpha1"
	"github.com/windvane-dev/windvane/internal/sandbox"
)

func (h history) releaseYAML(s step, repository string) string {
	return fmt.Sprintf(`apiVersion: windvane.dev/v1alpha1
kind: Release
metadata: {name: %[1]s}
spec:
  chart: {repo: %[2]q, name: %[1]s, version: %[3]s}
  values: %[4]q
  serviceAccountName: %[5]s
  adopt: %[6]t
  wait: %[7]t
  pruneData: %[8]t
  recreate: %[9]t
`, release, repository, s.version(), s.values(), account, h.steps[0].byHelm, h.wait, h.pruneData, h.recreate)
}

func (l *life) releases() dynamic.ResourceInterface {
	return l.objects.Resource(v1alpha1.GroupVersion.WithResource("releases")).Namespace(l.namespace)
}

func (l *life) applyRelease(ctx context.Context, manifest string) (refusal, error) {
	_, err := l.releases().Apply(ctx, release, &unstructured.Unstructured{Object: parse(manifest)}, metav1.ApplyOptions{FieldManager: "test"})
	if err != nil {
		return "", err
	}
	l.managed = true
	return l.awaitRelease(ctx), nil
}

func (l *life) deleteRelease(ctx context.Context) (refusal, error) {
	if err := l.releases().Delete(ctx, release, metav1.DeleteOptions{}); err != nil {
		return "", err
	}
	return l.awaitRelease(ctx), nil
}

// awaitRelease waits until the Release is Ready, Stalled or gone.
func (l *life) awaitRelease(ctx context.Context) refusal {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var stalled string
	err := sandbox.Poll(ctx, func(ctx context.Context) error {
		var r v1alpha1.Release
		live, err := l.releases().Get(ctx, release, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return nil
		} else if err != nil {
			return err
		}
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, &r); err != nil {
			return err
		}
		ready := meta.FindStatusCondition(r.Status.Conditions, "Ready")
		switch {
		case ready == nil || ready.ObservedGeneration != r.Generation:
			return errors.New("the controller has not seen this generation")
		case meta.IsStatusConditionTrue(r.Status.Conditions, "Stalled"):
			stalled = meta.FindStatusCondition(r.Status.Conditions, "Stalled").Message
		case ready.Status != metav1.ConditionTrue || r.DeletionTimestamp != nil:
			return errors.New(ready.Message)
		}
		return nil
	})
	if err != nil {
		stalled = err.Error()
	}
	return refusal(l.neutral(stalled))
}

// abandon keeps the controller from retrying a Release whose history has ended early.
func (l *life) abandon(ctx context.Context) error {
	if !l.managed {
		return nil
	}
	_, err := l.releases().Patch(ctx, release, types.MergePatchType, []byte(`{"spec":{"suspend":true}}`), metav1.PatchOptions{})
	return client.IgnoreNotFound(err)
}
