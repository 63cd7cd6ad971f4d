package flux

import (
	"cmp"
	"slices"
	"sync"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/windvane-dev/windvane/internal/health"
)

// DependsOn implements controller.Ordered.
func (*frontEnd) DependsOn(object client.Object) []types.NamespacedName {
	hr := asHelmRelease(object)
	var names []types.NamespacedName
	for _, ref := range hr.Spec.DependsOn[:min(len(hr.Spec.DependsOn), maxEntries)] {
		if name := dependencyName(hr, ref); !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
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
		for _, ref := range hr.Spec.DependsOn {
			switch {
			case dependencyName(hr, ref) != client.ObjectKeyFromObject(dependency):
			case !ready && (ref.ReadyExpr == "" || o.Gates.AdditiveCELDependencyCheck):
				return false, nil
			case ref.ReadyExpr != "":
				if holds, err := readyExprHolds(ref.ReadyExpr, self, dep); !holds {
					return false, err
				}
			}
		}
		return true, nil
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
