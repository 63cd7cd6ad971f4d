package subject

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/windvane-dev/windvane/api/v1alpha1"
	"github.com/windvane-dev/windvane/internal/controller"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/frontend/ownkind"
	"github.com/windvane-dev/windvane/internal/frontend/release"
	"github.com/windvane-dev/windvane/internal/health"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

const (
	discoveryAge = time.Minute
	fluxGroup    = "helm.toolkit.fluxcd.io"
	fieldManager = "windvane-cli"
)

// ReleaseKind returns the kind of Windvane's own Release.
func ReleaseKind() schema.GroupVersionKind { return v1alpha1.GroupVersion.WithKind("Release") }

// Object is what the objects that manage releases have in common.
type Object struct {
	Ref      kube.Ref          `json:"-"`
	Metadata metav1.ObjectMeta `json:"metadata"`
	// Spec is the chart's values in an operator's own kind, so a field may be of any type.
	Spec   spec           `json:"spec"`
	Status reportedStatus `json:"status"`
}

// Read returns nil if there is no such object.
func Read(ctx context.Context, client *kube.Client, ref kube.Ref) (*Object, error) {
	object := &Object{Ref: ref}
	if live, err := client.Get(ctx, ref, object); live == nil {
		return nil, err
	}
	return object, nil
}

// String names the object as kubectl does.
func (o *Object) String() string {
	return strings.ToLower(o.Ref.GroupKind().String()) + "/" + o.Ref.Name
}

// Owner returns the object as a record's claim names it.
func (o *Object) Owner() record.Owner {
	return record.NewOwner(o.Ref.GroupKind(), o.Ref.Namespace, o.Ref.Name)
}

// hasOwnSpec reports whether the spec is a Release's or Flux's, and not a chart's values.
func (o *Object) hasOwnSpec() bool { return o.Ref.Is(ReleaseKind()) || o.Ref.Group == fluxGroup }

func (o *Object) specText(field string) string {
	if text, ok := o.Spec[field].(string); ok && o.hasOwnSpec() {
		return text
	}
	return ""
}

// Release returns the object's Helm release. For kinds other than Release, only a record's claim settles the name.
func (o *Object) Release() kube.Release {
	name, namespace := o.Ref.Name, o.specText("targetNamespace")
	if o.Ref.Group == fluxGroup {
		name, namespace = strings.TrimPrefix(namespace+"-"+name, "-"), o.specText("storageNamespace")
	}
	return kube.Release{Namespace: cmp.Or(namespace, o.Ref.Namespace), Name: record.ReleaseName(cmp.Or(o.specText("releaseName"), name))}
}

// checkServed fails for an object that nothing shows to manage a release, such as a chart's Deployment.
func (o *Object) checkServed() error {
	if o.hasOwnSpec() || slices.Contains(o.Metadata.Finalizers, ownkind.SDKFinalizer) || slices.Contains(o.Metadata.Finalizers, ownkind.PluginsFinalizer) {
		return nil
	}
	return fmt.Errorf("no controller has taken up %s as the owner of a release: name the release, or the object that manages it", o)
}

// Remote reports whether the object's release is in the cluster of a kubeconfig.
func (o *Object) Remote() bool { return o.hasOwnSpec() && o.Spec["kubeConfig"] != nil }

// Cluster names the other cluster that the object's release is in, if it is, by what holds its kubeconfig.
func (o *Object) Cluster() string {
	if !o.Remote() {
		return ""
	}
	secret, _, _ := unstructured.NestedString(o.Spec, "kubeConfig", "secretRef", "name")
	configMap, _, _ := unstructured.NestedString(o.Spec, "kubeConfig", "configMapRef", "name")
	return cmp.Or(secret, configMap, "another")
}

// Suspended reports whether the object's field or annotation suspends it.
func (o *Object) Suspended() bool {
	return (o.hasOwnSpec() && o.Spec["suspend"] == true) || o.Metadata.Annotations[intent.SuspendAnnotation] == "true"
}

// Reported reports whether the status is about the present generation.
func (o *Object) Reported() bool {
	ready := meta.FindStatusCondition(o.Status.Conditions, controller.ConditionReady)
	return ready != nil && ready.ObservedGeneration == o.Metadata.Generation
}

