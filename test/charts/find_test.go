package charts

import (
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
)

type chart struct {
	Name, Version string
	Dependencies  []struct{ Name, Version string }
	files         chartrepo.Files
}

// stages go from the default values to the next version, with ci through the values that the chart's own CI tries, and back.
func (c chart) stages(ci bool) []stage {
	stages := []stage{{"the install", c.Version, ""}, {"the next version", c.nextVersion(), ""}}
	for _, name := range slices.Sorted(maps.Keys(c.files)) {
		if ci && path.Dir(name) == "ci" && path.Ext(name) == ".yaml" {
			stages = append(stages, stage{name, c.nextVersion(), c.files[name]})
		}
	}
	return append(stages, stage{"the first version again", c.Version, ""})
}

// nextVersion changes the labels, and so the Pods, of nearly every chart.
func (c chart) nextVersion() string { return c.Version + "-next" }

func (c chart) extendsTheAPI() bool {
	for name, text := range c.files {
		isManifest := strings.Contains(name, "templates/") || strings.Contains(name, "crds/")
		if isManifest && (strings.Contains(text, "\nkind: CustomResourceDefinition") || strings.Contains(text, "\nkind: APIService")) {
			return true
		}
	}
	return false
}

// crds returns the crds/ directories of the chart and its subcharts as one manifest.
func (c chart) crds() string {
	var documents []string
	for _, name := range slices.Sorted(maps.Keys(c.files)) {
		if path.Ext(name) == ".yaml" && path.Base(name) != "Chart.yaml" && strings.Contains(c.files[name], "\nkind: CustomResourceDefinition") &&
			!strings.Contains(name, "templates/") && path.Base(path.Dir(name)) == "crds" {
			documents = append(documents, c.files[name])
		}
	}
	return strings.Join(documents, "\n---\n")
}

// shelf holds charts by name.
type shelf map[string]chart

func findCharts(list string) (shelf, error) {
	found := shelf{}
	for _, dir := range filepath.SplitList(list) {
		manifests, err := filepath.Glob(filepath.Join(dir, "Chart.yaml"))
		if err == nil && len(manifests) == 0 {
			manifests, err = filepath.Glob(filepath.Join(dir, "*", "Chart.yaml"))
		}
		if err != nil {
			return nil, err
		} else if len(manifests) == 0 {
			return nil, fmt.Errorf("%s holds no chart", dir)
		}
		for _, manifest := range manifests {
			var c chart
			if c.files, err = chartrepo.ReadDir(filepath.Dir(manifest)); err != nil {
				return nil, err
			}
			if err := yaml.Unmarshal([]byte(c.files["Chart.yaml"]), &c); err != nil {
				return nil, fmt.Errorf("%s: %w", manifest, err)
			}
			found[c.Name] = c
		}
	}
	return found, nil
}

// assemble fills in a chart's dependencies from the shelf. An empty chart stands in for one that is not there.
func (s shelf) assemble(t *testing.T, name string) chart {
	t.Helper()
	c := s[name]
	c.files = maps.Clone(c.files)
	for _, dependency := range c.Dependencies {
		dir := "charts/" + dependency.Name + "/"
		if c.files[dir+"Chart.yaml"] != "" {
			continue
		}
		if _, onShelf := s[dependency.Name]; !onShelf {
			t.Logf("an empty chart stands in for the dependency %s", dependency.Name)
			c.files[dir+"Chart.yaml"] = fmt.Sprintf("{apiVersion: v2, name: %q, version: %q}", dependency.Name, dependency.Version)
			continue
		}
		for file, text := range s.assemble(t, dependency.Name).files {
			c.files[dir+file] = text
		}
	}
	return c
}
