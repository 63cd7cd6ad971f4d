package controller

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/windvane-dev/windvane/internal/kube"
)

// undecodableAnnotation says, on the cache's copy of an object alone, which fields had to be left out of it.
const undecodableAnnotation = annotationPrefix + "undecodable"

// Undecodable says which fields of the object its Go type cannot hold. Pass.Object lacks those, and has all others.
func (p *Pass) Undecodable() error {
	if faults := p.Object.GetAnnotations()[undecodableAnnotation]; faults != "" {
		return fmt.Errorf("%.1000s", faults)
	}
	return nil
}

// salvager stands between a cache and the API server. A CRD admits numbers and durations that its Go type cannot hold,
// and client-go fails a whole listing for one of those. Such an object is passed on without the fields at fault, so
// that it can be told of them, and be deleted as it asks.
type salvager struct {
	next    http.RoundTripper
	decoder runtime.Decoder
}

func (s salvager) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := s.next.RoundTrip(req)
	if err == nil && kube.IsListing(req, resp) {
		resp.Body = &salvagedBody{Closer: resp.Body, frames: json.NewDecoder(resp.Body), salvager: s}
	}
	return resp, err
}

// salvagedBody reads frames: the one of a list, or the events of a watch.
type salvagedBody struct {
	io.Closer
	salvager salvager
	frames   *json.Decoder
	unread   bytes.Reader
}

func (b *salvagedBody) Read(p []byte) (int, error) {
	if b.unread.Len() == 0 {
		var frame json.RawMessage
		if err := b.frames.Decode(&frame); err != nil {
			return 0, err
		}
		salvaged, err := b.salvager.frame(frame)
		if err != nil {
			return 0, err
		}
		b.unread.Reset(salvaged)
	}
	return b.unread.Read(p)
}

func (s salvager) frame(text json.RawMessage) (json.RawMessage, error) {
	var frame struct {
		metav1.TypeMeta
		Metadata json.RawMessage   `json:"metadata,omitempty"`
		Items    []json.RawMessage `json:"items,omitempty"`
		Type     string            `json:"type,omitempty"`
		Object   json.RawMessage   `json:"object,omitempty"`
	}
	if err := json.Unmarshal(text, &frame); err != nil {
		return nil, err
	}
	changed, objects := false, []*json.RawMessage{&frame.Object}
	for i := range frame.Items {
		objects = append(objects, &frame.Items[i])
	}
	for _, object := range objects {
		if *object == nil || s.check(*object) == nil {
			continue
		}
		salvaged, err := s.salvage(*object)
		if err != nil {
			return nil, err
		}
		*object, changed = salvaged, true
	}
	if !changed {
		return text, nil
	}
	return json.Marshal(frame)
}

func (s salvager) check(object []byte) error {
	if _, _, err := s.decoder.Decode(object, nil, nil); !runtime.IsNotRegisteredError(err) {
		return err
	}
	return nil
}

func (s salvager) salvage(text []byte) ([]byte, error) {
	var object unstructured.Unstructured
	if err := utiljson.Unmarshal(text, &object.Object); err != nil {
		return nil, err
	}
	faults := s.dropMisfits(&object, object.Object, nil)
	if err := unstructured.SetNestedField(object.Object, strings.Join(faults, "; "), "metadata", "annotations", undecodableAnnotation); err != nil {
		return nil, err
	}
	return json.Marshal(object.Object)
}

// dropMisfits removes the innermost fields that do not decode from the map at path. A list goes as a whole.
func (s salvager) dropMisfits(object *unstructured.Unstructured, fields map[string]any, path []string) (faults []string) {
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		at := append(slices.Clip(path), name)
		misfit := s.checkAlone(object, at, fields[name])
		if misfit == nil {
			continue
		}
		if inner, ok := fields[name].(map[string]any); ok && s.checkAlone(object, at, map[string]any{}) == nil {
			faults = append(faults, s.dropMisfits(object, inner, at)...)
			continue
		}
		delete(fields, name)
		faults = append(faults, fmt.Sprintf("%s cannot be read: %.200s", strings.Join(at, "."), misfit.Error()))
	}
	return faults
}

// checkAlone decodes an object of the same kind that has only the one field.
func (s salvager) checkAlone(object *unstructured.Unstructured, path []string, value any) error {
	alone := map[string]any{"apiVersion": object.GetAPIVersion(), "kind": object.GetKind()}
	for _, name := range slices.Backward(path[1:]) {
		value = map[string]any{name: value}
	}
	alone[path[0]] = value
	text, err := json.Marshal(alone)
	return errors.Join(err, s.check(text))
}
