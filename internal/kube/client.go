package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/rest"
)

const (
	requestTimeout = time.Minute

	acceptObject       = "application/json"
	acceptMetadata     = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
	acceptMetadataList = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
)

// Client makes requests as one account. What it learns from an answer goes
// into the Cluster's watches, so that they are never older than its own writes.
type Client struct {
	*Cluster
	Account Account
	// DryRunning makes each Write and deletion a dry run.
	DryRunning bool
}

func (c *Client) request(verb string, resource Resource, namespace string) *rest.Request {
	prefix := "/apis/" + resource.Kind.Group
	if resource.Kind.Group == "" {
		prefix = "/api"
	}
	req := c.rest.Verb(verb).AbsPath(prefix, resource.Kind.Version).
		NamespaceIfScoped(namespace, resource.Namespaced && namespace != "").Resource(resource.Name).
		SetHeader("Content-Type", acceptObject)
	if !c.Account.IsOwn() {
		req.SetHeader(authenticationv1.ImpersonateUserHeader, c.Account.User())
	}
	return req
}

// validate refuses a name that would change the meaning of a URL.
func (r Ref) validate() error {
	for _, segment := range []string{r.Namespace, r.Name} {
		if problems := rest.IsValidPathSegmentName(segment); len(problems) > 0 {
			return &BadNameError{segment, problems[0]}
		}
	}
	return nil
}

// objectRequest starts a request about one object.
func (c *Client) objectRequest(ctx context.Context, verb string, ref Ref) (*rest.Request, Resource, error) {
	if err := ref.validate(); err != nil {
		return nil, Resource{}, err
	}
	resource, err := c.Locate(ctx, ref)
	if err != nil {
		return nil, resource, err
	}
	req := c.request(verb, resource, ref.Namespace).SetHeader("Accept", acceptFor(resource.Kind.GroupKind()))
	if verb != http.MethodPost {
		if ref.Name == "" {
			return nil, resource, &BadNameError{Problem: "is empty"}
		}
		req.Name(ref.Name)
	}
	return req, resource, nil
}

func send(ctx context.Context, req *rest.Request) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	result := req.Do(ctx)
	if err := result.Error(); err != nil {
		return nil, withoutValues(err)
	}
	return result.Raw()
}

// sendForLive sends a request that is answered with the object.
func (c *Client) sendForLive(ctx context.Context, req *rest.Request, resource Resource) (*Live, []byte, error) {
	body, err := send(ctx, req)
	if err != nil {
		return nil, nil, err
	}
	live, err := decodeLive(resource.Kind, body)
	if err != nil {
		return nil, nil, err
	}
	c.feeds.learn(resource, live)
	return live, body, nil
}

// Look reads an object's summary from the API server; it is nil if there is no such object.
func (c *Client) Look(ctx context.Context, ref Ref) (*Live, error) {
	return c.Get(ctx, ref, nil)
}

// Get is Look, and also decodes the whole object into into.
func (c *Client) Get(ctx context.Context, ref Ref, into any) (*Live, error) {
	req, resource, err := c.objectRequest(ctx, http.MethodGet, ref)
	var live *Live
	var body []byte
	if err == nil {
		if into != nil {
			req.SetHeader("Accept", acceptObject)
		}
		live, body, err = c.sendForLive(ctx, req, resource)
	}
	if IsDenied(err, "get") {
		live, body, err = c.getByListing(ctx, ref, resource, err)
	}
	if isUnknownPath(err) {
		// Its version may have been removed since discovery, with the object living on under another.
		if _, err = c.discoverAfterMiss(ctx); err == nil {
			if now, gone := c.Locate(ctx, ref); gone == nil && now != resource {
				return c.Get(ctx, ref, into)
			}
			return nil, nil
		}
	}
	if err == nil && into != nil {
		err = utiljson.Unmarshal(body, into)
	}
	if err != nil && !IsGone(err) {
		return nil, fmt.Errorf("reading %s: %w", ref, err)
	}
	return live, nil
}

// Metadata reads an object's metadata alone, which is far less than a CRD; it
// is nil if there is no such object.
func (c *Client) Metadata(ctx context.Context, ref Ref) (*metav1.ObjectMeta, error) {
	return c.metadata(ctx, ref, "")
}

// CachedMetadata is Metadata from the API server's cache, which may lag. That
// spares it decoding the object, which for a CRD may be a megabyte.
func (c *Client) CachedMetadata(ctx context.Context, ref Ref) (*metav1.ObjectMeta, error) {
	return c.metadata(ctx, ref, "0")
}

func (c *Client) metadata(ctx context.Context, ref Ref, resourceVersion string) (*metav1.ObjectMeta, error) {
	req, _, err := c.objectRequest(ctx, http.MethodGet, ref)
	var meta metav1.ObjectMeta
	if err == nil {
		meta, err = sendForMetadata(ctx, req.Param("resourceVersion", resourceVersion))
	}
	if IsGone(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("reading %s: %w", ref, err)
	}
	return &meta, nil
}

func sendForMetadata(ctx context.Context, req *rest.Request) (metav1.ObjectMeta, error) {
	var object metav1.PartialObjectMetadata
	body, err := send(ctx, req.SetHeader("Accept", acceptMetadata))
	if err == nil {
		err = json.Unmarshal(body, &object)
	}
	return object.ObjectMeta, err
}

// Write is a request that changes an object.
type Write struct {
	// Patch is the type of Body; without one, Body is an object to create.
	Patch types.PatchType
	// Update says that Body replaces the object.
	Update bool
	// Body is sent as JSON.
	Body any
	// Manager is the field manager; it defaults to FieldManager.
	Manager     string
	Subresource string
}

