package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"
)

// An account that is made for Helm may lack get or patch, since Helm lists and
// updates its records. This file does the same work with those verbs.

// IsDenied reports whether the account lacks a verb. Admission answers Forbidden too, so only the authorizer's wording tells.
func IsDenied(err error, verb string) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), "cannot "+verb+" resource")
}

// getByListing reads an object that the account may list, but not get. It returns denial if that is refused too.
func (c *Client) getByListing(ctx context.Context, ref Ref, resource Resource, denial error) (live *Live, body []byte, err error) {
	query := Query{Namespace: ref.Namespace, Fields: fields.OneTermEqualSelector("metadata.name", ref.Name).String()}
	err = c.Each(ctx, resource, query, func(item []byte) (err error) {
		// The items of a list do not say what they are.
		kind := fmt.Appendf(nil, `{"apiVersion":%q,"kind":%q}`, resource.Kind.GroupVersion(), resource.Kind.Kind)
		if body, err = jsonpatch.MergePatch(item, kind); err == nil {
			live, err = decodeLive(resource.Kind, body)
		}
		return err
	})
	switch {
	case apierrors.IsForbidden(err):
		return nil, nil, denial
	case err != nil:
		return nil, nil, err
	case live == nil:
		return nil, nil, notFound(ref, resource)
	}
	c.feeds.learn(resource, live)
	return live, body, nil
}

func notFound(ref Ref, resource Resource) error {
	return apierrors.NewNotFound(schema.GroupResource{Group: ref.Group, Resource: resource.Name}, ref.Name)
}

// sendWrite has do send the request for w. A patch that the account may not send goes as an update, unless it is a server-side apply.
func (c *Client) sendWrite(ctx context.Context, ref Ref, w Write, do func(*rest.Request, Resource) error) error {
	req, resource, err := c.writeRequest(ctx, ref, w)
	if err != nil {
		return err
	}
	denial := do(req, resource)
	if !IsDenied(denial, "patch") || w.Patch == types.ApplyPatchType {
		return denial
	}
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		updated, err := c.patched(ctx, ref, resource, w)
		if err == nil {
			req, _, err = c.writeRequest(ctx, ref, Write{Body: updated, Update: true, Manager: w.Manager, Subresource: w.Subresource})
		}
		if err != nil {
			return err
		}
		return do(req, resource)
	})
	if IsDenied(err, "update") || IsDenied(err, "get") {
		return denial
	}
	return err
}

// patched returns the live object with a patch applied. A UID or resourceVersion in the patch still holds as a precondition.
func (c *Client) patched(ctx context.Context, ref Ref, resource Resource, w Write) (json.RawMessage, error) {
	var object json.RawMessage
	if live, err := c.Get(ctx, ref, &object); err != nil {
		return nil, err
	} else if live == nil {
		return nil, notFound(ref, resource)
	}
	patch, err := json.Marshal(w.Body)
	if err != nil {
		return nil, err
	}
	switch w.Patch {
	case types.StrategicMergePatchType:
		typed, err := scheme.Scheme.New(resource.Kind)
		if err != nil {
			return nil, err
		}
		return strategicpatch.StrategicMergePatch(object, patch, typed)
	case types.JSONPatchType:
		operations, err := jsonpatch.DecodePatch(patch)
		if err != nil {
			return nil, err
		}
		return operations.Apply(object)
	default:
		return jsonpatch.MergePatch(object, patch)
	}
}
