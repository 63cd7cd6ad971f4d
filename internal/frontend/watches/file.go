// Package watches runs the kinds of an operator-sdk watches.yaml, as its helm-operator does.
package watches

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"text/template"
	"time"

	"github.com/Masterminds/sprig/v3"
	yamlv3 "go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/windvane-dev/windvane/internal/frontend/ownkind"
	"github.com/windvane-dev/windvane/internal/source"
)

// Watch is one entry of a watches file, checked and with its chart loaded.
type Watch struct {
	Kind  schema.GroupVersionKind
	Chart *source.Chart
	// Overrides are the expanded overrideValues, by path.
	Overrides map[string]string
	// Computed are the paths of the overrides that expansion changed. The environment may hold a Secret's data.
	Computed []string
	Selector labels.Selector
	// Period and Workers are 0 where the flags decide.
	Period          time.Duration
	Workers         int
	WatchDependents bool
	FollowLookups   bool
	// Unknown are the keys that mean nothing, which the original tolerates.
	Unknown []string
}

// Load reads a watches file. Its charts' paths are relative to the working directory.
func Load(path string) ([]Watch, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("reading the watches file: %w", err)
	}
	watches, err := parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return watches, nil
}

func parse(text []byte) ([]Watch, error) {
	if err := source.CheckYAMLSize("the file", text); err != nil {
		return nil, err
	}
	list, err := onlyDocument(text)
	if err != nil {
		return nil, err
	}
	entries, err := decodeEntries(list)
	if err != nil {
		return nil, err
	}
	watches := make([]Watch, len(entries))
	for i, entry := range entries {
		err := watches[i].read(entry)
		kind := watches[i].Kind.GroupKind()
		if earlier := slices.IndexFunc(watches[:i], func(w Watch) bool { return w.Kind.GroupKind() == kind }); err == nil && earlier >= 0 {
			err = fmt.Errorf("kind: %s is in entry %d already", kind, earlier+1)
		}
		if err != nil {
			return nil, fmt.Errorf("entry %d (line %d): %w", i+1, list.Content[i].Line, err)
		}
	}
	return watches, nil
}

// onlyDocument refuses a second document, which the original would pass over in silence.
func onlyDocument(text []byte) (*yamlv3.Node, error) {
	var list *yamlv3.Node
	for decoder := yamlv3.NewDecoder(bytes.NewReader(text)); ; {
		var document yamlv3.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		switch content := document.Content[0]; {
		case content.ShortTag() == "!!null":
		case list != nil:
			return nil, fmt.Errorf("line %d: a second YAML document; put all entries in one list", content.Line)
		case content.Kind != yamlv3.SequenceNode:
			return nil, fmt.Errorf(`line %d: not a list; each entry begins with "- "`, content.Line)
		default:
			list = content
		}
	}
	if list == nil || len(list.Content) == 0 {
		return nil, errors.New("it lists no kind to watch")
	}
	return list, nil
}

// decodeEntries reads scalars with the original's YAML library: any other
// reading of `yes` or `1.10` would upgrade each release on the day of the swap.
func decodeEntries(list *yamlv3.Node) ([]map[string]json.RawMessage, error) {
	for i, node := range list.Content {
		if err := node.Decode(new(map[string]any)); err != nil { // finds a repeated key, as a forgotten dash makes
			return nil, fmt.Errorf("entry %d (line %d): %w", i+1, node.Line, err)
		}
	}
	text, err := yamlv3.Marshal(list)
	if err != nil {
		return nil, err
	}
	var entries []map[string]json.RawMessage
	return entries, yaml.Unmarshal(text, &entries)
}

func (w *Watch) read(entry map[string]json.RawMessage) error {
	w.WatchDependents, w.Selector = true, labels.Everything()
	for _, key := range slices.Sorted(maps.Keys(entry)) {
		if value := entry[key]; string(value) == "null" {
			continue
		} else if err := w.readKey(key, value); err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
	}
	switch {
	case w.Kind.Version == "":
		return errors.New("version: is missing")
	case w.Kind.Kind == "":
		return errors.New("kind: is missing")
	case w.Chart == nil:
		return errors.New("chart: is missing")
	}
	return nil
}

