package proxy

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Request is what the proxy knows of one request.
type Request struct {
	// Verb is get, list, watch, create, update, patch, delete or deletecollection.
	Verb string
	// Resource is the plural, such as "secrets". It is empty for discovery and other plain paths.
	Group, Resource, Subresource string
	// Name is also set for a create, from its body.
	Namespace, Name string
	Path            string
	// As is the impersonated user, if any.
	As     string
	DryRun bool
	Body   []byte

	// Status is the code of the API server's answer, even one that was lost, or of an injected error.
	// It is 0 until there is one.
	Status int
}

func (r Request) String() string {
	if r.Resource == "" {
		return fmt.Sprintf("%s %s: %d", r.Verb, r.Path, r.Status)
	}
	return fmt.Sprintf("%s %s %s: %d", r.Verb, path.Join(r.Resource, r.Subresource), path.Join(r.Namespace, r.Name), r.Status)
}

func parseRequest(req *http.Request, body []byte) Request {
	r := Request{
		Path:   req.URL.Path,
		As:     req.Header.Get("Impersonate-User"),
		DryRun: req.URL.Query().Has("dryRun"),
		Body:   body,
	}
	r.parsePath()
	r.Verb = verbOf(req, r.Resource != "" && r.Name == "")
	if r.Verb == "create" && r.Name == "" {
		r.Name = nameIn(body)
	}
	return r
}

// parsePath reads {/api/VERSION | /apis/GROUP/VERSION}[/namespaces/NAMESPACE]/RESOURCE[/NAME[/SUBRESOURCE]].
func (r *Request) parsePath() {
	parts := strings.Split(strings.Trim(r.Path, "/"), "/")
	switch {
	case parts[0] == "api" && len(parts) > 2:
		parts = parts[2:]
	case parts[0] == "apis" && len(parts) > 3:
		r.Group, parts = parts[1], parts[3:]
	default:
		return
	}
	if parts[0] == "namespaces" && len(parts) > 2 && parts[2] != "status" && parts[2] != "finalize" {
		r.Namespace, parts = parts[1], parts[2:]
	}
	parts = append(parts, "", "")
	r.Resource, r.Name, r.Subresource = parts[0], parts[1], parts[2]
}

func verbOf(req *http.Request, collection bool) string {
	watch := req.URL.Query().Get("watch")
	switch {
	case req.Method == http.MethodPost:
		return "create"
	case req.Method == http.MethodPut:
		return "update"
	case req.Method == http.MethodDelete && collection:
		return "deletecollection"
	case req.Method == http.MethodGet && (watch == "true" || watch == "1"):
		return "watch"
	case req.Method == http.MethodGet && collection:
		return "list"
	default:
		return strings.ToLower(req.Method)
	}
}

// nameIn returns the name of the object in a JSON or protobuf body. A malformed body has none,
// and is the API server's to refuse.
func nameIn(body []byte) string {
	var object metav1.PartialObjectMetadata
	if message, isProtobuf := bytes.CutPrefix(body, []byte("k8s\x00")); isProtobuf {
		var envelope runtime.Unknown
		if envelope.Unmarshal(message) != nil || object.Unmarshal(envelope.Raw) != nil {
			return ""
		}
	} else if json.Unmarshal(body, &object) != nil {
		return ""
	}
	return object.Name
}

// Match picks requests. A proxy never calls two at once, so one may keep a count.
type Match func(Request) bool

// Any picks every request.
func Any(Request) bool { return true }

// Writes picks the requests that change what is stored, apart from Events and Leases,
// which are written on a clock of their own.
func Writes(r Request) bool {
	switch {
	case r.DryRun, r.Resource == "events", r.Resource == "leases":
		return false
	case r.Group == "authorization.k8s.io", r.Group == "authentication.k8s.io":
		return false
	default:
		return r.Verb != "get" && r.Verb != "list" && r.Verb != "watch"
	}
}

// Is picks requests by verb, resource (such as "jobs" or "releases/status") and name. "" stands for any. It picks no dry run.
func Is(verb, resource, name string) Match {
	return func(r Request) bool {
		return !r.DryRun && (verb == "" || verb == r.Verb) && (name == "" || name == r.Name) &&
			(resource == "" || resource == path.Join(r.Resource, r.Subresource))
	}
}

// Nth picks only the nth request that match picks, counting from 1.
func Nth(n int, match Match) Match {
	seen := 0
	return func(r Request) bool {
		if !match(r) {
			return false
		}
		seen++
		return seen == n
	}
}
