// Package api holds the DjangoApp type.
//
// +groupName=django.example.com
// +versionName=v1
// +kubebuilder:object:generate=true
package api

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/windvane-dev/windvane/operator"
)

//go:generate ../../../.tools/controller-gen object crd paths=. output:crd:dir=../config

// DjangoApp is a Django site, whose database is migrated before each version is rolled out.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Migrated,type=string,JSONPath=`.status.migratedTo`
type DjangoApp struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec Spec `json:"spec"`
	// +optional
	Status Status `json:"status,omitzero"`
}

// Spec is what a site should be.
type Spec struct {
	// Image holds the site, with manage.py in its working directory.
	// +kubebuilder:validation:MinLength=1
	Image string `json:"image"`
	// DatabaseSecret names a Secret whose key "url" is the database's address.
	// +kubebuilder:validation:MinLength=1
	DatabaseSecret string `json:"databaseSecret"`
	// +optional
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=0
	Replicas int32 `json:"replicas"`
}

// Status is how a site stands.
type Status struct {
	operator.Status `json:",inline"`

	// MigratedTo is the image of the last revision that was deployed.
	MigratedTo string `json:"migratedTo,omitempty"`
}

// AddToScheme registers DjangoApp.
func AddToScheme(scheme *runtime.Scheme) {
	scheme.AddKnownTypes(schema.GroupVersion{Group: "django.example.com", Version: "v1"}, &DjangoApp{})
}