func (c *Client) writeRequest(ctx context.Context, ref Ref, w Write) (*rest.Request, Resource, error) {
	body, err := json.Marshal(w.Body)
	if err != nil {
		return nil, Resource{}, err
	}
	verb := http.MethodPatch
	if w.Update {
		verb = http.MethodPut
	} else if w.Patch == "" {
		verb = http.MethodPost
	}
	req, resource, err := c.objectRequest(ctx, verb, ref)
	if err != nil {
		return nil, resource, err
	}
	if w.Manager == "" {
		w.Manager = FieldManager
	}
	req.Param("fieldManager", w.Manager).Param("fieldValidation", metav1.FieldValidationIgnore).Body(body)
	if w.Subresource != "" {
		req.SubResource(w.Subresource)
	}
	if w.Patch != "" {
		req.SetHeader("Content-Type", string(w.Patch))
	}
	if w.Patch == types.ApplyPatchType {
		req.Param("force", "true")
	}
	return req, resource, nil
}

// Write changes an object and returns what it has become.
func (c *Client) Write(ctx context.Context, ref Ref, w Write) (live *Live, err error) {
	err = c.sendWrite(ctx, ref, w, func(req *rest.Request, resource Resource) (err error) {
		if !c.DryRunning {
			live, _, err = c.sendForLive(ctx, req, resource)
			return err
		}
		body, err := send(ctx, req.Param("dryRun", metav1.DryRunAll))
		if err == nil {
			live, err = decodeLive(resource.Kind, body)
		}
		return err
	})
	return live, err
}

// Amend is Write for one who needs only the new resourceVersion, of an object that may be large.
func (c *Client) Amend(ctx context.Context, ref Ref, w Write) (resourceVersion string, err error) {
	err = c.sendWrite(ctx, ref, w, func(req *rest.Request, _ Resource) error {
		meta, err := sendForMetadata(ctx, req)
		resourceVersion = meta.ResourceVersion
		return err
	})
	return resourceVersion, err
}

// DryRun returns the object that w would give.
func (c *Client) DryRun(ctx context.Context, ref Ref, w Write) (map[string]any, error) {
	var object map[string]any
	err := c.exchange(ctx, ref, w, &object, metav1.DryRunAll)
	return object, err
}

// Exchange sends w, and decodes the whole answer into into.
func (c *Client) Exchange(ctx context.Context, ref Ref, w Write, into any) error {
	return c.exchange(ctx, ref, w, into)
}

func (c *Client) exchange(ctx context.Context, ref Ref, w Write, into any, dryRun ...string) error {
	return c.sendWrite(ctx, ref, w, func(req *rest.Request, _ Resource) error {
		for _, mode := range dryRun {
			req.Param("dryRun", mode)
		}
		body, err := send(ctx, req.SetHeader("Accept", acceptObject))
		if err != nil {
			return err
		}
		return utiljson.Unmarshal(body, into)
	})
}

// Delete deletes the very object that live describes, and leaves its
// dependents to the garbage collector. An object that is already gone, or has
// been replaced, is no error.
func (c *Client) Delete(ctx context.Context, ref Ref, live *Live) error {
	return c.DeleteWith(ctx, ref, live, metav1.DeletePropagationBackground)
}

// DeleteWith is Delete with a choice of what becomes of the dependents.
func (c *Client) DeleteWith(ctx context.Context, ref Ref, live *Live, dependents metav1.DeletionPropagation) error {
	err := c.delete(ctx, ref, live, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &live.UID}, PropagationPolicy: &dependents})
	if !IsOutdated(err) {
		return err
	}
	if resource, err := c.Locate(ctx, ref); err == nil && !c.DryRunning {
		c.feeds.forget(resource, live)
	}
	return nil
}

// DeleteUnchanged deletes an object only if it is still just as live describes it. If not, IsOutdated is true of the error.
func (c *Client) DeleteUnchanged(ctx context.Context, ref Ref, live *Live, dependents metav1.DeletionPropagation) error {
	unchanged := &metav1.Preconditions{UID: &live.UID, ResourceVersion: &live.ResourceVersion}
	return c.delete(ctx, ref, live, metav1.DeleteOptions{Preconditions: unchanged, PropagationPolicy: &dependents})
}

// IsOutdated reports whether a deletion has found its object changed, replaced or gone.
func IsOutdated(err error) bool { return apierrors.IsConflict(err) || IsGone(err) }

func (c *Client) delete(ctx context.Context, ref Ref, live *Live, how metav1.DeleteOptions) error {
	if c.DryRunning {
		how.DryRun = []string{metav1.DryRunAll}
	}
	options, err := json.Marshal(how)
	if err != nil {
		return err
	}
	req, resource, err := c.objectRequest(ctx, http.MethodDelete, ref)
	var body []byte
	if err == nil {
		if c.DryRunning { // the API server reads the body, but audit logs and proxies show only the URL
			req.Param("dryRun", metav1.DryRunAll)
		}
		body, err = send(ctx, req.SetHeader("Accept", acceptObject).Body(options))
	}
	if err != nil {
		return fmt.Errorf("deleting %s: %w", ref, err)
	}
	if c.DryRunning {
		return nil
	}
	// The answer is a Status, or the object; that still exists if it has a deletion timestamp.
	if left, err := decodeLive(resource.Kind, body); err == nil && left.Deleting {
		c.feeds.learn(resource, left)
	} else {
		c.feeds.forget(resource, live)
	}
	return nil
}