// readKey ignores the case of a key, as the original does.
func (w *Watch) readKey(key string, value json.RawMessage) error {
	switch strings.ToLower(key) {
	case "group":
		return readName(value, &w.Kind.Group)
	case "version":
		return readName(value, &w.Kind.Version)
	case "kind":
		return readName(value, &w.Kind.Kind)
	case "chart":
		return w.readChart(value)
	case "overridevalues":
		return w.readOverrides(value)
	case "watchdependentresources":
		return decode(value, &w.WatchDependents, "true or false")
	case "selector":
		return w.readSelector(value)
	case "reconcileperiod":
		var period metav1.Duration
		err := decode(value, &period, "a duration such as 30s")
		w.Period = period.Duration
		return err
	case "maxconcurrentreconciles":
		if err := decode(value, &w.Workers, "a number"); err != nil || w.Workers > 0 {
			return err
		}
		return errors.New("must be at least 1")
	case "dryrunoption":
		return w.readDryRun(value)
	}
	w.Unknown = append(w.Unknown, key)
	return nil
}

func decode(value json.RawMessage, into any, want string) error {
	if yaml.Unmarshal(value, into) != nil {
		return errors.New("must be " + want)
	}
	return nil
}

func readName(value json.RawMessage, into *string) error {
	if err := decode(value, into, "a name"); err != nil {
		return err
	}
	if strings.ContainsFunc(*into, func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune(`/,"'`, r) }) {
		return fmt.Errorf("%+q is not a name; group, version and kind each have a key of their own", *into)
	}
	return nil
}

func (w *Watch) readChart(value json.RawMessage) error {
	var path string
	err := decode(value, &path, "a path")
	if err == nil {
		w.Chart, err = source.LoadPath(path)
	}
	return err
}

func (w *Watch) readSelector(value json.RawMessage) error {
	var selector metav1.LabelSelector
	// Strict, since a misspelt selector would match every object, other operators' too.
	if yaml.UnmarshalStrict(value, &selector) != nil {
		return errors.New("must be a label selector, with matchLabels or matchExpressions")
	}
	var err error
	w.Selector, err = metav1.LabelSelectorAsSelector(&selector)
	return err
}

func (w *Watch) readDryRun(value json.RawMessage) error {
	var option string
	if yaml.Unmarshal(value, &option) != nil || !slices.Contains([]string{"", "client", "server", "none", "true", "false"}, option) {
		return errors.New("must be client or server")
	}
	w.FollowLookups = option == "server" || option == "none" || option == "false" // with these, Helm's dry run reaches the cluster
	return nil
}

func (w *Watch) readOverrides(value json.RawMessage) error {
	var overrides map[string]json.RawMessage
	if err := decode(value, &overrides, "a map of paths to strings"); err != nil {
		return err
	}
	w.Overrides = map[string]string{}
	for _, path := range slices.Sorted(maps.Keys(overrides)) {
		var text string
		err := decode(overrides[path], &text, "a string; name a nested value by its path, such as image.tag")
		if err == nil {
			w.Overrides[path], err = expand(text)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		} else if w.Overrides[path] != text {
			w.Computed = append(w.Computed, path)
		}
	}
	_, err := ownkind.ParseOverrides(w.Overrides)
	return err
}

// expand fills in environment variables, and runs the result as a template.
func expand(text string) (string, error) {
	parsed, err := template.New("value").Funcs(sprig.TxtFuncMap()).Parse(os.ExpandEnv(text))
	if err != nil {
		return "", err
	}
	var expanded strings.Builder
	err = parsed.Execute(&expanded, nil)
	return expanded.String(), err
}
