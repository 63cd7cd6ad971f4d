package helmargs

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"strings"

	"github.com/spf13/pflag"
	"helm.sh/helm/v4/pkg/strvals"

	"github.com/windvane-dev/windvane/internal/render"
	"github.com/windvane-dev/windvane/internal/source"
)

// Values holds -f and the --set family.
type Values struct {
	files, set, setString, setFile, setJSON, setLiteral []string
}

// Bind adds the flags.
func (v *Values) Bind(flags *pflag.FlagSet) {
	flags.StringSliceVarP(&v.files, "values", "f", nil, "values from a YAML file, a URL, or - for standard input; the last one wins")
	flags.StringArrayVar(&v.set, "set", nil, "values as key1=val1,key2=val2")
	flags.StringArrayVar(&v.setString, "set-string", nil, "like --set, but every value is a string")
	flags.StringArrayVar(&v.setFile, "set-file", nil, "values from files, as key1=path1,key2=path2")
	flags.StringArrayVar(&v.setJSON, "set-json", nil, "values as key1=json1,key2=json2, or as one JSON object")
	flags.StringArrayVar(&v.setLiteral, "set-literal", nil, "one string value, taken as it is")
}

// Merge reads the values, and merges them in Helm's order.
func (v *Values) Merge(ctx context.Context, fetcher *source.Fetcher, stdin io.Reader) (map[string]any, error) {
	read := func(name string) ([]byte, error) {
		switch {
		case strings.TrimSpace(name) == "-":
			return io.ReadAll(stdin)
		case isURL(name):
			return fetcher.Download(ctx, name, source.Auth{})
		}
		return os.ReadFile(name)
	}
	values := map[string]any{}
	for _, name := range v.files {
		text, err := read(name)
		if err != nil {
			return nil, fmt.Errorf("reading values: %w", err)
		}
		file, err := render.ParseValues(text)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", fileName(name), err)
		}
		values = render.MergeValues(values, file)
	}
	return values, v.assign(values, func(name []rune) (any, error) {
		text, err := read(string(name))
		return string(text), err
	})
}

// fileName leaves out the parts of a URL that can hold credentials.
func fileName(name string) string {
	if !isURL(name) {
		return name
	}
	name, _, _ = strings.Cut(name, "?")
	return name[strings.LastIndexAny(name, "/@")+1:]
}

func (v *Values) assign(values map[string]any, read strvals.RunesValueReader) error {
	for _, flag := range []struct {
		name        string
		assignments []string
		parse       func(string, map[string]any) error
	}{
		{"--set-json", v.setJSON, setJSON},
		{"--set", v.set, strvals.ParseInto},
		{"--set-string", v.setString, strvals.ParseIntoString},
		{"--set-file", v.setFile, func(text string, into map[string]any) error { return strvals.ParseIntoFile(text, into, read) }},
		{"--set-literal", v.setLiteral, strvals.ParseLiteralInto},
	} {
		for _, assignment := range flag.assignments {
			if err := flag.parse(assignment, values); err != nil {
				return fmt.Errorf("%s: %w", flag.name, err)
			}
		}
	}
	return nil
}

func setJSON(text string, values map[string]any) error {
	if !strings.HasPrefix(strings.TrimSpace(text), "{") {
		return strvals.ParseJSON(text, values)
	}
	var object map[string]any
	if err := json.Unmarshal([]byte(text), &object); err != nil {
		return err
	}
	maps.Copy(values, render.MergeValues(values, object))
	return nil
}
