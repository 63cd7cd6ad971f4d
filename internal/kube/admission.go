package kube

import (
	"context"

	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

// startVerb stands, among an account's rights, for a namespace in which new Jobs start at once.
const startVerb = "start"

// WouldQueue reports whether admission would suspend a new Job, or put it in a queue, for someone else to start.
// That a namespace does not is remembered as long as a right is. It returns "already exists" as a creation would.
func (c *Client) WouldQueue(ctx context.Context, ref Ref, job map[string]any) (queued bool, err error) {
	resource, err := c.Locate(ctx, ref)
	if err != nil {
		return false, err
	}
	key := c.accessKey(startVerb, resource, ref.Namespace)
	// Of the answers about another's Job, only the one that is remembered holds for this one.
	for asked := false; !asked; {
		if _, starts := c.access.answers.Get(key); starts {
			return false, nil
		}
		_, err, _ = c.access.asking.Do(key, func() (any, error) {
			asked = true
			admitted, err := c.admit(ctx, ref, resource, job)
			queued = ptr.Deref(admitted.Spec.Suspend, false) || admitted.Labels[QueueLabel] != ""
			if err == nil && !queued {
				c.access.answers.Set(key, true, accessTTL)
			}
			return nil, err
		})
	}
	if IsRefusal(err) {
		return false, nil // the creation itself will say why
	}
	return queued, err
}

// admit returns a Job as the API server would create it. It asks with a server-side
// apply if it can, which also shows the right to patch, and so spares MayChange its request.
func (c *Client) admit(ctx context.Context, ref Ref, resource Resource, job map[string]any) (admitted batchv1.Job, err error) {
	if c.exchange(ctx, ref, Write{Patch: types.ApplyPatchType, Body: job}, &admitted, metav1.DryRunAll) != nil {
		err = c.exchange(ctx, ref, Write{Body: job}, &admitted, metav1.DryRunAll)
		return admitted, err
	}
	c.access.answers.Set(c.accessKey("patch", resource, ref.Namespace), true, accessTTL)
	if admitted.ResourceVersion != "" {
		return admitted, apierrors.NewAlreadyExists(batchv1.Resource(resource.Name), ref.Name)
	}
	return admitted, nil
}
