package importer

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/windvane-dev/windvane/internal/record"
)

// checkRecordedValues is check for the values of the record. That does not tell an integer of --set from a number in a
// file, but a template does: it prints 20270102 from a file, and so from a Release, as 2.0270102e+07. Where
// that is what stands in the way of a takeover, such numbers become strings.
func (im *importer) checkRecordedValues(ctx context.Context, d *draft) (outcome, error) {
	d.values = d.deployed.Config
	asRecorded, err := im.check(ctx, d)
	if err != nil || asRecorded.changesNothing() {
		return asRecorded, err
	}
	var rendered string
	if asRecorded.diff != nil {
		rendered = allText(asRecorded.diff.Record.Content)
	}
	deployed, tried := allText(d.deployed), 0
	for _, quotes := range []func(float string) bool{
		func(float string) bool {
			return strings.Contains(rendered, float) && !strings.Contains(deployed, float)
		},
		func(string) bool { return true },
	} {
		var paths []string
		d.values, _ = quoteIntegers(d.deployed.Config, "", quotes, &paths).(map[string]any)
		if len(paths) == tried {
			continue
		}
		tried = len(paths)
		if o, err := im.check(ctx, d); err != nil {
			return o, err
		} else if o.changesNothing() {
			slices.Sort(paths)
			d.note("These integers are written as strings, since the chart would print them with an exponent: %s.", some(paths))
			return o, nil
		}
	}
	d.values = d.deployed.Config
	return asRecorded, d.placeValues()
}

func allText(content *record.Content) string {
	var text strings.Builder
	text.WriteString(content.Manifest)
	for _, hook := range content.Hooks {
		text.WriteString(hook.Manifest)
	}
	return text.String()
}

// quoteIntegers returns a copy of values. It asks quotes about each integer that a float prints otherwise, with that text.
func quoteIntegers(value any, path string, quotes func(float string) bool, paths *[]string) any {
	switch value := value.(type) {
	case map[string]any:
		fields := make(map[string]any, len(value))
		for key, inner := range value {
			fields[key] = quoteIntegers(inner, strings.TrimPrefix(path+"."+key, "."), quotes, paths)
		}
		return fields
	case []any:
		items := make([]any, len(value))
		for i, inner := range value {
			items[i] = quoteIntegers(inner, fmt.Sprintf("%s[%d]", path, i), quotes, paths)
		}
		return items
	case json.Number:
		integer, err := value.Int64()
		if float := fmt.Sprint(float64(integer)); err == nil && float != value.String() && quotes(float) {
			*paths = append(*paths, path)
			return value.String()
		}
	}
	return value
}
