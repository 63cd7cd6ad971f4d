package apply

import (
	"context"
	"encoding/json"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/windvane-dev/windvane/internal/kube"
)

// retainedAnnotation tells a successor that a StatefulSet's retention policy has been changed.
const retainedAnnotation = "windvane.dev/claims-retained"

var (
	statefulSetKind = appsv1.SchemeGroupVersion.WithKind("StatefulSet")
	claimKind       = corev1.SchemeGroupVersion.WithKind("PersistentVolumeClaim")
)

// releaseClaims keeps garbage collection from taking a StatefulSet's claims
// with it, as its retention policy may ask. It returns a Wait until that is so.
func (t *Target) releaseClaims(ctx context.Context, ref kube.Ref) error {
	var set appsv1.StatefulSet
	if _, err := t.View.Get(ctx, ref, &set); err != nil {
		return err
	}
	waiting := &kube.Wait{For: ref.String() + " to let go of its claims", Poll: quickPoll}
	switch policy := set.Spec.PersistentVolumeClaimRetentionPolicy; {
	case policy != nil && policy.WhenDeleted == appsv1.DeletePersistentVolumeClaimRetentionPolicyType:
		retain := `{"metadata":{"annotations":{"` + retainedAnnotation + `":"true"}},"spec":{"persistentVolumeClaimRetentionPolicy":{"whenDeleted":"Retain"}}}`
		if _, err := t.View.Write(ctx, ref, kube.Write{Patch: types.MergePatchType, Body: json.RawMessage(retain)}); err != nil {
			return fmt.Errorf("making %s retain its claims: %w", ref, err)
		}
		return waiting
	case set.Annotations[retainedAnnotation] == "":
		return nil
	case set.Status.ObservedGeneration < set.Generation: // its controller would put the references back
		return waiting
	}
	// That controller only visits the claims of the present Pods.
	resource, err := t.View.Resource(ctx, claimKind)
	if err != nil {
		return err
	}
	claims, err := t.View.List(ctx, resource, kube.Query{Namespace: ref.Namespace})
	if err != nil {
		return fmt.Errorf("listing the claims of %s: %w", ref, err)
	}
	for _, claim := range claims {
		if err := t.dropOwner(ctx, kube.NewRef(claimKind, ref.Namespace, claim.Name), claim, set.UID); err != nil {
			return err
		}
	}
	return nil
}
