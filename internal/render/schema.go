package render

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
)

const (
	schemaFile = "values.schema.json"
	schemaURL  = "file:///" + schemaFile
)

// schemas compiles each schema of a chart and its subcharts at its first use. The key is the address of the schema's
// bytes, which copies and aliases of a chart share.
type schemas map[*byte]func() (*jsonschema.Schema, error)

func newSchemas(root *chartv2.Chart) schemas {
	all := schemas{}
	var add func(*chartv2.Chart)
	add = func(chart *chartv2.Chart) {
		if len(chart.Schema) > 0 {
			all[&chart.Schema[0]] = sync.OnceValues(func() (*jsonschema.Schema, error) { return compileSchema(chart) })
		}
		for _, subchart := range chart.Dependencies() {
			add(subchart)
		}
	}
	add(root)
	return all
}

func (s schemas) validate(chart *chartv2.Chart, values map[string]any) error {
	if problems := s.problems(chart, values); len(problems) > 0 {
		return errorf("values don't meet the specifications of the schema(s) in the following chart(s):\n%s", strings.Join(problems, "\n"))
	}
	return nil
}

func (s schemas) problems(chart *chartv2.Chart, values map[string]any) (problems []string) {
	if err := s.check(chart, values); err != nil {
		problems = append(problems, fmt.Sprintf("%s/%s:\n%v", chart.ChartFullPath(), schemaFile, err))
	}
	for _, subchart := range chart.Dependencies() {
		// Merging has already refused a subchart's values that are not a map.
		if subvalues, ok := values[subchart.Name()].(map[string]any); ok {
			problems = append(problems, s.problems(subchart, subvalues)...)
		}
	}
	return problems
}

func (s schemas) check(chart *chartv2.Chart, values map[string]any) (err error) {
	if chart.Schema == nil {
		return nil
	}
	if len(chart.Schema) == 0 {
		return errors.New("the file is empty")
	}
	// Helm guards the library in the same way.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("unable to validate schema: %v", cause)
		}
	}()
	schema, err := s[&chart.Schema[0]]()
	if err != nil {
		return err
	}
	err = schema.Validate(values)
	if invalid, ok := errors.AsType[*jsonschema.ValidationError](err); ok {
		// The first line only names the schema. The causes come in map order, and a status must not flap.
		sortCauses(invalid)
		_, causes, _ := strings.Cut(invalid.Error(), "\n")
		return errors.New(causes)
	}
	return err
}

func sortCauses(invalid *jsonschema.ValidationError) {
	for _, cause := range invalid.Causes {
		sortCauses(cause)
	}
	if additional, ok := invalid.ErrorKind.(*kind.AdditionalProperties); ok {
		slices.Sort(additional.Properties)
	}
	slices.SortStableFunc(invalid.Causes, func(a, b *jsonschema.ValidationError) int {
		return slices.Compare(a.InstanceLocation, b.InstanceLocation)
	})
}

func compileSchema(chart *chartv2.Chart) (*jsonschema.Schema, error) {
	document, err := readSchema(chart.Schema, schemaURL)
	if err != nil {
		return nil, err
	}
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(chartLoader{chart})
	if err := compiler.AddResource(schemaURL, document); err != nil {
		return nil, err
	}
	return compiler.Compile(schemaURL)
}

func readSchema(data []byte, location string) (any, error) {
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(data))
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, fmt.Errorf("line %d: %w", 1+bytes.Count(data[:min(int(syntax.Offset), len(data))], []byte("\n")), err)
	} else if err != nil {
		return nil, err
	}
	base, err := url.Parse(location)
	if err != nil {
		return nil, err
	}
	dropRemoteReferences(document, base)
	return document, nil
}

// chartLoader serves a schema's references from the chart's own files, never from the disk or the network.
type chartLoader struct{ chart *chartv2.Chart }

// Load finds the file whose name is the longest tail of the URL's path: charts name their own files by where those
// lie in an operator's image.
func (l chartLoader) Load(location string) (any, error) {
	u, err := url.Parse(location)
	if err != nil {
		return nil, err
	}
	for name, more := u.Host+u.Path, u.Scheme == "file"; more; _, name, more = strings.Cut(name, "/") {
		for chart := l.chart; chart != nil; chart = chart.Parent() {
			for _, file := range chart.Raw {
				if file.Name == name {
					return readSchema(file.Data, location)
				}
			}
		}
	}
	return nil, errors.New("a schema may refer only to files inside its chart")
}
