package kube

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/singleflight"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/util/cache"
)

// accessTTL is how long an account's right is remembered.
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
	return c.may(ctx, "list", resource, namespace)
}

// MayChange reports whether the account could change an object once it has made it.
func (c *Client) MayChange(ctx context.Context, ref Ref) (bool, error) {
	resource, err := c.Locate(ctx, ref)
	if err != nil {
		return false, err
	}
	if allowed, err := c.may(ctx, "patch", resource, ref.Namespace); allowed || err != nil {
		return allowed, err
	}
	return c.may(ctx, "update", resource, ref.Namespace)
}

func (c *Client) accessKey(verb string, resource Resource, namespace string) string {
	return fmt.Sprint(c.Account, verb, resource.Kind, namespace)
}

func (c *Client) may(ctx context.Context, verb string, resource Resource, namespace string) (bool, error) {
	access := &c.access
	key := c.accessKey(verb, resource, namespace)
	if allowed, known := access.answers.Get(key); known {
		return allowed == true, nil
	}
	allowed, err, _ := access.asking.Do(key, func() (any, error) {
		review := authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{
			ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: verb, Group: resource.Kind.Group, Resource: resource.Name, Namespace: namespace},
		}}
		ref := NewRef(authorizationv1.SchemeGroupVersion.WithKind("SelfSubjectAccessReview"), "", "")
		if err := c.Exchange(ctx, ref, Write{Body: review}, &review); err != nil {
			return false, fmt.Errorf("asking whether the account may %s %s: %w", verb, resource.Name, err)
		}
		access.answers.Set(key, review.Status.Allowed, accessTTL)
		return review.Status.Allowed, nil
	})
	return allowed == true, err
}
