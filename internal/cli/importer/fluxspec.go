package importer

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/windvane-dev/windvane/api/v1alpha1"
	"github.com/windvane-dev/windvane/internal/controller"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/kube"
)

// carrySpec translates all of a HelmRelease's spec but its chart and values.
func (d *draft) carrySpec() {
	hr, spec := d.helmRelease, &d.Release.Spec
	install, upgrade := hr.GetInstall(), hr.GetUpgrade()
	if d.release.Name != d.Name {
		spec.ReleaseName = d.release.Name
	}
	if d.release.Namespace != d.Namespace {
		spec.TargetNamespace, spec.CreateNamespace = d.release.Namespace, install.CreateNamespace
	}
	spec.ServiceAccountName = cmp.Or(hr.Spec.ServiceAccountName, spec.ServiceAccountName)
	spec.Timeout = cmp.Or(upgrade.Timeout, hr.Spec.Timeout)
	if hr.Spec.MaxHistory != nil {
		spec.MaxHistory = new(int32(*hr.Spec.MaxHistory))
	}
	if upgrade.DisableWait {
		spec.Wait = new(false)
	}
	spec.CRDs = cmp.Or(map[helmv2.CRDsPolicy]string{helmv2.Skip: "Skip", helmv2.CreateReplace: "Upgrade"}[upgrade.CRDs], "Create")
	remediation := upgrade.GetRemediation()
	if upgrade.GetRetry(false) == nil && remediation.MustRemediateLastFailure() && remediation.GetStrategy() == helmv2.RollbackRemediationStrategy {
		spec.OnFailure = "Rollback"
	}
	if test := hr.GetTest(); test.Enable && remediation.MustIgnoreTestFailures(test.IgnoreFailures) {
		spec.Tests = "Report"
	} else if test.Enable {
		spec.Tests = "Require"
	}
	spec.Deletion.SkipHooks = hr.GetUninstall().DisableHooks
	for _, rule := range hr.Spec.HealthCheckExprs {
		spec.HealthRules = append(spec.HealthRules, v1alpha1.HealthRule{
			APIVersion: rule.APIVersion, Kind: rule.Kind, Current: rule.Current, InProgress: rule.InProgress, Failed: rule.Failed,
		})
	}
	d.carryAnnotations()
	d.carryCluster()
	d.carryDependencies()
	d.carryDrift()
	d.carryPostRenderers()
	if fields := withoutEquivalent(hr); len(fields) > 0 {
		d.note("A Release has nothing in place of %s.", strings.Join(fields, ", "))
	}
}

func (d *draft) carryCluster() {
	remote := d.helmRelease.Spec.KubeConfig
	switch {
	case remote == nil:
	case remote.SecretRef == nil:
		d.Release.Spec.KubeConfig = &v1alpha1.KubeConfig{SecretRef: v1alpha1.Reference{Name: unknownRepo}}
		d.obstruct("A Release reaches another cluster only by a kubeconfig in a Secret: name one.")
	default:
		d.Release.Spec.KubeConfig = &v1alpha1.KubeConfig{SecretRef: v1alpha1.Reference{Name: remote.SecretRef.Name}, Key: remote.SecretRef.Key}
		if account := d.helmRelease.Spec.ServiceAccountName; account != "" {
			d.obstruct("In the other cluster a Release has all the rights of its kubeconfig, and does not act as %s.", account)
		}
	}
}

func (d *draft) carryDependencies() {
	for _, dependency := range d.helmRelease.Spec.DependsOn {
		if namespace := cmp.Or(dependency.Namespace, d.Namespace); namespace != d.Namespace {
			d.note("It depends on %s/%s, which must become a Release too, and one that its account may get.", namespace, dependency.Name)
		}
		d.Release.Spec.DependsOn = append(d.Release.Spec.DependsOn, v1alpha1.Dependency{Reference: v1alpha1.Reference{Name: dependency.Name}, Namespace: dependency.Namespace})
	}
}

