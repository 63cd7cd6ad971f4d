package main

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
)

// kind is a custom resource.
type kind struct {
	name     string
	resource schema.GroupVersionResource
}

func newKind(group, version, name, plural string) kind {
	return kind{name, schema.GroupVersionResource{Group: group, Version: version, Resource: plural}}
}

// crd defines the kind with any spec and any status.
func (k kind) crd() string {
	return fmt.Sprintf(`---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[1]s.%[2]s}
spec:
  group: %[2]s
  scope: Namespaced
  names: {plural: %[1]s, kind: %[3]s}
  versions:
  - name: %[4]s
    served: true
    storage: true
    subresources: {status: {}}
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
`, k.resource.Resource, k.resource.Group, k.name, k.resource.Version)
}

// apply sets the "spec" or the "status" of an object to one line of YAML. labels are the inside of a YAML map.
func (k kind) apply(ctx context.Context, client dynamic.Interface, name, labels, field, value string) error {
	var subresources []string
	if field == "status" {
		subresources = []string{field}
	}
	return applyTo(ctx, client.Resource(k.resource).Namespace(namespace), name, k.object(name, labels, field, value), subresources...)
}

func (k kind) object(name, labels, field, value string) []byte {
	return fmt.Appendf(nil, "apiVersion: %s\nkind: %s\nmetadata: {name: %s, labels: {%s}}\n%s: %s\n", k.resource.GroupVersion(), k.name, name, labels, field, value)
}

func applyTo(ctx context.Context, objects dynamic.ResourceInterface, name string, object []byte, subresources ...string) error {
	_, err := objects.Patch(ctx, name, types.ApplyPatchType, object, metav1.PatchOptions{FieldManager: "bench", Force: new(true)}, subresources...)
	return err
}
