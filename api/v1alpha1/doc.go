// Package v1alpha1 holds the Release type of the API group windvane.dev.
//
// +kubebuilder:object:generate=true
// +groupName=windvane.dev
package v1alpha1

import (
	_ "embed" // for the CRD

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the API group and version of the types in this package.
var GroupVersion = schema.GroupVersion{Group: "windvane.dev", Version: "v1alpha1"}

// CRD is the CustomResourceDefinition of Release, as YAML.
//
//go:embed windvane.dev_releases.yaml
var CRD string

// AddToScheme registers the types in this package.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &Release{}, &ReleaseList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
