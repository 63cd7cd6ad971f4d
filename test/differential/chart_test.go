package differential

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
)

const release = "app"

func (s step) version() string { return fmt.Sprintf("1.%d.0", s.id) }

// values returns what the user gives beside the chart.
func (s step) values() string {
	if given := s.chart[subchart][givenTrait]; given != "" {
		return "{" + given + "}"
	}
	return "{}"
}

func (s step) files() chartrepo.Files {
	files := chartrepo.Files{"Chart.yaml": fmt.Sprintf("apiVersion: v2\nname: %s\nversion: %s\n", release, s.version())}
	for name, o := range s.chart {
		if name != subchart {
			files["templates/"+name+".yaml"] = template(name, o)
			continue
		}
		files["Chart.yaml"] += "dependencies: [{name: inner, version: 1.0.0}]\n"
		files["values.yaml"] = o[parentTrait] + "\n"
		files["charts/inner/Chart.yaml"] = "apiVersion: v2\nname: inner\nversion: 1.0.0\n"
		files["charts/inner/values.yaml"] = "context: {user: 1, group: 1, limits: {cpu: 1, memory: 1}}\n"
		files["charts/inner/templates/inner.yaml"] = template(name, o)
	}
	return files
}

func template(name string, o object) string {
	b := blueprints[name]
	document := tree{"apiVersion": b.apiVersion, "kind": b.kind, "metadata": tree{"name": liveName(name, "{{ .Release.Namespace }}")}}
	merge(document, parse(b.base))
	for _, t := range slices.Concat(b.allTraits(), []trait{hookEvents, hookPolicy}) {
		if o[t.name] != "" && t.name != parentTrait && t.name != givenTrait {
			merge(descend(document, t.at), parse(o[t.name]))
		}
	}
	text := format(document)
	if o[twinTrait] != "" {
		merge(descend(document, hookTwin.at), parse(o[twinTrait]))
		text += "---\n" + format(document)
	}
	return text
}

// tree is YAML of any shape, since charts hold nulls and fields that no type has.
type tree = map[string]any

// parse and format panic, since all their input is written in this package.
func parse(text string) tree {
	var parsed tree
	if err := yaml.Unmarshal([]byte(text), &parsed); err != nil {
		panic(fmt.Sprintf("%s: %v", text, err))
	}
	return parsed
}

func format(document any) string {
	text, err := yaml.Marshal(document)
	if err != nil {
		panic(err)
	}
	return string(text)
}

// descend follows a path of keys and indexes, and adds the maps that are missing.
func descend(document tree, path string) tree {
	var at any = document
	for key := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '.' }) {
		if index, err := strconv.Atoi(key); err == nil {
			at = at.([]any)[index]
			continue
		}
		if at.(tree)[key] == nil {
			at.(tree)[key] = tree{}
		}
		at = at.(tree)[key]
	}
	return at.(tree)
}

// merge is unlike a merge patch in that it keeps nulls.
func merge(into, from tree) {
	for key, value := range from {
		old, oldIsMap := into[key].(tree)
		added, addedIsMap := value.(tree)
		if oldIsMap && addedIsMap {
			merge(old, added)
		} else {
			into[key] = value
		}
	}
}
