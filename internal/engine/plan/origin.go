package plan

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/record"
)

// origin says what leads to a revision from the desired inputs, by comparing those with the head's.
func (pl *Planner) origin() (origin record.Origin, _ error) {
	desired := pl.Desired
	origin.Sources = map[string]string{}
	for name, content := range desired.ValuesSources {
		text, err := json.Marshal(content)
		if err != nil {
			return origin, err
		}
		origin.Sources[name] = intent.Digest(text)[:8]
	}
	origin.By = cmp.Or(desired.Holder.Name, desired.AskedBy)
	head := pl.Seen.History.Installed().Head()
	if head == nil || head.Journal == nil || head.Journal.Action == "" {
		return origin, nil // the records themselves are all that there is to compare
	}
	before := head.Journal
	if !desired.IsCommand() && before.Holder.ID == desired.Holder.ID && before.Holder.Generation == desired.Holder.Generation {
		origin.By = "" // nobody has changed the spec
	}
	origin.Causes = pl.changesSince(before, origin.Sources)
	switch {
	case len(origin.Causes) > 0:
	case before.Action == record.Rollback || before.Abandoned:
		origin.Causes = []string{"retry"}
	case pl.Seen.Unusable:
		origin.Causes = []string{"unusable record"}
	case desired.AlwaysRevise:
		origin.Causes = []string{"forced"}
	default:
		origin.Causes = []string{"the chart renders differently"}
	}
	return origin, nil
}

func (pl *Planner) changesSince(before *record.Journal, sources map[string]string) (causes []string) {
	if before.Origin.Restores > 0 && before.Holder.Name != "" {
		return []string{"deploy after a rollback"} // a command's rollback has no inputs to compare with
	}
	if before.Inputs.Chart != pl.Inputs.Chart {
		causes = append(causes, record.CauseChart+pl.Desired.Chart.Helm.Metadata.Version)
	}
	if !intent.SameConfig(before.Inputs, pl.Inputs) {
		names := slices.Concat(slices.Collect(maps.Keys(sources)), slices.Collect(maps.Keys(before.Origin.Sources)))
		names = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(names))), func(name string) bool {
			return len(before.Origin.Sources) == 0 || sources[name] == before.Origin.Sources[name]
		})
		for _, name := range names {
			causes = append(causes, record.CauseValues+" from "+name)
		}
		if len(names) == 0 {
			causes = append(causes, record.CauseValues)
		}
	}
	if force := pl.Desired.Force; force != "" && force != before.Force {
		causes = append(causes, "forced")
	}
	return causes
}
