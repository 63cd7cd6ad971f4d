package render

import (
	"context"
	"errors"
	"fmt"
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

// schemas holds the compiled schemas of a chart and its subcharts. The key is the address of the schema's bytes, which
// copies and aliases of a chart share. One with a remote reference is not kept: the chart's size would not count it.
type schemas struct{ compiled sync.Map }

// validate checks the values, and returns warnings about what it could not check.
func (s *schemas) validate(ctx context.Context, chart *chartv2.Chart, values map[string]any, fetch fetchFunc) (warnings []string, err error) {
	remote := newRemoteSchemas()
	problems := s.problems(chart, values, remote)
	for len(remote.wanted) > 0 {
		if err := remote.fetchWanted(ctx, fetch); err != nil {
			return nil, err
		}
		problems = s.problems(chart, values, remote)
	}
	if len(problems) > 0 {
		return nil, errorf("values don't meet the specifications of the schema(s) in the following chart(s):\n%s", strings.Join(problems, "\n"))
	}
	return remote.warnings(), nil
}

func (s *schemas) of(chart *chartv2.Chart, remote *remoteSchemas) (*jsonschema.Schema, error) {
	if kept, ok := s.compiled.Load(&chart.Schema[0]); ok {
		return kept.(*jsonschema.Schema), nil
	}
	compiler := schemaCompiler{chart: chart, remote: remote}
	schema, err := compiler.compile()
	if err == nil && !compiler.refersOut {
		s.compiled.Store(&chart.Schema[0], schema)
	}
	return schema, err
}

func (s *schemas) problems(chart *chartv2.Chart, values map[string]any, remote *remoteSchemas) (problems []string) {
	if err := s.check(chart, values, remote); err != nil {
		problems = append(problems, fmt.Sprintf("%s/%s:\n%v", chart.ChartFullPath(), schemaFile, err))
	}
	for _, subchart := range chart.Dependencies() {
		// Merging has already refused a subchart's values that are not a map.
		if subvalues, ok := values[subchart.Name()].(map[string]any); ok {
			problems = append(problems, s.problems(subchart, subvalues, remote)...)
		}
	}
	return problems
}

func (s *schemas) check(chart *chartv2.Chart, values map[string]any, remote *remoteSchemas) (err error) {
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
	schema, err := s.of(chart, remote)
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
