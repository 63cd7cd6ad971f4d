package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Release is a Helm release that Windvane installs, upgrades, keeps as it
// should be, and uninstalls when the object is deleted.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=wvr
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Chart",type=string,JSONPath=`.status.chart`
// +kubebuilder:printcolumn:name="Revision",type=integer,JSONPath=`.status.revision`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type Release struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is what is wanted.
	Spec ReleaseSpec `json:"spec"`
	// Status is how the release stands.
	// +kubebuilder:default={observedGeneration:-1}
	// +optional
	Status ReleaseStatus `json:"status,omitzero"`
}

// ReleaseList is a list of Releases.
//
// +kubebuilder:object:root=true
type ReleaseList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Release `json:"items"`
}

// ReleaseStatus is how a release stands.
type ReleaseStatus struct {
	// ObservedGeneration is the generation that the status is about; -1 until the controller has seen the object.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// ObservedInputs are the Secrets, ConfigMaps and Flux source that the status is about, as they were when they were read.
	ObservedInputs []ObservedInput `json:"observedInputs,omitempty"`
	// Conditions are Ready, Reconciling and Stalled. Ready means that this generation is deployed and healthy now.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// ReleaseName is the name of the Helm release.
	ReleaseName string `json:"releaseName,omitempty"`
	// Revision is the highest revision of the Helm release.
	Revision int `json:"revision,omitempty"`
	// DeployedRevision is the revision that is deployed.
	DeployedRevision int `json:"deployedRevision,omitempty"`
	// Chart is the name and version of the highest revision's chart.
	Chart string `json:"chart,omitempty"`
	// DeployedVersion is the version of the deployed revision's chart.
	DeployedVersion string `json:"deployedVersion,omitempty"`
	// Plan is set while a new revision waits for approval or a window.
	Plan *Plan `json:"plan,omitempty"`
	// Operation is set while the highest revision is unfinished.
	Operation *Operation `json:"operation,omitempty"`
	// Inventory lists the release's objects, as KIND.VERSION[.GROUP]/NAMESPACE/NAME.
	// An uninstall falls back on it if the records are gone.
	Inventory []string `json:"inventory,omitempty"`
	// Kept lists, in the same form, the objects that have left the chart and were not deleted.
	Kept []string `json:"kept,omitempty"`
	// KeptReasons says why each of those stays.
	KeptReasons []string `json:"keptReasons,omitempty"`
	// Seals are digests that prove the records unforged, where those lie outside the object's namespace.
	Seals []string `json:"seals,omitempty"`
	// Drift describes the objects that differ from the manifest and have been left so.
	Drift []string `json:"drift,omitempty"`
	// HandedOver names the fields that others have set on the chart's behalf. They are no drift, and are left as they are.
	HandedOver []string `json:"handedOver,omitempty"`
	// LastHandledRetry is the latest value of the annotation windvane.dev/retry that has been acted on.
	LastHandledRetry string `json:"lastHandledRetry,omitempty"`
}

// Plan is a new revision that waits.
type Plan struct {
	// Digest names the plan in an approval.
	Digest string `json:"digest"`
	// Summary says what it would do.
	Summary string `json:"summary"`
	// Risks name what a rollback could not undo, or what often breaks.
	Risks []string `json:"risks,omitempty"`
	// NextWindow is when the next window opens, while none is open.
	NextWindow *metav1.Time `json:"nextWindow,omitempty"`
}

// ObservedInput is a Secret, ConfigMap or Flux source that the spec refers to.
type ObservedInput struct {
	// Kind is Secret, ConfigMap or that of ChartRef.
	Kind string `json:"kind"`
	// Name is its name, in the Release's namespace.
	Name string `json:"name"`
	// ResourceVersion is empty if it did not exist.
	ResourceVersion string `json:"resourceVersion,omitempty"`
}

// Operation is an install, upgrade, rollback or uninstall that has not ended.
type Operation struct {
	// Action is install, upgrade, rollback or uninstall.
	Action string `json:"action"`
	// Phase is pre-hooks, apply, wait, delete, post-hooks, tests, soak or done.
	Phase string `json:"phase"`
	// Failures counts how often it has failed. Interruptions are not failures.
	Failures int `json:"failures,omitempty"`
}
