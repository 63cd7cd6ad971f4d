package v1alpha1

import (
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ReleaseSpec is what is wanted of a release.
//
// +kubebuilder:validation:XValidation:rule="has(self.releaseName) == has(oldSelf.releaseName) && (!has(self.releaseName) || self.releaseName == oldSelf.releaseName)",message="releaseName is immutable"
// +kubebuilder:validation:XValidation:rule="has(self.targetNamespace) == has(oldSelf.targetNamespace) && (!has(self.targetNamespace) || self.targetNamespace == oldSelf.targetNamespace)",message="targetNamespace is immutable"
// +kubebuilder:validation:XValidation:rule="has(self.kubeConfig) == has(oldSelf.kubeConfig)",message="a release cannot move to or from another cluster"
// +kubebuilder:validation:XValidation:rule="has(self.chart) != has(self.chartRef)",message="exactly one of chart and chartRef must be set"
type ReleaseSpec struct {
	// Chart says where the chart comes from. Either this or ChartRef is required.
	// +optional
	Chart Chart `json:"chart,omitzero"`
	// ChartRef takes the chart from a source of Flux's source-controller.
	ChartRef *ChartRef `json:"chartRef,omitempty"`
	// Values are the chart's values: an object, or a string of YAML as in a values file.
	// Only a string can hold a null, since kubectl apply drops those from an object.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:pruning:PreserveUnknownFields
	Values *apiextensionsv1.JSON `json:"values,omitempty"`
	// ValuesFrom are merged in order, and then Values over them. Entries with a targetPath come last.
	// +kubebuilder:validation:MaxItems=64
	ValuesFrom []ValuesSource `json:"valuesFrom,omitempty"`

	// ReleaseName defaults to the object's name. One over Helm's 53 characters is shortened, stably. Immutable.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`
	ReleaseName string `json:"releaseName,omitempty"`
	// TargetNamespace holds the release and its records. It defaults to the object's. Immutable.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	TargetNamespace string `json:"targetNamespace,omitempty"`
	// CreateNamespace creates the target namespace. It is never deleted.
	CreateNamespace bool `json:"createNamespace,omitempty"`
	// ServiceAccountName is the account, of the object's namespace, that the release acts as. It defaults to
	// "default", except in the controller's trusted namespaces, where the controller's own rights are used.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	ServiceAccountName string `json:"serviceAccountName,omitempty"`
	// KubeConfig puts the release into another cluster.
	KubeConfig *KubeConfig `json:"kubeConfig,omitempty"`
	// DependsOn names Releases that must be Ready before this one is installed or upgraded.
	// Those of the same namespace are uninstalled only after it.
	// +kubebuilder:validation:MaxItems=64
	DependsOn []Dependency `json:"dependsOn,omitempty"`
	// Approval says which new revisions wait until a person has approved their plan: Never, Risky (those whose plan has a risk) or Always.
	// +kubebuilder:validation:Enum=Never;Risky;Always
	Approval string `json:"approval,omitempty"`
	// Windows, if there are any, are when a new revision may start. One that has begun is finished.
	// +kubebuilder:validation:MaxItems=32
	Windows []Window `json:"windows,omitempty"`
	// ReadyFor is how long the workloads must stay ready before a revision is committed. A container that ends meanwhile fails it.
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('0s')",message="must be a duration, such as 2m"
	ReadyFor *metav1.Duration `json:"readyFor,omitempty"`

	// Timeout holds for each hook, and for a rollout that makes no progress.
	// +kubebuilder:default="5m"
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s')",message="must be a duration of at least 1s, such as 5m"
	Timeout *metav1.Duration `json:"timeout,omitempty"`
	// Wait makes post-hooks and the commit wait until the objects are ready.
	// +kubebuilder:default=true
	Wait *bool `json:"wait,omitempty"`
	// Preflight dry-runs all of a revision's changes before a Job or Pod runs or a CRD changes, and makes none if one would be refused.
	// +kubebuilder:default=true
	Preflight *bool `json:"preflight,omitempty"`
	// OnFailure is Retry (the same revision from the failed step, for ever), Rollback (once for each input) or Halt.
	// A hook that its chart allows one try is retried only with RerunFailedHooks.
	// +kubebuilder:default=Retry
	// +kubebuilder:validation:Enum=Retry;Rollback;Halt
	OnFailure string `json:"onFailure,omitempty"`
	// RollbackAfterMigration allows a rollback even after a pre-upgrade Job or Pod has succeeded.
	RollbackAfterMigration bool `json:"rollbackAfterMigration,omitempty"`
	// RerunFailedHooks lets a retry run a hook's Job or Pod again after it has failed, even if the chart allows it one try only.
	RerunFailedHooks bool `json:"rerunFailedHooks,omitempty"`
	// Adopt allows taking over an existing Helm release, and objects that belong to no release.
	// +kubebuilder:default=false
	Adopt bool `json:"adopt,omitempty"`
	// StalePendingAfter is how long another tool's pending operation may show no sign of life.
	// +kubebuilder:default="10m"
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('0s')",message="must be a duration, such as 10m"
	StalePendingAfter *metav1.Duration `json:"stalePendingAfter,omitempty"`
	// CRDs says what becomes of the chart's crds/ directory: Upgrade creates and upgrades, Create only creates.
	// +kubebuilder:default=Upgrade
	// +kubebuilder:validation:Enum=Upgrade;Create;Skip
	CRDs string `json:"crds,omitempty"`
	// Recreate allows deleting an object to change an immutable field. It never applies to what may hold data.
	Recreate bool `json:"recreate,omitempty"`
	// PruneData allows deleting a PersistentVolumeClaim, PersistentVolume, CRD or Namespace that leaves the chart,
	// and the claims and Secrets of a workload that leaves it.
	PruneData bool `json:"pruneData,omitempty"`
	// Patches are Kustomize patches, applied to the rendered objects and hooks.
	Patches []Patch `json:"patches,omitempty"`
	// Images override the names, tags or digests of images, after Patches.
	Images []Image `json:"images,omitempty"`
	// Tests says whether the chart's test hooks run before a revision is committed:
	// with Require a failed test fails the revision, and with Report it is only an event.
	// +kubebuilder:default=Skip
	// +kubebuilder:validation:Enum=Skip;Require;Report
	Tests string `json:"tests,omitempty"`
	// HealthRules replace the built-in judgement of readiness for their kinds.
	// +kubebuilder:validation:MaxItems=64
	HealthRules []HealthRule `json:"healthRules,omitempty"`
	// Drift says what follows when an object no longer matches the manifest.
	// +kubebuilder:default={}
	// +optional
	Drift Drift `json:"drift,omitzero"`
	// Deletion says what follows when this object is deleted. It can be changed after that has begun.
	// +kubebuilder:default={}
	// +optional
	Deletion Deletion `json:"deletion,omitzero"`
	// MaxHistory is how many revisions are kept; 0 keeps all.
	// +kubebuilder:default=10
	// +kubebuilder:validation:Minimum=0
	MaxHistory *int32 `json:"maxHistory,omitempty"`
	// Suspend stops all changes to the release. Deleting a suspended object leaves the release running.
	// +kubebuilder:default=false
	Suspend bool `json:"suspend,omitempty"`
}

// Chart names a chart in an HTTP repository or an OCI registry.
type Chart struct {
	// Repo is https://host/path, http://host/path or oci://host/path.
	// +kubebuilder:validation:MaxLength=2048
	// +kubebuilder:validation:Pattern=`^(https?|oci)://[^/@\s]+(/\S*)?$`
	Repo string `json:"repo"`
	// Name is the chart's name in the repository.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`
	// Version is exact, or a semver range such as 1.x. It defaults to the newest stable version.
	// +kubebuilder:validation:MaxLength=253
	Version string `json:"version,omitempty"`
	// Interval is how often a range is looked at again.
	// +kubebuilder:default="5m"
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s')",message="must be a duration of at least 1s, such as 5m"
	Interval *metav1.Duration `json:"interval,omitempty"`
	// Digest pins the SHA-256 of the archive or, in a registry, of the manifest.
	// +kubebuilder:validation:Pattern=`^sha256:[a-f0-9]{64}$`
	Digest string `json:"digest,omitempty"`
	// SecretRef names a Secret with credentials and certificates for the repository.
	SecretRef *Reference `json:"secretRef,omitempty"`
	// Verify requires Helm provenance.
	Verify *Verify `json:"verify,omitempty"`
}

// ChartRef names a Flux source of the Release's own namespace, which the Release's account must be allowed to get.
type ChartRef struct {
	// Kind is OCIRepository, HelmChart or ExternalArtifact.
	// +kubebuilder:validation:Enum=OCIRepository;HelmChart;ExternalArtifact
	Kind      string `json:"kind"`
	Reference `json:",inline"`
}

// Verify says whose signature a chart's provenance must bear.
type Verify struct {
	// SecretRef names a Secret whose values are OpenPGP public keyrings.
	SecretRef Reference `json:"secretRef"`
}

// Reference names an object of the Release's own namespace.
type Reference struct {
	// Name is the object's name.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	Name string `json:"name"`
}

// Dependency is a Release that has to be Ready first.
type Dependency struct {
	Reference `json:",inline"`
	// Namespace defaults to this Release's. In another, the release's account must be allowed to get that Release.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Namespace string `json:"namespace,omitempty"`
	// SameVersion lets this Release take a version of its chart only once the dependency has deployed that version.
	// With a range, it takes the dependency's version, and not the newest.
	SameVersion bool `json:"sameVersion,omitempty"`
}

// Window is a recurring time in which a new revision may start.
type Window struct {
	// Schedule says when it opens, in the five fields of a CronJob's schedule, such as "0 2 * * 1-4".
	// +kubebuilder:validation:MinLength=9
	// +kubebuilder:validation:MaxLength=253
	Schedule string `json:"schedule"`
	// Duration is how long it stays open.
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1m')",message="must be a duration of at least 1m, such as 2h"
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Type=string
	Duration metav1.Duration `json:"duration"`
	// TimeZone is a name such as Europe/Berlin. It defaults to UTC.
	// +kubebuilder:validation:MaxLength=64
	TimeZone string `json:"timeZone,omitempty"`
}

// ValuesSource is a key of a Secret or ConfigMap of the Release's own namespace.
type ValuesSource struct {
	// Kind is Secret or ConfigMap.
	// +kubebuilder:validation:Enum=Secret;ConfigMap
	Kind      string `json:"kind"`
	Reference `json:",inline"`
	// Key is the key to read.
	// +kubebuilder:default=values.yaml
	// +kubebuilder:validation:MaxLength=253
	Key string `json:"key,omitempty"`
	// TargetPath, such as db.password, receives the key's text as one literal string. Without it, the text is a values file.
	// +kubebuilder:validation:MaxLength=250
	TargetPath string `json:"targetPath,omitempty"`
	// Optional lets the object or the key be absent.
	Optional bool `json:"optional,omitempty"`
}

// KubeConfig is the access to another cluster. It may hold no exec plugin and no file path.
type KubeConfig struct {
	// SecretRef names the Secret that holds the kubeconfig.
	SecretRef Reference `json:"secretRef"`
	// Key is the key to read. It defaults to the first of value, value.yaml and kubeconfig that exists.
	Key string `json:"key,omitempty"`
}

// Patch is a strategic merge patch, or a JSON 6902 patch, which needs a target.
type Patch struct {
	// Patch is the patch, as YAML or JSON.
	// +kubebuilder:validation:MinLength=1
	Patch string `json:"patch"`
	// Target chooses the objects.
	Target *Selector `json:"target,omitempty"`
}

// Selector chooses objects, as in Kustomize.
type Selector struct {
	// Group is a regular expression for the API group.
	Group string `json:"group,omitempty"`
	// Version is a regular expression for the API version.
	Version string `json:"version,omitempty"`
	// Kind is a regular expression for the kind.
	Kind string `json:"kind,omitempty"`
	// Namespace is a regular expression for the namespace.
	Namespace string `json:"namespace,omitempty"`
	// Name is a regular expression for the name.
	Name string `json:"name,omitempty"`
	// AnnotationSelector selects by annotations, in the syntax of a label selector.
	AnnotationSelector string `json:"annotationSelector,omitempty"`
	// LabelSelector selects by labels.
	LabelSelector string `json:"labelSelector,omitempty"`
}

// Image overrides an image.
type Image struct {
	// Name is the image to override, without a tag.
	Name string `json:"name"`
	// NewName replaces the name.
	NewName string `json:"newName,omitempty"`
	// NewTag replaces the tag.
	NewTag string `json:"newTag,omitempty"`
	// Digest replaces the tag with a digest.
	Digest string `json:"digest,omitempty"`
}

// HealthRule judges the objects of one kind by CEL expressions over their top-level fields, such as status.
type HealthRule struct {
	// APIVersion gives the kind's group; the version is ignored.
	APIVersion string `json:"apiVersion"`
	// Kind is the kind to judge.
	Kind string `json:"kind"`
	// Current is true of a ready object.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=4096
	Current string `json:"current"`
	// InProgress is true of an object that is not ready yet. It is asked first.
	// +kubebuilder:validation:MaxLength=4096
	InProgress string `json:"inProgress,omitempty"`
	// Failed is true of an object that has failed. It is asked second.
	// +kubebuilder:validation:MaxLength=4096
	Failed string `json:"failed,omitempty"`
}

// Drift says what follows when an object no longer matches the manifest.
type Drift struct {
	// Mode is Correct, Report or Ignore.
	// +kubebuilder:default=Correct
	// +kubebuilder:validation:Enum=Correct;Report;Ignore
	Mode string `json:"mode,omitempty"`
	// Ignore names fields that are set when an object is made and then left to others, in upgrades too.
	Ignore []IgnoreRule `json:"ignore,omitempty"`
}

// IgnoreRule names fields that are left to others.
type IgnoreRule struct {
	// Paths are JSON pointers, such as /spec/replicas. The empty one exempts whole objects from drift correction.
	// +kubebuilder:validation:MinItems=1
	Paths []string `json:"paths"`
	// Target chooses the objects; without it, all.
	Target *Selector `json:"target,omitempty"`
}

// Deletion says what follows when a Release is deleted.
type Deletion struct {
	// Policy is Delete, KeepData (keeps claims, volumes, CRDs, custom resources, Secrets and Namespaces) or
	// Orphan (leaves a plain Helm release).
	// +kubebuilder:default=Delete
	// +kubebuilder:validation:Enum=Delete;KeepData;Orphan
	Policy string `json:"policy,omitempty"`
	// GiveUpAfter ends an uninstall that has not finished in this time, and reports what is left. By default it never gives up.
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s')",message="must be a duration of at least 1s, such as 30m"
	GiveUpAfter *metav1.Duration `json:"giveUpAfter,omitempty"`
	// SkipHooks skips the pre-delete and post-delete hooks.
	SkipHooks bool `json:"skipHooks,omitempty"`
}
