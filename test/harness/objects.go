package harness

import (
	"errors"
	"fmt"
	"io"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const fieldManager = client.FieldOwner("scenario")

// Kind returns an empty object of a kind that has no Go type, for Get and its relatives.
func Kind(apiVersion, kind string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetAPIVersion(apiVersion)
	object.SetKind(kind)
	return object
}

// Apply applies YAML documents server-side, by default in the scenario's namespace. A field that
// an earlier Apply set and this one does not is removed.
func (s *Scenario) Apply(manifest string) {
	s.t.Helper()
	s.Must(s.TryApply(manifest))
}

// TryApply is Apply for a manifest that may be refused.
func (s *Scenario) TryApply(manifest string) error {
	decoder := utilyaml.NewYAMLToJSONDecoder(strings.NewReader(manifest))
	for {
		object := &unstructured.Unstructured{}
		err := decoder.Decode(&object.Object)
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fmt.Errorf("reading the manifest: %w", err)
		case len(object.Object) == 0:
			continue
		}
		if object.GetNamespace() == "" {
			object.SetNamespace(s.Namespace) // dropped for a cluster-scoped kind
		}
		err = s.Client.Apply(s.t.Context(), client.ApplyConfigurationFromUnstructured(object), fieldManager, client.ForceOwnership)
		if err != nil {
			return fmt.Errorf("applying %s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
}

// TryGet reads the named object of the scenario's namespace, or of the cluster, into object.
func (s *Scenario) TryGet(name string, object client.Object) error {
	return s.Client.Get(s.t.Context(), client.ObjectKey{Namespace: s.Namespace, Name: name}, object)
}

// Get is TryGet for an object that must exist.
func (s *Scenario) Get(name string, object client.Object) {
	s.t.Helper()
	s.Must(s.TryGet(name, object))
}

// Exists reports whether there is an object with this name, of the kind of object.
func (s *Scenario) Exists(name string, object client.Object) bool {
	s.t.Helper()
	err := s.TryGet(name, object)
	s.Must(client.IgnoreNotFound(err))
	return err == nil
}

// UID returns the UID of an object that must exist.
func (s *Scenario) UID(name string, object client.Object) types.UID {
	s.t.Helper()
	s.Get(name, object)
	return object.GetUID()
}

// Patch applies a JSON merge patch.
func (s *Scenario) Patch(name string, object client.Object, patch string) {
	s.t.Helper()
	s.Must(s.Client.Patch(s.t.Context(), s.named(name, object), client.RawPatch(types.MergePatchType, []byte(patch)), fieldManager))
}

// Delete deletes an object as kubectl does, its dependents following in the background. It does not wait.
func (s *Scenario) Delete(name string, object client.Object) {
	s.t.Helper()
	s.Must(s.Client.Delete(s.t.Context(), s.named(name, object), client.PropagationPolicy(metav1.DeletePropagationBackground)))
}

func (s *Scenario) named(name string, object client.Object) client.Object {
	object.SetNamespace(s.Namespace)
	object.SetName(name)
	return object
}

// Await waits until an object exists, and reads it.
func (s *Scenario) Await(name string, object client.Object) {
	s.t.Helper()
	s.Eventually(name+" to exist", func() error { return s.TryGet(name, object) })
}

// AwaitGone waits until an object does not exist.
func (s *Scenario) AwaitGone(name string, object client.Object) {
	s.t.Helper()
	s.Eventually(name+" to be gone", func() error {
		err := s.TryGet(name, object)
		switch {
		case apierrors.IsNotFound(err):
			return nil
		case err != nil:
			return err
		}
		conditions, err := conditionsOf(object)
		return errors.Join(err, fmt.Errorf("it exists, with finalizers %v and conditions:%s", object.GetFinalizers(), describe(conditions)))
	})
}

// Condition returns the condition of this type if it has this status, and is not of an older generation.
// Otherwise its error shows all conditions.
func (s *Scenario) Condition(name string, object client.Object, conditionType string, status metav1.ConditionStatus) (metav1.Condition, error) {
	if err := s.TryGet(name, object); err != nil {
		return metav1.Condition{}, err
	}
	conditions, err := conditionsOf(object)
	if err != nil {
		return metav1.Condition{}, err
	}
	c := meta.FindStatusCondition(conditions, conditionType)
	if c == nil || c.Status != status || (c.ObservedGeneration != 0 && c.ObservedGeneration != object.GetGeneration()) {
		return metav1.Condition{}, fmt.Errorf("%s at generation %d has conditions:%s", name, object.GetGeneration(), describe(conditions))
	}
	return *c, nil
}

// AwaitCondition waits until Condition finds one whose reason or message holds every one of the texts.
func (s *Scenario) AwaitCondition(name string, object client.Object, conditionType string, status metav1.ConditionStatus, texts ...string) metav1.Condition {
	s.t.Helper()
	var c metav1.Condition
	s.Eventually(fmt.Sprintf("%s to have %s=%s %q", name, conditionType, status, texts), func() (err error) {
		if c, err = s.Condition(name, object, conditionType, status); err != nil {
			return err
		}
		for _, text := range texts {
			if !strings.Contains(c.Reason, text) && !strings.Contains(c.Message, text) {
				return errors.New(describe([]metav1.Condition{c}))
			}
		}
		return nil
	})
	return c
}

func conditionsOf(object client.Object) ([]metav1.Condition, error) {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err != nil {
		return nil, err
	}
	var typed struct {
		Status struct {
			Conditions []metav1.Condition `json:"conditions"`
		} `json:"status"`
	}
	err = runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &typed)
	return typed.Status.Conditions, err
}

func describe(conditions []metav1.Condition) string {
	var text strings.Builder
	for _, c := range conditions {
		fmt.Fprintf(&text, "\n  %s=%s (generation %d) %s: %s", c.Type, c.Status, c.ObservedGeneration, c.Reason, c.Message)
	}
	return text.String()
}
