package controller

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"helm.sh/helm/v4/pkg/strvals"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/windvane-dev/windvane/internal/engine"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/redact"
	"github.com/windvane-dev/windvane/internal/render"
)

// ValuesSource is a key of a Secret or ConfigMap that holds values.
type ValuesSource struct {
	Kind      schema.GroupVersionKind
	Name, Key string
	// TargetPath, if set, receives the key's text as one value; otherwise the text is a values file.
	TargetPath string
	// SetAt puts the text at TargetPath. It defaults to strvals.ParseLiteralInto, which takes it as a string.
	SetAt func(assignment string, values map[string]any) error
	// Optional lets the object or the key be absent.
	Optional bool
}

// UseValues sets the release's values; see Inputs.Values.
func (p *Pass) UseValues(ctx context.Context, sources []ValuesSource, inline map[string]any) {
	values, err := p.inputs().Values(ctx, sources, inline, &p.Desired.Secrets)
	if err != nil {
		p.unavailable(engine.ReasonValuesUnavailable, err)
		return
	}
	p.Desired.Values = values
}

// Values merges the sources' files in order, inline over them, and last the
// sources with a target path. It adds what came from Secrets to secrets.
func (in Inputs) Values(ctx context.Context, sources []ValuesSource, inline map[string]any, secrets *[]string) (values map[string]any, err error) {
	values = map[string]any{}
	for _, from := range sources {
		if from.TargetPath == "" && err == nil {
			values, err = in.addValues(ctx, values, from, secrets)
		}
	}
	values = render.MergeValues(values, inline)
	for _, from := range sources {
		if from.TargetPath != "" && err == nil {
			values, err = in.addValues(ctx, values, from, secrets)
		}
	}
	return values, err
}

var errorLine = regexp.MustCompile(`line \d+`)

func (in Inputs) addValues(ctx context.Context, values map[string]any, from ValuesSource, secrets *[]string) (map[string]any, error) {
	data, err := in.Data(ctx, from.Kind, from.Name)
	text, found := data[from.Key]
	where := fmt.Sprintf("the key %q of %s", from.Key, kube.NewRef(from.Kind, in.Namespace, from.Name))
	if err == nil && !found {
		err = fmt.Errorf("%s %w", where, ErrNoSuchInput)
	}
	if from.Optional && errors.Is(err, ErrNoSuchInput) {
		return values, nil
	} else if err != nil {
		return nil, readError{err}
	}
	isSecret := from.Kind == kube.Secret
	var added any = string(text)
	if from.TargetPath == "" {
		var file map[string]any
		file, err = render.ParseValues(text)
		values, added = render.MergeValues(values, file), file
	} else {
		values, err = from.set(values, string(text))
	}
	switch {
	case err != nil && isSecret && from.TargetPath == "": // a parser quotes its input, in ways that no mask foresees
		return nil, fmt.Errorf("%s is not a YAML map of values within the limits%s", where, strings.TrimSuffix(": see "+errorLine.FindString(err.Error()), ": see "))
	case err != nil && isSecret:
		return nil, fmt.Errorf("%s cannot be set at the path %q", where, from.TargetPath)
	case err != nil:
		return nil, fmt.Errorf("%s: %w", where, err)
	case isSecret:
		*secrets = append(*secrets, redact.Leaves(added)...)
	}
	return values, nil
}

func (from ValuesSource) set(values map[string]any, text string) (map[string]any, error) {
	if from.SetAt == nil {
		if strings.Contains(from.TargetPath, "=") {
			return nil, errors.New(`a path cannot hold "="`)
		}
		from.SetAt = strvals.ParseLiteralInto
	}
	values = runtime.DeepCopyJSON(values) // parts of it are the object's
	return values, from.SetAt(from.TargetPath+"="+text, values)
}
