package health

import (
	"context"

	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/windvane-dev/windvane/internal/kube"
)

// awaitsConsumer reports whether a pending claim will only be bound once a Pod mounts it.
// Its storage class tells or, for an account that may not read that, its Events do.
func (c *Checker) awaitsConsumer(ctx context.Context, view *kube.View, claim *kube.Live) bool {
	if lazy, known := c.lazyClaims[claim.UID]; known {
		return lazy
	}
	var class storagev1.StorageClass
	live, err := view.Get(ctx, kube.NewRef(storagev1.SchemeGroupVersion.WithKind("StorageClass"), "", claim.Readiness.UnusedClass), &class)
	lazy := ptr.Deref(class.VolumeBindingMode, "") == storagev1.VolumeBindingWaitForFirstConsumer
	if live == nil {
		lazy = apierrors.IsForbidden(err) && c.eventsOf(ctx, view, claim).newest.Reason == "WaitForFirstConsumer"
	}
	if live == nil && !lazy {
		c.lookAgainIn(c.eventsOf(ctx, view, claim).untilDue()) // the class may yet come
		return false
	}
	if c.lazyClaims == nil {
		c.lazyClaims = map[types.UID]bool{}
	}
	c.lazyClaims[claim.UID] = lazy
	return lazy
}
