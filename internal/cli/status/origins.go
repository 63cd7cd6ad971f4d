package status

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/windvane-dev/windvane/internal/bound"
	"github.com/windvane-dev/windvane/internal/cli/subject"
	"github.com/windvane-dev/windvane/internal/cli/term"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// History is all the revisions that a release has kept, with where each came from.
type History struct {
	Revisions []*Origin `json:"revisions"`
}

// Origin is a revision, what caused it, and what it ran.
type Origin struct {
	Revision
	Causes     []string `json:"causes"`
	By         string   `json:"by,omitempty"`
	Plan       string   `json:"plan,omitempty"`
	ApprovedBy string   `json:"approvedBy,omitempty"`
	// Emergency says that the approval let it start outside its windows.
	Emergency bool      `json:"emergency,omitempty"`
	Retries   int       `json:"retries,omitempty"`
	Hooks     []HookRun `json:"hooks"`

	// chartVersion and values, a digest, are for finding the causes of the next revision.
	chartVersion, values string
}

// HookRun is a hook that has run.
type HookRun struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
	// Outcome is Succeeded, Failed, Running or Unknown.
	Outcome string `json:"outcome"`
}

// ReadHistory reads all of a release's records.
func ReadHistory(ctx context.Context, view *kube.View, found *subject.Subject) (*History, error) {
	origins, err := bound.Map(found.History, func(revision *record.Revision) (*Origin, error) {
		data, err := readRecord(ctx, view, found.Release, revision)
		if data == nil {
			return nil, err
		}
		return originOf(revision, data), nil
	})
	if err != nil {
		return nil, err
	}
	origins = slices.DeleteFunc(origins, func(origin *Origin) bool { return origin == nil })
	before := &Origin{}
	for _, origin := range origins {
		if len(origin.Causes) == 0 {
			origin.Causes = origin.differencesFrom(before)
		}
		before = origin
	}
	return &History{origins}, nil
}

func originOf(revision *record.Revision, data []byte) *Origin {
	noted := revision.Remains().Origin
	origin := &Origin{
		Revision: describeRevision(revision, nil), Hooks: []HookRun{},
		Causes: noted.Causes, By: noted.By, Plan: noted.Plan, ApprovedBy: noted.ApprovedBy, Emergency: noted.Emergency, Retries: noted.Retries,
	}
	payload, err := record.DecodePayload(data)
	if err != nil {
		return origin
	}
	content, err := payload.Content()
	if err != nil {
		return origin
	}
	origin.Revision = describeRevision(revision, &record.Summary{Info: payload.Info, Chart: content.Chart.Metadata})
	values, _ := json.Marshal(content.Config) // they have just been decoded from JSON
	origin.chartVersion, origin.values = content.ChartName().Version, intent.Digest(values)
	for _, hook := range record.HooksRun(&payload.Head, content) {
		origin.Hooks = append(origin.Hooks, HookRun{hook.Kind, hook.Name, hook.LastRun.Phase.String()})
	}
	if len(origin.Causes) == 0 && payload.IsRollback() {
		origin.Causes = []string{"rollback"}
		if to, ok := strings.CutPrefix(origin.Description, "Rollback to "); ok {
			origin.Causes[0] += " to " + to
		}
	}
	return origin
}

// differencesFrom stands in for the causes of a revision that has none noted.
func (o *Origin) differencesFrom(before *Origin) (causes []string) {
	switch {
	case o.Revision.Revision == 1 || strings.HasPrefix(o.Description, record.Install.Title()):
		return []string{string(record.Install)}
	case o.corrupt || before.corrupt || before.Revision.Revision != o.Revision.Revision-1:
		return []string{"unknown"}
	}
	if o.chartVersion != before.chartVersion {
		causes = append(causes, record.CauseChart+o.chartVersion)
	}
	if o.values != before.values {
		causes = append(causes, record.CauseValues)
	}
	if len(causes) == 0 {
		causes = []string{"same chart version and values"}
	}
	return causes
}

// Text returns a paragraph for each revision: who asked may be a long URL, which no column would hold.
func (h *History) Text(out term.Stream) string {
	var text strings.Builder
	for _, o := range h.Revisions {
		text.WriteString(out.Paint(term.Bold, fmt.Sprintf("Revision %d: %s, %s, %s", o.Revision.Revision, o.Status, cmp.Or(o.Chart, o.Description), o.Updated.Local().Format("2006-01-02 15:04 MST"))) + "\n")
		var hooks []string
		for _, hook := range o.Hooks {
			hooks = append(hooks, fmt.Sprintf("%s %s (%s)", hook.Kind, hook.Name, strings.ToLower(hook.Outcome)))
		}
		rows := [][]string{{"cause:", strings.Join(o.Causes, ", ")}, {"asked by:", o.By}, {"approved by:", o.ApprovedBy}, {"plan:", o.Plan}, {"hooks:", strings.Join(hooks, ", ")}}
		if o.Emergency {
			rows[2][1] += ", as an emergency"
		}
		if o.Retries > 0 {
			rows = append(rows, []string{"retries:", strconv.Itoa(o.Retries)})
		}
		if !helmSuccess.MatchString(o.Description) {
			rows = append(rows, []string{"outcome:", o.Description})
		}
		for _, row := range rows {
			if row[1] != "" {
				text.WriteString(out.Paint(term.Plain, fmt.Sprintf("  %-13s%s", row[0], strings.Join(strings.Fields(row[1]), " "))) + "\n")
			}
		}
	}
	return text.String()
}