func (d *draft) carryDrift() {
	detection, drift := d.helmRelease.GetDriftDetection(), &d.Release.Spec.Drift
	drift.Mode = cmp.Or(map[helmv2.DriftDetectionMode]string{helmv2.DriftDetectionEnabled: "Correct", helmv2.DriftDetectionWarn: "Report"}[detection.GetMode()], "Ignore")
	if !detection.MustDetectChanges() {
		return
	}
	for _, rule := range detection.Ignore {
		drift.Ignore = append(drift.Ignore, v1alpha1.IgnoreRule{Paths: rule.Paths, Target: (*v1alpha1.Selector)(rule.Target)})
	}
	if len(drift.Ignore) > 0 {
		d.note("Unlike Flux, a Release leaves the fields of drift.ignore alone in upgrades too.")
	}
	if strings.Contains(d.deployed.Manifest, helmv2.DriftDetectionMetadataKey) {
		exempt := helmv2.DriftDetectionMetadataKey + "=" + helmv2.DriftDetectionDisabledValue
		for _, target := range []*v1alpha1.Selector{{LabelSelector: exempt}, {AnnotationSelector: exempt}} {
			drift.Ignore = append(drift.Ignore, v1alpha1.IgnoreRule{Paths: []string{""}, Target: target})
		}
	}
}

func (d *draft) carryPostRenderers() {
	hr, spec := d.helmRelease, &d.Release.Spec
	for _, renderer := range hr.Spec.PostRenderers {
		if renderer.Kustomize == nil {
			continue
		}
		for _, patch := range renderer.Kustomize.Patches {
			spec.Patches = append(spec.Patches, v1alpha1.Patch{Patch: patch.Patch, Target: (*v1alpha1.Selector)(patch.Target.DeepCopy())})
		}
		for _, image := range renderer.Kustomize.Images {
			spec.Images = append(spec.Images, v1alpha1.Image(image))
		}
	}
	if common := hr.Spec.CommonMetadata; common != nil && len(common.Labels)+len(common.Annotations) > 0 {
		// With a target, Kustomize does not look at a patch's own kind and name.
		text, _ := yaml.Marshal(metav1.PartialObjectMetadata{ // it holds only strings
			TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Any"},
			ObjectMeta: metav1.ObjectMeta{Name: "any", Labels: common.Labels, Annotations: common.Annotations},
		})
		spec.Patches = append(spec.Patches, v1alpha1.Patch{Patch: string(text), Target: &v1alpha1.Selector{Name: ".*"}})
	}
	// helm-controller labels all that it post-renders, and has not always post-rendered hooks.
	if hooks := d.deployed.Hooks; len(hooks) == 0 || strings.Contains(hooks[0].Manifest, kube.FluxNameLabel) || d.history.Head().Journal != nil {
		return
	}
	for _, patch := range spec.Patches {
		if target := patch.Target; target != nil {
			target.AnnotationSelector = strings.TrimPrefix(target.AnnotationSelector+",!helm.sh/hook", ",")
		}
	}
}

// withoutEquivalent names the fields that change what later operations do, and that are not carried over.
func withoutEquivalent(hr *helmv2.HelmRelease) (fields []string) {
	upgrade := hr.GetUpgrade()
	for path, set := range map[string]bool{
		"upgrade.disableHooks":            upgrade.DisableHooks,
		"rollback.disableHooks":           hr.GetRollback().DisableHooks,
		"upgrade.disableSchemaValidation": upgrade.DisableSchemaValidation,
		"upgrade.preserveValues":          upgrade.PreserveValues,
		"upgrade.force":                   upgrade.Force,
		"upgrade.remediation.retries":     upgrade.GetRemediation().GetRetries() > 0,
		"uninstall.keepHistory":           hr.GetUninstall().KeepHistory,
		"uninstall.deletionPropagation":   hr.GetUninstall().GetDeletionPropagation() != "background",
		"test.filters":                    len(hr.GetTest().GetFilters()) > 0,
		"dependsOn.readyExpr":             slices.ContainsFunc(hr.Spec.DependsOn, func(d helmv2.DependencyReference) bool { return d.ReadyExpr != "" }),
	} {
		if set {
			fields = append(fields, "spec."+path)
		}
	}
	slices.Sort(fields)
	return fields
}

// carryAnnotations keeps the choices that steer an object of any kind, and no request, such as an approval.
func (d *draft) carryAnnotations() {
	d.Release.Annotations = maps.Clone(d.helmRelease.Annotations)
	requests := []string{
		controller.RetryAnnotation, controller.ApprovedAnnotation, controller.EmergencyAnnotation, controller.RollbackAnnotation, intent.SuspendAnnotation,
	}
	maps.DeleteFunc(d.Release.Annotations, func(key, _ string) bool {
		return !strings.HasPrefix(key, "windvane.dev/") || slices.Contains(requests, key)
	})
}
