package render

import (
	"fmt"
	"maps"
	"slices"

	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/common/util"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
)

// Nulls says how a null among a chart's defaults is read. That is all in which versions of Helm merge differently.
type Nulls uint8

const (
	// NullsAsHelm3 is Helm up to 3.20.0: the null is a value, and it removes a subchart's default.
	NullsAsHelm3 Nulls = iota
	// NullsAsLateHelm3 is the same, except that a nested null that is laid over another null stays.
	NullsAsLateHelm3
	// NullsAsHelm4 drops the null, mostly before it can remove a subchart's default.
	NullsAsHelm4
)

// ReadingsOf returns the ways in which a Helm may have read the chart's defaults, the preferred one first.
func ReadingsOf(chart *chartv2.Chart) []Nulls {
	if hasNullDefault(chart) {
		return []Nulls{NullsAsHelm3, NullsAsLateHelm3, NullsAsHelm4}
	}
	return []Nulls{NullsAsHelm3}
}

func hasNullDefault(chart *chartv2.Chart) bool {
	return holdsNull(chart.Values) || slices.ContainsFunc(chart.Dependencies(), hasNullDefault)
}

func holdsNull(values map[string]any) bool {
	for _, value := range values {
		if table, ok := value.(map[string]any); value == nil || ok && holdsNull(table) {
			return true
		}
	}
	return false
}

// Coalesce lays values over the defaults of a chart and its subcharts. It changes neither, and shares nothing with them.
func (n Nulls) Coalesce(chart *chartv2.Chart, values map[string]any) (map[string]any, error) {
	if n == NullsAsHelm4 {
		return util.CoalesceValues(chart, values)
	}
	merged := copyTable(values)
	return merged, n.addChart(merged, chart)
}

func (n Nulls) addChart(values map[string]any, chart *chartv2.Chart) error {
	subcharts := map[string]bool{}
	for _, subchart := range chart.Dependencies() {
		subcharts[subchart.Name()] = true
	}
	for key, fallback := range chart.Values {
		if value, given := values[key]; given && value == nil {
			delete(values, key)
		} else {
			// A subchart's nulls have yet to meet its own defaults.
			n.addDefault(values, key, fallback, subcharts[key])
		}
	}
	for _, subchart := range chart.Dependencies() {
		if _, given := values[subchart.Name()]; !given {
			values[subchart.Name()] = map[string]any{}
		}
		subvalues, ok := values[subchart.Name()].(map[string]any)
		if !ok {
			return fmt.Errorf("type mismatch on %s: the values of a subchart must be a map", subchart.Name())
		}
		n.inheritGlobals(subvalues, values)
		if err := n.addChart(subvalues, subchart); err != nil {
			return err
		}
	}
	return nil
}

// addDefault puts fallback beneath what values hold at key.
func (n Nulls) addDefault(values map[string]any, key string, fallback any, keepNulls bool) {
	value, given := values[key]
	table, isTable := value.(map[string]any)
	defaults, _ := fallback.(map[string]any)
	switch {
	case !given:
		values[key] = copyValue(fallback)
	case value == nil && !keepNulls && (fallback != nil || n == NullsAsHelm3):
		delete(values, key)
	case isTable:
		for key, fallback := range defaults {
			n.addDefault(table, key, fallback, keepNulls)
		}
	}
}

// inheritGlobals lays a parent's globals over a subchart's. Where only one of the two has a map, the subchart's stays.
func (n Nulls) inheritGlobals(subvalues, values map[string]any) {
	own, ownOK := tableAt(subvalues, common.GlobalKey)
	inherited, inheritedOK := tableAt(values, common.GlobalKey)
	if !ownOK || !inheritedOK {
		return
	}
	for key, value := range inherited {
		before, given := own[key]
		_, wasTable := before.(map[string]any)
		table, isTable := value.(map[string]any)
		switch {
		case given && wasTable != isTable:
		case isTable:
			own[key] = maps.Clone(table) // as shallow as Helm's copy: what lies deeper is shared with the parent
			n.addDefault(own, key, before, true)
		default:
			own[key] = value
		}
	}
	subvalues[common.GlobalKey] = own
}

// tableAt returns the map at key, or a new one if there is no such key.
func tableAt(values map[string]any, key string) (table map[string]any, ok bool) {
	value, given := values[key]
	if !given {
		return map[string]any{}, true
	}
	table, ok = value.(map[string]any)
	return table, ok
}

// parentDefaults merges the defaults of all charts that have subcharts. Given to Helm 4 as if they were the user's
// values, their nulls reach the conditions of subcharts. Helm knows only the root's aliases at that point.
func parentDefaults(chart *chartv2.Chart, aliases map[string][]string) map[string]any {
	below := map[string]any{}
	for _, subchart := range chart.Dependencies() {
		if len(subchart.Dependencies()) == 0 {
			continue
		}
		names, defaults := aliases[subchart.Name()], parentDefaults(subchart, nil)
		if names == nil {
			names = []string{subchart.Name()}
		}
		for _, name := range names {
			below[name] = defaults
		}
	}
	return MergeValues(below, chart.Values)
}

func copyTable(table map[string]any) map[string]any {
	copied := make(map[string]any, len(table))
	for key, value := range table {
		copied[key] = copyValue(value)
	}
	return copied
}

func copyValue(value any) any {
	switch value := value.(type) {
	case map[string]any:
		return copyTable(value)
	case []any:
		copied := slices.Clone(value)
		for i, item := range copied {
			copied[i] = copyValue(item)
		}
		return copied
	}
	return value
}
