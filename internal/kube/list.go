package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

const (
	pageSize = 500
	// secretPageSize is for whole Secrets, of which Helm's records come near a megabyte.
	secretPageSize = 50
)

// Query selects objects of one kind.
type Query struct {
	// Namespace is empty for all.
	Namespace string
	// Labels and Fields are selectors.
	Labels, Fields string
	// Limit, if set, ends the listing after the page that reaches so many objects.
	Limit int
}

func (q Query) addTo(req *rest.Request) *rest.Request {
	if q.Labels != "" {
		req.Param("labelSelector", q.Labels)
	}
	if q.Fields != "" {
		req.Param("fieldSelector", q.Fields)
	}
	return req
}

// Each calls visit with the JSON of each object, reading by pages.
func (c *Client) Each(ctx context.Context, resource Resource, q Query, visit func(object []byte) error) error {
	_, err := c.pages(ctx, resource, q, acceptObject, visit)
	return err
}

// List returns summaries of the objects as they are now.
func (c *Client) List(ctx context.Context, resource Resource, q Query) ([]*Live, error) {
	found, _, err := c.list(ctx, resource, q)
	return found, err
}

func (c *Client) list(ctx context.Context, resource Resource, q Query) (found []*Live, resourceVersion string, err error) {
	accept := acceptObject
	if acceptFor(resource.Kind.GroupKind()) == acceptMetadata {
		accept = acceptMetadataList
	}
	resourceVersion, err = c.pages(ctx, resource, q, accept, func(object []byte) error {
		live, err := decodeLive(resource.Kind, object)
		found = append(found, live)
		return err
	})
	return found, resourceVersion, err
}

func (c *Client) pages(ctx context.Context, resource Resource, q Query, accept string, visit func([]byte) error) (resourceVersion string, err error) {
	size := pageSize
	if resource.Kind == Secret && accept == acceptObject {
		size = secretPageSize
	}
	if q.Limit > 0 {
		size = min(q.Limit, size)
	}
	for next, seen := "", 0; ; {
		req := q.addTo(c.request(http.MethodGet, resource, q.Namespace)).SetHeader("Accept", accept).Param("limit", strconv.Itoa(size))
		if next != "" {
			req.Param("continue", next)
		}
		var page struct {
			Metadata metav1.ListMeta   `json:"metadata"`
			Items    []json.RawMessage `json:"items"`
		}
		body, err := send(ctx, req)
		if err == nil {
			err = json.Unmarshal(body, &page)
		}
		if err != nil {
			return "", fmt.Errorf("listing %s: %w", resource.Name, err)
		}
		for _, item := range page.Items {
			if err := visit(item); err != nil {
				return "", err
			}
		}
		seen += len(page.Items)
		if next = page.Metadata.Continue; next == "" || (q.Limit > 0 && seen >= q.Limit) {
			return page.Metadata.ResourceVersion, nil
		}
	}
}
