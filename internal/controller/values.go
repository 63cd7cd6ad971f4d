package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"helm.sh/helm/v4/pkg/strvals"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/windvane-dev/windvane/internal/engine/intent"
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
	// MayAssign says that SetAt reads the text as `helm --set` does: after a comma, it names further paths.
	MayAssign bool
	// Optional lets the object or the key be absent.
	Optional bool
}

// UseValues sets the release's values; see Inputs.Values.
func (p *Pass) UseValues(ctx context.Context, sources []ValuesSource, inline map[string]any) {
	values, err := p.inputs().Values(ctx, sources, inline, &p.Desired.Secrets)
	p.noteValuesSources(sources, inline)
	if err != nil {
		p.unavailable(intent.ReasonValuesUnavailable, err)
		return
	}
	p.Desired.Values = values
}

// noteValuesSources lets the history say which source has changed.
func (p *Pass) noteValuesSources(sources []ValuesSource, inline map[string]any) {
	named := map[string]any{"spec.values": inline}
	for _, from := range sources {
		if read := p.state.inputs[kube.NewRef(from.Kind, p.Object.GetNamespace(), from.Name)]; read != nil {
			name := from.Kind.Kind + " " + from.Name
			texts, _ := named[name].([][]byte)
			named[name] = append(texts, read.data[from.Key])
		}
	}
	p.Desired.ValuesSources = named
}

// Values merges the sources' files in order, inline over them, and last the
// sources with a target path. It adds what came from Secrets to secrets.
func (in Inputs) Values(ctx context.Context, sources []ValuesSource, inline map[string]any, secrets *[]string) (map[string]any, error) {
	m := &merger{Inputs: in, values: map[string]any{}, secrets: secrets, objects: map[kube.Ref]bool{}}
	var paths []ValuesSource
	for _, from := range sources {
		if from.TargetPath != "" {
			paths = append(paths, from)
		} else if err := m.add(ctx, from); err != nil {
			return nil, err
		}
	}
	if err := m.addFile(inline); err != nil {
		return nil, err
	}
	if len(paths) > 0 {
		m.values = runtime.DeepCopyJSON(m.values) // its lists are shared
	}
	for _, from := range paths {
		if err := m.add(ctx, from); err != nil {
			return nil, err
		}
	}
	return m.values, nil
}

// merger gathers a release's values, and counts what it is given against the limits.
type merger struct {
	Inputs
	values  map[string]any
	secrets *[]string

	objects                       map[kube.Ref]bool
	objectBytes, textBytes, count int
}

var errorLine = regexp.MustCompile(`line \d+`)

func (m *merger) add(ctx context.Context, from ValuesSource) error {
	data, err := m.Data(ctx, from.Kind, from.Name)
	text, found := data[from.Key]
	ref := kube.NewRef(from.Kind, m.Namespace, from.Name)
	where := fmt.Sprintf("the key %q of %s", from.Key, ref)
	if err := m.countBytes(ref, data, text); err != nil {
		return fmt.Errorf("%s: %w", where, err)
	}
	if err == nil && !found {
		err = fmt.Errorf("%s %w", where, ErrNoSuchInput)
	}
	if from.Optional && errors.Is(err, ErrNoSuchInput) {
		return nil
	} else if err != nil {
		return readError{err}
	}
	var added any
	if from.TargetPath == "" {
		added, err = m.addText(text)
	} else {
		added, err = string(text), m.set(from, string(text))
	}
	quiet := from.Kind == kube.Secret && !errors.Is(err, errTooManyValues) // a parser quotes its input, in ways that no mask foresees
	switch {
	case err != nil && quiet && from.TargetPath == "":
		return fmt.Errorf("%s is not a YAML map of values within the limits%s", where, strings.TrimSuffix(": see "+errorLine.FindString(err.Error()), ": see "))
	case err != nil && quiet:
		return fmt.Errorf("%s cannot be set at the path %q", where, from.TargetPath)
	case err != nil:
		return fmt.Errorf("%s: %w", where, err)
	case from.Kind == kube.Secret:
		*m.secrets = append(*m.secrets, redact.Leaves(added)...)
	}
	return nil
}

// countBytes counts an object once, since all of it is kept, and a text each time that it is used.
func (m *merger) countBytes(ref kube.Ref, data map[string][]byte, text []byte) error {
	if !m.objects[ref] {
		m.objects[ref] = true
		for key, value := range data {
			m.objectBytes += len(key) + len(value)
		}
	}
	m.textBytes += len(text)
	if max(m.objectBytes, m.textBytes) > maxSourceBytes {
		return fmt.Errorf("the sources of values are together larger than the limit of %d MiB", maxSourceBytes>>20)
	}
	return nil
}

func (m *merger) spend(count int) error {
	m.count += count
	if m.count > maxValues {
		return errTooManyValues
	}
	return nil
}

func (m *merger) addText(text []byte) (map[string]any, error) {
	file, err := ParseValuesYAML(text)
	if err != nil {
		return nil, err
	}
	return file, m.addFile(file)
}

func (m *merger) addFile(file map[string]any) error {
	count, err := render.MeasureValues(file)
	if err := cmp.Or(err, m.spend(count)); err != nil {
		return err
	}
	render.MergeInto(m.values, file)
	return nil
}

func (m *merger) set(from ValuesSource, text string) error {
	if from.SetAt == nil {
		if strings.Contains(from.TargetPath, "=") {
			return errors.New(`a path cannot hold "="`)
		}
		from.SetAt = strvals.ParseLiteralInto
	}
	paths := from.TargetPath
	if _, more, found := strings.Cut(text, ","); found && from.MayAssign {
		paths += "," + more
	}
	if err := m.spend(valuesMadeBy(paths)); err != nil {
		return err
	}
	return from.SetAt(from.TargetPath+"="+text, m.values)
}

// valuesMadeBy returns the most values that setting these paths can make. An index fills its list with nulls up to there.
func valuesMadeBy(paths string) int {
	count := 1 + strings.Count(paths, ".") + strings.Count(paths, ",")
	for part := range strings.SplitSeq(strings.ReplaceAll(paths, `\`, ""), "[") {
		digits, _, closed := strings.Cut(part, "]")
		if index, err := strconv.Atoi(digits); closed && err == nil && index >= 0 && index <= strvals.MaxIndex {
			count += index + 1
		}
		if count > maxValues {
			break
		}
	}
	return count
}
