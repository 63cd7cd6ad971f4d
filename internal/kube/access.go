package kube

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/singleflight"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/util/cache"
)

// accessTTL is how long an account's right to list a kind is remembered.
const accessTTL = time.Minute

type accessCache struct {
	answers *cache.Expiring
	asking  singleflight.Group
}

// mayList reports whether the account could list these objects itself. The
// watches run with the process's rights, and show an account nothing else.
func (c *Client) mayList(ctx context.Context, resource Resource, namespace string) (bool, error) {
	if c.Account.IsOwn() {
		return true, nil
	}
	access := &c.access
	key := fmt.Sprint(c.Account, resource.Kind, namespace)
	if allowed, known := access.answers.Get(key); known {
		return allowed == true, nil
	}
	allowed, err, _ := access.asking.Do(key, func() (any, error) {
		review := authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{
			ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "list", Group: resource.Kind.Group, Resource: resource.Name, Namespace: namespace},
		}}
		ref := NewRef(authorizationv1.SchemeGroupVersion.WithKind("SelfSubjectAccessReview"), "", "")
		if err := c.Exchange(ctx, ref, Write{Body: review}, &review); err != nil {
			return false, fmt.Errorf("asking what %s may read: %w", c.Account.User(), err)
		}
		access.answers.Set(key, review.Status.Allowed, accessTTL)
		return review.Status.Allowed, nil
	})
	return allowed == true, err
}
