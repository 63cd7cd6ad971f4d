// Package operator adds a controller to a controller-runtime manager that keeps
// one Helm release for each object of your own kind.
//
//	//go:embed all:chart
//	var files embed.FS
//
//	err := operator.Add(mgr, operator.Controller[*v1.Shop]{Files: files, Chart: "chart"})
//
// That installs the chart with the object's spec as its values, upgrades it when
// either changes, repairs drift, and uninstalls it when the object is deleted.
// An interrupted operation is resumed where it stopped, no hook runs twice, and
// no failure leads to an uninstall.
//
// [Controller] lists all that can be changed. [Controller.Values] translates an
// object into values, [Options] say how releases are run, and a [Callback] runs
// Go code around an operation. The object's status gains the fields of [Status].
package operator
