package flux

import (
	"cmp"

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
	for _, ref := range hr.Spec.DependsOn {
		names = append(names, dependencyName(hr, ref))
	}
	return names
}

func dependencyName(hr *helmv2.HelmRelease, ref helmv2.DependencyReference) types.NamespacedName {
	return types.NamespacedName{Namespace: cmp.Or(ref.Namespace, hr.Namespace), Name: ref.Name}
}

// isReadyFor reports whether a dependency meets every entry of hr that names it.
func (o Options) isReadyFor(hr, dependency *helmv2.HelmRelease) (bool, error) {
	status := &dependency.Status
	ready := status.ObservedGeneration == dependency.Generation && apimeta.IsStatusConditionTrue(status.Conditions, meta.ReadyCondition)
	for _, ref := range hr.Spec.DependsOn {
		switch {
		case dependencyName(hr, ref) != client.ObjectKeyFromObject(dependency):
		case !ready && (ref.ReadyExpr == "" || o.Gates.AdditiveCELDependencyCheck):
			return false, nil
		case ref.ReadyExpr != "":
			if holds, err := readyExprHolds(ref.ReadyExpr, hr, dependency); !holds {
				return false, err
			}
		}
	}
	return true, nil
}

func readyExprHolds(expression string, hr, dependency *helmv2.HelmRelease) (bool, error) {
	self, err := runtime.DefaultUnstructuredConverter.ToUnstructured(hr)
	if err != nil {
		return false, err
	}
	dep, err := runtime.DefaultUnstructuredConverter.ToUnstructured(dependency)
	if err != nil {
		return false, err
	}
	return health.Holds(expression, map[string]any{"self": self, "dep": dep})
}
