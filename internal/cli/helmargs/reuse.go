package helmargs

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/spf13/pflag"
	"helm.sh/helm/v4/pkg/chart/common/util"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"

	"github.com/windvane-dev/windvane/internal/record"
	"github.com/windvane-dev/windvane/internal/render"
	"github.com/windvane-dev/windvane/internal/source"
)

// Reuse holds the flags that say what becomes of the values of the revision before.
type Reuse struct {
	reset, reuse, resetThenReuse bool
}

// Bind adds the flags.
func (r *Reuse) Bind(flags *pflag.FlagSet) {
	flags.BoolVar(&r.reuse, "reuse-values", false, "lay the given values over the deployed revision's, its chart's defaults included")
	flags.BoolVar(&r.resetThenReuse, "reset-then-reuse-values", false, "like --reuse-values, but with the new chart's defaults")
	flags.BoolVar(&r.reset, "reset-values", false, "keep none of the deployed revision's values, even if no values are given")
}

// Inputs are a chart and its values.
type Inputs struct {
	Chart  *source.Chart
	Values map[string]any
}

// Needed reports whether the result depends on the revision before. As in
// Helm, an upgrade that is given no values at all keeps the former ones.
func (r *Reuse) Needed(given Inputs) bool {
	return !r.reset && (r.reuse || r.resetThenReuse || len(given.Values) == 0)
}

// Apply returns the inputs of a revision that follows base, which may be nil. It changes nothing of given.
func (r *Reuse) Apply(ctx context.Context, store record.Store, base *record.Revision, given Inputs) (Inputs, error) {
	if base == nil || !r.Needed(given) {
		return given, nil
	}
	payload, err := store.Read(ctx, base)
	var before *helmrelease.Release
	if err == nil {
		before, err = payload.Release()
	}
	if _, corrupt := errors.AsType[*record.CorruptError](err); corrupt {
		return given, fmt.Errorf("the values of revision %d cannot be reused: %w. Give all values, with --reset-values", base.Number, err)
	} else if err != nil {
		return given, err
	}
	merged := Inputs{given.Chart, util.CoalesceTables(copyTables(given.Values), before.Config)}
	if !r.reuse || before.Chart == nil {
		return merged, nil
	}
	// CoalesceTables has put the given nulls into before.Config. Helm takes the defaults first, and so brings those values back.
	defaults, err := render.NullsAsHelm3.Coalesce(before.Chart, before.Config)
	if err != nil {
		return given, fmt.Errorf("rebuilding the values of revision %d: %w", base.Number, err)
	}
	dropNulled(defaults, given.Values)
	return merged.withDefaults(defaults)
}

// dropNulled takes out of values each key that given sets to null.
func dropNulled(values, given map[string]any) {
	for key, value := range given {
		if value == nil {
			delete(values, key)
		}
		table, isTable := value.(map[string]any)
		if inner, ok := values[key].(map[string]any); ok && isTable {
			dropNulled(inner, table)
		}
	}
}

// withDefaults replaces the chart's own values. The digest follows the values
// that templates see, so that the same command again adds no revision.
func (in Inputs) withDefaults(defaults map[string]any) (Inputs, error) {
	helm := *in.Chart.Helm
	helm.Values = defaults
	changed := Inputs{&source.Chart{Helm: &helm}, in.Values}
	own, err := in.effective()
	if err != nil {
		return in, err
	}
	reused, err := changed.effective()
	if err != nil || bytes.Equal(own, reused) {
		return in, err
	}
	changed.Chart.Digest = fmt.Sprintf("%s+%x", in.Chart.Digest, sha256.Sum256(reused))
	return changed, nil
}

func (in Inputs) effective() ([]byte, error) {
	values, err := render.NullsAsHelm3.Coalesce(in.Chart.Helm, in.Values)
	if err != nil {
		return nil, fmt.Errorf("merging the values: %w", err)
	}
	return json.Marshal(values)
}

// copyTables copies all that CoalesceTables would change.
func copyTables(values map[string]any) map[string]any {
	copied := make(map[string]any, len(values))
	for key, value := range values {
		if table, ok := value.(map[string]any); ok {
			value = copyTables(table)
		}
		copied[key] = value
	}
	return copied
}
