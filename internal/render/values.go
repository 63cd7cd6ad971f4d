package render

import (
	"bytes"

	"helm.sh/helm/v4/pkg/chart/v2/loader"

	"github.com/windvane-dev/windvane/internal/source"
)

// MaxValuesDepth is how deeply values may nest.
const MaxValuesDepth = 200

// ParseValues reads a values file as `helm -f` does. A failure is an *Error.
func ParseValues(yamlText []byte) (map[string]any, error) {
	if err := source.CheckYAMLSize("the values document", yamlText); err != nil {
		return nil, errorf("%v", err)
	}
	values, err := loader.LoadValues(bytes.NewReader(yamlText))
	if err != nil {
		return nil, errorf("parsing values: %v", err)
	}
	if err := checkDepth(values); err != nil {
		return nil, err
	}
	return values, nil
}

// MergeValues lays over on top of base, as a repeated -f does. It mutates neither, and shares parts of both.
func MergeValues(base, over map[string]any) map[string]any {
	return loader.MergeMaps(base, over)
}

func checkDepth(values map[string]any) error {
	if nestsDeeper(values, MaxValuesDepth) {
		return errorf("the values nest deeper than the limit of %d levels", MaxValuesDepth)
	}
	return nil
}

func nestsDeeper(value any, levels int) bool {
	switch value := value.(type) {
	case map[string]any:
		for _, child := range value {
			if levels == 0 || nestsDeeper(child, levels-1) {
				return true
			}
		}
	case []any:
		for _, child := range value {
			if levels == 0 || nestsDeeper(child, levels-1) {
				return true
			}
		}
	}
	return false
}

func countValues(value any) int {
	count := 1
	switch value := value.(type) {
	case map[string]any:
		for _, child := range value {
			count += countValues(child)
		}
	case []any:
		for _, child := range value {
			count += countValues(child)
		}
	}
	return count
}
