package status

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/windvane-dev/windvane/internal/cli/term"
	"github.com/windvane-dev/windvane/internal/engine/intent"
)

// Table is the statuses of many releases.
type Table struct {
	Releases []*Status `json:"releases"`
	// Warnings say what is missing.
	Warnings []string `json:"warnings,omitempty"`

	// namespace is empty for all.
	namespace string
	// continues says that these are the rows that have changed since an earlier table.
	continues bool
}

// Text returns a row for each release. A column of namespaces, or of clusters, is there only where they can differ.
func (t *Table) Text(out term.Stream) string {
	if len(t.Releases) == 0 {
		return ""
	}
	const namespaceColumn, clusterColumn = 0, 2
	rows := [][]string{{"NAMESPACE", "NAME", "CLUSTER", "STATE", "REVISION", "CHART", "MANAGED BY", "UPDATED", "MESSAGE"}}
	namespaces, clusters := t.namespace == "", false
	for _, s := range t.Releases {
		message := s.Message
		if s.State == intent.Ready.String() || s.State == stateDeployed {
			message = ""
		}
		kind, _, _ := strings.Cut(strings.ReplaceAll(s.ManagedBy, " ", "/"), "/")
		namespaces, clusters = namespaces || s.Argument.Namespace != t.namespace, clusters || s.Cluster != ""
		rows = append(rows, []string{
			cmp.Or(s.Argument.Namespace, "-"), s.Argument.Name, cmp.Or(s.Cluster, "-"), s.State, strconv.Itoa(s.Revision), cmp.Or(s.Chart, "-"), cmp.Or(kind, "-"), age(s.Updated), message,
		})
	}
	for i := range rows {
		if !clusters {
			rows[i] = slices.Delete(rows[i], clusterColumn, clusterColumn+1)
		}
		if !namespaces {
			rows[i] = rows[i][namespaceColumn+1:]
		}
	}
	text := columns(out, "", rows)
	if t.continues { // the heading has still served to set the least widths
		_, text, _ = strings.Cut(text, "\n")
	}
	return text
}

// Text returns the status of a single release.
func (s *Status) Text(out term.Stream) string {
	var text strings.Builder
	field := func(name, value string, style term.Style) {
		if value != "" {
			fmt.Fprintf(&text, "%-12s%s\n", name+":", out.Paint(style, value))
		}
	}
	field("Release", s.Namespace+"/"+s.Name, term.Bold)
	field("Managed by", s.ManagedBy, term.Plain)
	field("Cluster", s.Cluster, term.Plain)
	field("Outcome", string(s.Outcome), term.Bold)
	field("State", s.State, map[string]term.Style{
		intent.Ready.String(): term.Green, stateDeployed: term.Green, intent.Stalled.String(): term.Red, stateUnhealthy: term.Red, intent.Working.String(): term.Yellow,
	}[s.State])
	field("Phase", s.Phase, term.Plain)
	field("Message", s.Message, term.Plain)
	if s.Objects > 0 {
		field("Objects", fmt.Sprintf("%d of %d ready", s.Objects-len(s.Unhealthy), s.Objects), term.Plain)
	}
	section := func(title, body string) {
		if body != "" {
			text.WriteString("\n" + title + ":\n" + body)
		}
	}
	section("Unhealthy", indented(out, s.Unhealthy))
	section("History", s.historyText(out))
	section("Next", indented(out, s.Next))
	return text.String()
}

func (s *Status) historyText(out term.Stream) string {
	if len(s.History) == 0 {
		return ""
	}
	rows := [][]string{{"REVISION", "STATUS", "CHART", "AGE", "DESCRIPTION"}}
	for _, r := range s.History {
		rows = append(rows, []string{strconv.Itoa(r.Revision), r.Status.String(), cmp.Or(r.Chart, "-"), age(r.Updated), r.Description})
	}
	return columns(out, "  ", rows)
}

func indented(out term.Stream, lines []string) string {
	var text strings.Builder
	for _, line := range lines {
		text.WriteString("  " + out.Paint(term.Plain, line) + "\n")
	}
	return text.String()
}

func age(since time.Time) string {
	if since.IsZero() {
		return "-"
	}
	return duration.HumanDuration(time.Since(since))
}

// columns aligns rows. On a terminal, each is cut to its width.
func columns(out term.Stream, indent string, rows [][]string) string {
	var aligned, text strings.Builder
	table := tabwriter.NewWriter(&aligned, 0, 0, 3, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = strings.Join(strings.Fields(cell), " ")
		}
		fmt.Fprintln(table, indent+strings.Join(row, "\t"))
	}
	_ = table.Flush() // a Builder does not fail
	for line := range strings.Lines(aligned.String()) {
		line = strings.TrimRight(line, " \n")
		if out.Terminal {
			line = term.Cut(line, out.Width())
		}
		text.WriteString(out.Paint(term.Plain, line) + "\n")
	}
	return text.String()
}
