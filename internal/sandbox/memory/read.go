package memory

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"maps"
	"slices"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/watch"
)

// Objects returns all objects, by kind and name. They must not be changed.
func (c *Cluster) Objects() []*unstructured.Unstructured {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.sorted()
}

func (c *Cluster) sorted() []*unstructured.Unstructured {
	return slices.SortedFunc(maps.Values(c.objects), func(a, b *unstructured.Unstructured) int {
		return cmp.Or(cmp.Compare(a.GetKind(), b.GetKind()), cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	})
}

// resourceVersion starts at 1, since 0 means "any".
func (c *Cluster) resourceVersion() int { return len(c.changes) + 1 }

func (c *Cluster) get(call *call) (*unstructured.Unstructured, error) {
	if object := c.objects[call.key()]; object != nil {
		return object, nil
	}
	return nil, apierrors.NewNotFound(call.kind.groupResource(), call.Name)
}

func (c *call) selector() (func(*unstructured.Unstructured) bool, error) {
	query := c.http.URL.Query()
	byLabels, labelsErr := labels.Parse(query.Get("labelSelector"))
	byFields, fieldsErr := fields.ParseSelector(query.Get("fieldSelector"))
	if err := cmp.Or(labelsErr, fieldsErr); err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	return func(object *unstructured.Unstructured) bool {
		if object == nil || object.GetKind() != c.Kind || (c.Namespace != "" && object.GetNamespace() != c.Namespace) {
			return false
		}
		secretType, _ := object.Object["type"].(string)
		return byLabels.Matches(labels.Set(object.GetLabels())) && byFields.Matches(fields.Set{"metadata.name": object.GetName(), "type": secretType})
	}, nil
}

// list answers with one page, whatever the limit.
func (c *Cluster) list(call *call) (*unstructured.UnstructuredList, error) {
	selects, err := call.selector()
	if err != nil {
		return nil, err
	}
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(call.kind.GroupVersion().WithKind(call.Kind + "List"))
	list.SetResourceVersion(strconv.Itoa(c.resourceVersion()))
	for _, object := range c.sorted() {
		if selects(object) {
			list.Items = append(list.Items, *object)
		}
	}
	return list, nil
}

func (c *Cluster) watch(call *call) (*stream, error) {
	selects, err := call.selector()
	if err != nil {
		return nil, err
	}
	query := call.http.URL.Query()
	since, err := strconv.Atoi(query.Get("resourceVersion"))
	if err != nil || since < 1 || query.Has("sendInitialEvents") {
		return nil, apierrors.NewBadRequest("a watch must follow a listing")
	}
	s := &stream{cluster: c, selects: selects, next: since - 1}
	context.AfterFunc(call.http.Context(), func() { _ = s.Close() })
	return s, nil
}

// stream is the body of a watch.
type stream struct {
	cluster *Cluster
	selects func(*unstructured.Unstructured) bool
	// next is the index of the first change that has not been looked at.
	next   int
	unread bytes.Buffer
	closed bool
}

func (s *stream) Read(into []byte) (int, error) {
	c := s.cluster
	c.mu.Lock()
	defer c.mu.Unlock()
	for s.unread.Len() == 0 {
		switch {
		case s.closed:
			return 0, io.EOF
		case s.next >= len(c.changes):
			c.news.Wait()
		default:
			s.next++
			if err := s.tell(c.changes[s.next-1], s.next+1); err != nil {
				return 0, err
			}
		}
	}
	return s.unread.Read(into)
}

func (s *stream) tell(change Change, resourceVersion int) error {
	var event struct {
		Type   watch.EventType            `json:"type"`
		Object *unstructured.Unstructured `json:"object"`
	}
	switch was, is := s.selects(change.Before), s.selects(change.After); {
	case was && is:
		event.Type, event.Object = watch.Modified, change.After
	case is:
		event.Type, event.Object = watch.Added, change.After
	case was:
		event.Type, event.Object = watch.Deleted, change.Before.DeepCopy()
		event.Object.SetResourceVersion(strconv.Itoa(resourceVersion))
	default:
		return nil
	}
	return json.NewEncoder(&s.unread).Encode(event)
}

func (s *stream) Close() error {
	s.cluster.mu.Lock()
	defer s.cluster.mu.Unlock()
	s.closed = true
	s.cluster.news.Broadcast()
	return nil
}
