// Package memory is a small Kubernetes cluster behind an http.RoundTripper. It needs no socket and starts
// no goroutine, so a test can run it under testing/synctest, where hours pass at once.
//
// It stores, patches, lists and watches as an API server does, with the API server's own field manager. It
// validates nothing and knows no admission and no rights: a test says what is refused. What a real API
// server decides is tested on one, in package sandbox.
package memory

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
)

// Request is what a client asks.
type Request struct {
	// User is the name that was given to Config.
	User string
	// Verb is get, list, watch, create, update, patch or delete.
	Verb                  string
	Kind, Namespace, Name string
	DryRun                bool
	// Body is what is sent.
	Body []byte
	// Review says that the client only asks whether it may.
	Review bool
}

// Change is one write. Before is nil for a new object, and After for one that is gone. Neither may be changed.
type Change struct {
	// User is empty for the cluster's own controllers.
	User          string
	Before, After *unstructured.Unstructured
}

// Object returns the object as it last was.
func (c Change) Object() *unstructured.Unstructured {
	if c.After != nil {
		return c.After
	}
	return c.Before
}

// Cluster holds the objects. Its callbacks run under its lock, and so must not call it.
type Cluster struct {
	// Refuse, if set, is asked about each request for objects. An error is the answer.
	Refuse func(Request) error
	// Changed, if set, is told of each change.
	Changed func(Change)

	mu      sync.Mutex
	objects map[key]*unstructured.Unstructured
	// changes is all that has happened. Its length is the cluster's resourceVersion, less one.
	changes []Change
	// news is signalled on each change, and when a watch ends.
	news   *sync.Cond
	uids   int
	orders map[key]Order
}

type key struct{ kind, namespace, name string }

func keyOf(object *unstructured.Unstructured) key {
	return key{object.GetKind(), object.GetNamespace(), object.GetName()}
}

// New returns an empty cluster.
func New() *Cluster {
	c := &Cluster{objects: map[key]*unstructured.Unstructured{}, orders: map[key]Order{}}
	c.news = sync.NewCond(&c.mu)
	return c
}

// Config returns the connection of a user.
func (c *Cluster) Config(user string) *rest.Config {
	return &rest.Config{Host: "http://memory.invalid", Transport: transport{c, user}}
}

type transport struct {
	cluster *Cluster
	user    string
}

func (t transport) RoundTrip(req *http.Request) (*http.Response, error) {
	var body []byte
	if req.Body != nil {
		defer req.Body.Close()
		body, _ = io.ReadAll(req.Body) // it is in memory
	}
	t.cluster.mu.Lock()
	defer t.cluster.mu.Unlock()
	if err := req.Context().Err(); err != nil {
		return nil, err
	}
	response := &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}, Request: req}
	answer, err := t.cluster.serve(t.user, req, body)
	if err != nil {
		failure, ok := errors.AsType[*apierrors.StatusError](err)
		if !ok {
			failure = apierrors.NewInternalError(err)
		}
		status := failure.ErrStatus
		status.APIVersion, status.Kind = "v1", "Status"
		answer, response.StatusCode = status, int(status.Code)
	}
	if stream, ok := answer.(io.ReadCloser); ok {
		response.Body = stream
		return response, nil
	}
	text, err := json.Marshal(answer)
	response.Body = io.NopCloser(bytes.NewReader(text))
	return response, err
}

// call is a request for objects.
type call struct {
	Request
	kind *kind
	http *http.Request
}

func (c *call) key() key { return key{c.Kind, c.Namespace, c.Name} }

func (c *Cluster) serve(user string, req *http.Request, body []byte) (any, error) {
	if document, ok := discovery()[req.URL.Path]; ok {
		return document, nil
	}
	call, err := parse(user, req, body)
	if err != nil {
		return nil, err
	}
	if call.Kind == "SelfSubjectAccessReview" {
		return c.review(call)
	}
	if err := c.refusal(call.Request); err != nil {
		return nil, err
	}
	switch call.Verb {
	case "get":
		return c.get(call)
	case "list":
		return c.list(call)
	case "watch":
		return c.watch(call)
	case "delete":
		return c.delete(call)
	default:
		return c.write(call)
	}
}

func (c *Cluster) refusal(request Request) error {
	if c.Refuse == nil {
		return nil
	}
	return c.Refuse(request)
}

func parse(user string, req *http.Request, body []byte) (*call, error) {
	c := &call{Request: Request{User: user, Body: body}, http: req}
	for _, k := range kinds {
		rest, ok := strings.CutPrefix(req.URL.Path, k.prefix()+"/")
		parts := strings.Split(rest, "/")
		namespace := ""
		if len(parts) > 2 && parts[0] == "namespaces" {
			namespace, parts = parts[1], parts[2:]
		}
		if ok && parts[0] == k.resource && len(parts) <= 2 {
			c.kind, c.Kind, c.Namespace, c.Name = k, k.Kind, namespace, strings.Join(parts[1:], "")
		}
	}
	if c.kind == nil {
		return nil, apierrors.NewNotFound(schema.GroupResource{}, "")
	}
	c.Verb = map[string]string{"GET": "get", "POST": "create", "PUT": "update", "PATCH": "patch", "DELETE": "delete"}[req.Method]
	var sent struct {
		Metadata struct{ Name string }
		DryRun   []string
	}
	if c.Verb == "create" || c.Verb == "delete" {
		_ = json.Unmarshal(body, &sent) // whoever serves the request reports a bad body
	}
	c.DryRun = req.URL.Query().Has("dryRun") || len(sent.DryRun) > 0
	switch {
	case c.Verb == "create":
		c.Name = sent.Metadata.Name
	case req.URL.Query().Has("watch"):
		c.Verb = "watch"
	case c.Verb == "get" && c.Name == "":
		c.Verb = "list"
	}
	return c, nil
}

func (c *Cluster) review(call *call) (any, error) {
	var review authorizationv1.SelfSubjectAccessReview
	if err := json.Unmarshal(call.Body, &review); err != nil || review.Spec.ResourceAttributes == nil {
		return nil, apierrors.NewBadRequest("the review names no resource")
	}
	asked := review.Spec.ResourceAttributes
	for _, k := range kinds {
		if k.Group == asked.Group && k.resource == asked.Resource {
			request := Request{User: call.User, Verb: asked.Verb, Kind: k.Kind, Namespace: asked.Namespace, Name: asked.Name, Review: true}
			review.Status.Allowed = c.refusal(request) == nil
		}
	}
	return review, nil
}

// Denied is the authorizer's answer to a user who lacks the right.
func (r Request) Denied() error {
	resource := kindNamed(r.Kind).groupResource()
	return apierrors.NewForbidden(resource, r.Name, fmt.Errorf("User %q cannot %s resource %q", r.User, r.Verb, resource.Resource)) //nolint:staticcheck // its very words
}

// Invalid is the answer to an object with a field that fails validation.
func (r Request) Invalid(field, problem string) error {
	err := apierrors.NewInvalid(kindNamed(r.Kind).GroupKind(), r.Name, nil)
	err.ErrStatus.Message += ": " + field + ": " + problem
	err.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: metav1.CauseTypeFieldValueInvalid, Field: field, Message: problem}}
	return err
}
