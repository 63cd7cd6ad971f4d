package operator

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// convert copies by way of JSON, which is what the API server and Helm see.
func convert(from, into any) error {
	text, err := json.Marshal(from)
	if err != nil {
		return err
	}
	return utiljson.Unmarshal(text, into)
}

func newObject[T client.Object]() (object T, err error) {
	if kind := reflect.TypeFor[T](); kind.Kind() == reflect.Pointer {
		object, _ = reflect.New(kind.Elem()).Interface().(T)
		return object, nil
	}
	return object, errors.New("its type must be a pointer to a struct")
}

func decode[T client.Object](from *unstructured.Unstructured) (T, error) {
	object, err := newObject[T]()
	if err == nil {
		err = convert(from.Object, object)
	}
	if err != nil {
		return object, fmt.Errorf("the object does not fit %T: %w", object, err)
	}
	return object, nil
}

func statusOf(object client.Object) (map[string]any, error) {
	var fields map[string]any
	err := convert(object, &fields)
	status, _ := fields["status"].(map[string]any)
	return status, err
}
