package operator

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Status holds the fields that the controller writes; it leaves all others
// alone. Embed it in your kind's status, inline, so that a generated CRD has
// them and your own updates keep them.
type Status struct {
	// ObservedGeneration is the generation that the conditions are about.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Conditions are Ready, Reconciling and Stalled; operator-sdk's Initialized,
	// Deployed, ReleaseFailed and Irreconcilable; Paused; and any of your own.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// DeployedRelease is set once there is one.
	// +optional
	DeployedRelease DeployedRelease `json:"deployedRelease,omitzero"`
	// Windvane is the controller's own bookkeeping.
	// +optional
	// +kubebuilder:pruning:PreserveUnknownFields
	Windvane *runtime.RawExtension `json:"windvane,omitempty"`
}

// DeployedRelease names a Helm release.
type DeployedRelease struct {
	Name string `json:"name"`
}

// DeepCopyInto is for the generated code of a type that embeds Status.
func (s *Status) DeepCopyInto(out *Status) {
	*out = *s
	out.Conditions, out.Windvane = slices.Clone(s.Conditions), s.Windvane.DeepCopy()
}
