package render

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strings"

	"helm.sh/helm/v4/pkg/chart/v2/loader"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"

	"github.com/windvane-dev/windvane/internal/source"
)

// MaxValuesDepth is how deeply values may nest.
const MaxValuesDepth = 200

// ParseValues reads a values file as `helm -f` does. A failure is an *Error.
func ParseValues(yamlText []byte) (map[string]any, error) {
	if err := source.CheckYAMLSize("the values document", yamlText); err != nil {
		return nil, errorf("%v", err)
	}
	// Helm would copy all that it has merged so far for each further document. The reader drops an unended last line
	// that fills its buffer.
	values := map[string]any{}
	documents := utilyaml.NewYAMLReader(bufio.NewReader(io.MultiReader(bytes.NewReader(yamlText), missingLineEnd(yamlText))))
	for {
		text, err := documents.Read()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, errorf("parsing values: %v", err)
		}
		document, err := loader.LoadValues(bytes.NewReader(text))
		if err != nil {
			return nil, errorf("parsing values: %v", err)
		}
		MergeInto(values, document)
	}
	if err := checkDepth(values); err != nil {
		return nil, err
	}
	return values, nil
}

func missingLineEnd(text []byte) io.Reader {
	if bytes.HasSuffix(text, []byte("\n")) {
		return strings.NewReader("")
	}
	return strings.NewReader("\n")
}

// MergeInto is MergeValues in place, at the cost of over alone. The two then share no map outside a list.
func MergeInto(base, over map[string]any) {
	for key, value := range over {
		inner, isMap := value.(map[string]any)
		if !isMap {
			base[key] = value
			continue
		}
		target, _ := base[key].(map[string]any)
		if target == nil {
			target = make(map[string]any, len(inner))
			base[key] = target
		}
		MergeInto(target, inner)
	}
}

// MeasureValues counts the maps, lists and scalars in values, and refuses values that nest too deeply.
func MeasureValues(values map[string]any) (int, error) {
	return countValues(values), checkDepth(values)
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
