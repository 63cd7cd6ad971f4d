package apply

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/windvane-dev/windvane/internal/kube"
)

// retainedAnnotation tells a successor that a StatefulSet's retention policy has been changed.
const retainedAnnotation = "windvane.dev/claims-retained"

// releaseClaims keeps garbage collection from taking a StatefulSet's claims with it, as its retention
// policy may ask: if spare, or if their template's resource policy is keep. It returns a Wait until that is so.
func (t *Target) releaseClaims(ctx context.Context, ref kube.Ref, spare bool) (overruled bool, err error) {
	var set appsv1.StatefulSet
	if _, err := t.View.Get(ctx, ref, &set); err != nil {
		return false, err
	}
	isKept := func(claim corev1.PersistentVolumeClaim) bool {
		return kube.IsKept(claim.Annotations[kube.PolicyAnnotation])
	}
	if templates := set.Spec.VolumeClaimTemplates; len(templates) == 0 || (!spare && !slices.ContainsFunc(templates, isKept)) {
		return false, nil
	}
	waiting := &kube.Wait{For: ref.String() + " to let go of its claims", Poll: quickPoll}
	switch policy := set.Spec.PersistentVolumeClaimRetentionPolicy; {
	case policy != nil && policy.WhenDeleted == appsv1.DeletePersistentVolumeClaimRetentionPolicyType:
		// The claims are listed first, so that an account which could not finish this changes nothing.
		if _, err := t.claimsIn(ctx, ref.Namespace); err != nil {
			return false, err
		}
		retain := `{"metadata":{"annotations":{"` + retainedAnnotation + `":"true"}},"spec":{"persistentVolumeClaimRetentionPolicy":{"whenDeleted":"Retain"}}}`
		if _, err := t.View.Write(ctx, ref, kube.Write{Patch: types.MergePatchType, Body: json.RawMessage(retain)}); err != nil {
			return false, fmt.Errorf("making %s retain its claims: %w", ref, err)
		}
		return false, waiting
	case set.Annotations[retainedAnnotation] == "":
		return false, nil
	case set.Status.ObservedGeneration < set.Generation: // its controller would put the references back
		return false, waiting
	}
	// That controller only visits the claims of the present Pods.
	claims, err := t.claimsIn(ctx, ref.Namespace)
	for _, claim := range claims {
		if err := t.dropOwner(ctx, kube.NewRef(kube.Claim, ref.Namespace, claim.Name), claim, set.UID); err != nil {
			return false, err
		}
	}
	return err == nil, err
}

func (t *Target) claimsIn(ctx context.Context, namespace string) ([]*kube.Live, error) {
	resource, err := t.View.Resource(ctx, kube.Claim)
	if err != nil {
		return nil, err
	}
	return t.View.List(ctx, resource, kube.Query{Namespace: namespace})
}

// FreeClaim deletes the finished hooks whose Pods keep a deleted claim from going, and does nothing
// for another kind. willGo is false if the account may not do that, so that waiting could have no end.
func (t *Target) FreeClaim(ctx context.Context, claim kube.Ref) (willGo bool, err error) {
	if !claim.Is(kube.Claim) {
		return true, nil
	}
	pods, err := t.finishedPods.get(claim.Namespace, func() ([]corev1.Pod, error) { return t.listFinishedPods(ctx, claim.Namespace) })
	for i := range pods {
		if err == nil && mounts(&pods[i], claim.Name) {
			err = t.deleteHookOf(ctx, &pods[i])
		}
	}
	if apierrors.IsForbidden(err) {
		return false, nil
	}
	return err == nil, err
}

func (t *Target) listFinishedPods(ctx context.Context, namespace string) (pods []corev1.Pod, err error) {
	resource, err := t.View.Resource(ctx, kube.Pod)
	if err != nil {
		return nil, err
	}
	err = t.View.Each(ctx, resource, kube.Query{Namespace: namespace, Fields: "status.phase!=Pending,status.phase!=Running"}, func(text []byte) error {
		pods = append(pods, corev1.Pod{})
		return json.Unmarshal(text, &pods[len(pods)-1])
	})
	return pods, err
}

// deleteHookOf deletes a Pod, or its Job, if that is a hook that has ended.
func (t *Target) deleteHookOf(ctx context.Context, pod *corev1.Pod) error {
	hook := kube.NewRef(kube.Pod, pod.Namespace, pod.Name)
	if owner := metav1.GetControllerOf(pod); owner != nil && owner.Kind == kube.Job.Kind {
		hook = kube.NewRef(kube.Job, pod.Namespace, owner.Name)
	}
	live, err := t.View.Look(ctx, hook)
	if live == nil || live.Deleting || !t.IsHookCopy(live) || !live.Readiness.Run.Ended() {
		return err
	}
	return t.View.Delete(ctx, hook, live)
}

func mounts(pod *corev1.Pod, claim string) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool {
		return volume.PersistentVolumeClaim != nil && volume.PersistentVolumeClaim.ClaimName == claim
	})
}
