package flux

import (
	"cmp"
	"slices"
	"sync"

	"helm.sh/helm/v4/pkg/release/common"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/windvane-dev/windvane/internal/controller"
	"github.com/windvane-dev/windvane/internal/health"
)

// DependsOn implements controller.Ordered.
func (*frontEnd) DependsOn(object client.Object) (all []controller.Dependency) {
	hr := asHelmRelease(object)
	for _, ref := range hr.Spec.DependsOn[:min(len(hr.Spec.DependsOn), maxEntries)] {
		if dependency := (controller.Dependency{Name: ref.Name, Namespace: dependencyName(hr, ref).Namespace}); !slices.Contains(all, dependency) {
			all = append(all, dependency)
		}
	}
	return all
}

// DeployedVersion implements controller.FrontEnd.
func (*frontEnd) DeployedVersion(object client.Object) string {
	for _, snapshot := range asHelmRelease(object).Status.History {
		if snapshot != nil && snapshot.Status == common.StatusDeployed.String() {
			return snapshot.ChartVersion
		}
	}
	return ""
}

func dependencyName(hr *helmv2.HelmRelease, ref helmv2.DependencyReference) types.NamespacedName {
	return types.NamespacedName{Namespace: cmp.Or(ref.Namespace, hr.Namespace), Name: ref.Name}
}

// readinessFor returns a test of whether a dependency meets every entry of hr that names it.
func (o Options) readinessFor(hr *helmv2.HelmRelease) func(dependency client.Object) (bool, error) {
	self := fieldsOf(hr)
	return func(object client.Object) (bool, error) {
		dependency := asHelmRelease(object)
		status, dep := &dependency.Status, fieldsOf(dependency)
		ready := status.ObservedGeneration == dependency.Generation && apimeta.IsStatusConditionTrue(status.Conditions, meta.ReadyCondition)
		inSpec := false
		for _, ref := range hr.Spec.DependsOn {
			names := dependencyName(hr, ref) == client.ObjectKeyFromObject(dependency)
			inSpec = inSpec || names
			switch {
			case !names:
			case !ready && (ref.ReadyExpr == "" || o.Gates.AdditiveCELDependencyCheck):
				return false, nil
			case ref.ReadyExpr != "":
				if holds, err := readyExprHolds(ref.ReadyExpr, self, dep); !holds {
					return false, err
				}
			}
		}
		return inSpec || ready, nil
	}
}

// lazyFields converts an object at most once, however many expressions read it: it may hold a megabyte of values.
type lazyFields func() (map[string]any, error)

func fieldsOf(hr *helmv2.HelmRelease) lazyFields {
	return sync.OnceValues(func() (map[string]any, error) { return runtime.DefaultUnstructuredConverter.ToUnstructured(hr) })
}

func readyExprHolds(expression string, hr, dependency lazyFields) (bool, error) {
	self, err := hr()
	if err != nil {
		return false, err
	}
	dep, err := dependency()
	if err != nil {
		return false, err
	}
	return health.Holds(expression, map[string]any{"self": self, "dep": dep})
}
