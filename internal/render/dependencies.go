package render

import (
	"cmp"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"

	"github.com/windvane-dev/windvane/internal/source"
)

// CRDFile is a file of a crds/ directory.
type CRDFile struct {
	// Name is the file's path, from the name of the root chart down.
	Name string
	Data []byte
}

// CRDs returns the crds/ files of the chart and of the subcharts that the values enable. A chart that Helm would
// not install gives an *Error. The data is shared: do not mutate it.
func CRDs(chart *source.Chart, values map[string]any) ([]CRDFile, error) {
	helm := chart.Helm
	if err := checkInstallable(helm); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(helm.Dependencies(), hasCRDs) {
		// Imports have no say in what is enabled, and their cost has no bound.
		helm = copyStructure(helm)
		dropImports(helm)
		if err := processDependencies(helm, switchesOf(values), NullsAsHelm3); err != nil {
			return nil, err
		}
	}
	var files []CRDFile
	for _, crd := range helm.CRDObjects() {
		files = append(files, CRDFile{Name: crd.Filename, Data: crd.File.Data})
	}
	return files, nil
}

func hasCRDs(chart *chartv2.Chart) bool { return len(chart.CRDObjects()) > 0 }

// checkInstallable makes the checks that `helm install` makes before it runs its action.
func checkInstallable(chart *chartv2.Chart) error {
	if kind := chart.Metadata.Type; kind != "" && kind != "application" {
		return errorf("%s is a %s chart, and those are not installable", chart.Name(), kind)
	}
	if missing := (&source.Chart{Helm: chart}).MissingDependencies(); len(missing) > 0 {
		return errorf("%s: found in Chart.yaml, but missing in charts/ directory: %s. Run `helm dependency build` before packaging",
			chart.Name(), strings.Join(missing, ", "))
	}
	return nil
}

// switchesOf keeps of the values only what can enable a subchart: their shape, booleans and nulls. Helm's merge
// writes values that it cannot place to the process's log.
func switchesOf(values map[string]any) map[string]any {
	switches := make(map[string]any, len(values))
	for key, value := range values {
		switch value := value.(type) {
		case nil, bool:
			switches[key] = value
		case map[string]any:
			switches[key] = switchesOf(value)
		default:
			switches[key] = ""
		}
	}
	return switches
}

func dropImports(chart *chartv2.Chart) {
	for _, dependency := range chart.Metadata.Dependencies {
		dependency.ImportValues = nil
	}
	for _, subchart := range chart.Dependencies() {
		dropImports(subchart)
	}
}

// processDependencies applies aliases, conditions, tags and imports to a chart that copyStructure made.
func processDependencies(chart *chartv2.Chart, values map[string]any, nulls Nulls) error {
	if chart.Metadata.Dependencies != nil && mergedValues(chart, countValues(values[common.GlobalKey])) > MaxMergedValues {
		return errorf("with a copy for each subchart and alias, the chart has more than the limit of %d values", MaxMergedValues)
	}
	if nulls != NullsAsHelm4 && chart.Metadata.Dependencies != nil && hasNullDefault(chart) {
		values = MergeValues(parentDefaults(chart, aliasesOf(chart)), values)
	}
	if err := chartutil.ProcessDependencies(chart, values); err != nil {
		return errorf("processing the chart's dependencies: %v", err)
	}
	return nil
}

// aliasesOf gives, for each declared subchart, the names under which it is used.
func aliasesOf(chart *chartv2.Chart) map[string][]string {
	aliases := map[string][]string{}
	for _, dependency := range chart.Metadata.Dependencies {
		aliases[dependency.Name] = append(aliases[dependency.Name], cmp.Or(dependency.Alias, dependency.Name))
	}
	return aliases
}

// mergedValues counts, without making them, the values that Helm would. Nested aliases multiply.
func mergedValues(chart *chartv2.Chart, globals int) int {
	const perChart = 200
	total := perChart + globals + countValues(chart.Values) + len(chart.Metadata.Dependencies)
	globals += countValues(chart.Values[common.GlobalKey])
	copies := map[string]int{}
	for _, dependency := range chart.Metadata.Dependencies {
		copies[dependency.Name]++
	}
	for _, subchart := range chart.Dependencies() {
		total = min(total+max(copies[subchart.Name()], 1)*mergedValues(subchart, globals), MaxMergedValues+1)
	}
	return total
}

// copyStructure copies what ProcessDependencies writes to. Files and default values stay shared.
func copyStructure(shared *chartv2.Chart) *chartv2.Chart {
	chart, metadata := *shared, *shared.Metadata
	chart.Metadata = &metadata
	metadata.Dependencies = slices.Clone(metadata.Dependencies)
	for i, dependency := range metadata.Dependencies {
		metadata.Dependencies[i] = new(*dependency)
	}
	chart.SetDependencies()
	for _, subchart := range shared.Dependencies() {
		chart.AddDependency(copyStructure(subchart))
	}
	return &chart
}