// ReportedRevision returns what a Release or HelmRelease says of its highest revision.
func (o *Object) ReportedRevision() (number int, chart, phase string) {
	status := &o.Status
	switch {
	case o.Ref.Is(ReleaseKind()) && status.Operation != nil:
		return status.Revision, status.Chart, status.Operation.Action + ": " + status.Operation.Phase
	case o.Ref.Is(ReleaseKind()):
		return status.Revision, status.Chart, ""
	case o.Ref.Group == fluxGroup && len(status.History) > 0:
		latest := status.History[0]
		return latest.Version, latest.ChartName + "-" + latest.ChartVersion, ""
	}
	return 0, "", ""
}

// WaitsAtGate reports whether the object's present plan waits for approval or a window.
func (o *Object) WaitsAtGate() bool {
	ready := meta.FindStatusCondition(o.Status.Conditions, controller.ConditionReady)
	return o.Reported() && intent.IsAtGate(ready.Reason)
}

// Dormant reports whether the object is a suspended HelmRelease, on which no controller reports.
func (o *Object) Dormant() bool { return o.Ref.Group == fluxGroup && o.Suspended() }

// HealthRules returns a Release's. If they are malformed, its status says so and there are none.
func (o *Object) HealthRules() []health.Rule {
	var object v1alpha1.Release
	var desired intent.Desired
	if !o.Ref.Is(ReleaseKind()) || runtime.DefaultUnstructuredConverter.FromUnstructured(o.Spec, &object.Spec) != nil || release.Describe(&object, &desired) != nil {
		return nil
	}
	return desired.HealthRules
}

// RetryRequest returns the last request to retry, if there has been one.
func (o *Object) RetryRequest() string { return o.Metadata.Annotations[controller.RetryAnnotation] }

// RetryPending reports whether the status is known to be from before the last request to retry.
func (o *Object) RetryPending() bool {
	if handled := o.Status.Windvane.LastHandledRetry; handled != nil {
		return o.RetryRequest() != *handled
	}
	return o.Ref.Is(ReleaseKind()) && o.RetryRequest() != o.Status.LastHandledRetry
}

// patch is a JSON merge patch, in which null removes.
type patch struct {
	Metadata struct {
		Annotations map[string]*string `json:"annotations,omitempty"`
	} `json:"metadata"`
	Spec struct {
		Suspend *bool `json:"suspend"`
	} `json:"spec,omitzero"`
}

// SetSuspended suspends or resumes the object: by spec.suspend where its kind has that, and else by annotation.
// Resuming withdraws a request for a rollback and, with endHold, ends one that holds.
func (o *Object) SetSuspended(ctx context.Context, client *kube.Client, suspended, endHold bool) error {
	if err := o.checkServed(); err != nil && suspended {
		return err
	}
	var p patch
	if o.hasOwnSpec() && (suspended || o.Spec["suspend"] == true) {
		p.Spec.Suspend = &suspended
	}
	if !suspended {
		p.Metadata.Annotations = map[string]*string{intent.SuspendAnnotation: nil, controller.RollbackAnnotation: nil}
		if endHold {
			p.Metadata.Annotations[controller.RetryAnnotation], p.Metadata.Annotations[controller.HeldAnnotation] = new(NewRetryRequest()), nil
		}
	} else if !o.hasOwnSpec() {
		p.Metadata.Annotations = map[string]*string{intent.SuspendAnnotation: new("true")}
	}
	return o.send(ctx, client, &p)
}

// AskRetry asks the object's controller to retry now.
func (o *Object) AskRetry(ctx context.Context, client *kube.Client) error {
	return o.annotate(ctx, client, map[string]*string{controller.RetryAnnotation: new(NewRetryRequest()), controller.HeldAnnotation: nil})
}

// NewRetryRequest returns a value that no earlier request to retry has had.
func NewRetryRequest() string { return time.Now().UTC().Format(time.RFC3339Nano) }

func (o *Object) send(ctx context.Context, client *kube.Client, p *patch) error {
	if _, err := client.Write(ctx, o.Ref, kube.Write{Patch: types.MergePatchType, Body: p, Manager: fieldManager}); err != nil {
		return fmt.Errorf("changing %s: %w", o.Ref, err)
	}
	return nil
}

// Arguments name the object in a kubectl or windvane command. Kinds and names hold nothing that a shell would read.
func (o *Object) Arguments() string {
	if o.Ref.Namespace == "" {
		return o.String()
	}
	return o.String() + " -n " + o.Ref.Namespace
}
