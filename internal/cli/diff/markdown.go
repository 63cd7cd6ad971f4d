package diff

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/windvane-dev/windvane/internal/cli/term"
)

const (
	// commentRoom stays under the 65,536 characters of a comment on GitHub.
	commentRoom = 60_000
	// marker lets a pipeline find its earlier comment, to replace it.
	marker = "<!-- windvane diff -->\n"
	// longestLine cuts a name or a message that stands outside a diff.
	longestLine = 600
)

// Markdown returns a comment for a pull request. All that others wrote is in code spans and blocks,
// where it can be no markup, link, mention or command to the forge.
func (r *Result) Markdown() string {
	var text strings.Builder
	text.WriteString(marker + "### Helm releases: " + r.Message + "\n\n")
	for _, warning := range r.Warnings[:min(len(r.Warnings), 10)] {
		text.WriteString("Warning: " + codeSpan(warning) + "\n\n")
	}
	// Errors come first, so that they are the last to be left out.
	shown := slices.Concat(
		slices.DeleteFunc(slices.Clone(r.Releases), func(report *Report) bool { return !report.Failed() }),
		slices.DeleteFunc(slices.Clone(r.Releases), func(report *Report) bool { return report.Failed() || !report.Differs() }))
	headings, room := make([]string, 0, len(shown)), commentRoom-text.Len()
	for _, report := range shown {
		heading := report.markdownHeading()
		if len(heading) > room {
			break
		}
		headings, room = append(headings, heading), room-len(heading)
	}
	for i, details := range fitDetails(shown[:len(headings)], room) {
		text.WriteString(headings[i] + details)
	}
	if left := len(shown) - len(headings); left > 0 {
		fmt.Fprintf(&text, "%d more releases do not fit here. `-o text` shows all.\n\n", left)
	}
	if slices.ContainsFunc(r.Releases, func(report *Report) bool { return report.Untried > 0 }) {
		text.WriteString("_" + untriedNote + "_\n")
	}
	return text.String()
}

// ErrorMarkdown returns the comment for a diff that has no result.
func ErrorMarkdown(message string) string {
	return marker + "### Helm releases: the preview failed.\n\n" + codeBlock("text", term.Cut(message, commentRoom/10))
}

func (r *Report) markdownHeading() string {
	title := r.File
	if r.Name != "" {
		title = strings.TrimPrefix(r.Namespace+"/"+r.Name, "/")
	}
	text := "#### " + codeSpan(title) + "\n\n"
	if r.Error != "" {
		return text + "**Error**\n\n" + codeBlock("text", term.Cut(r.Error, longestLine))
	}
	text += "It " + r.summary() + "\n\n"
	for _, risk := range r.Risks {
		text += "Risk: " + codeSpan(risk) + "\n\n"
	}
	if r.Action != "" {
		text += "Plan: " + codeSpan(r.Digest) + "\n\n"
	}
	if r.Failed() {
		text += "**The API server would refuse a change.**\n\n"
	}
	for _, warning := range r.Warnings {
		text += "Warning: " + codeSpan(warning) + "\n\n"
	}
	return text
}

// fitDetails returns the details of each report, within room. Short ones stay whole, and the long share what is left.
func fitDetails(reports []*Report, room int) []string {
	details, order := make([]string, len(reports)), make([]int, len(reports))
	for i, report := range reports {
		details[i], order[i] = strings.TrimSpace(report.changes(term.Stream{})), i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(len(details[a]), len(details[b])) })
	for done, i := range order {
		details[i] = foldedDiff(details[i], room/(len(order)-done))
		room -= len(details[i])
	}
	return details
}

func foldedDiff(changes string, room int) string {
	for note := ""; changes != ""; note = "The rest does not fit here. `-o text` shows all.\n\n" {
		folded := "<details><summary>Changes</summary>\n\n" + codeBlock("diff", changes) + note + "</details>\n\n"
		if len(folded) <= room {
			return folded
		}
		kept := changes[:max(len(changes)-(len(folded)-room), 0)]
		changes = kept[:max(strings.LastIndex(kept, "\n"), 0)]
	}
	return ""
}

var backticks = regexp.MustCompile("`+")

// fenceFor returns a run of backticks that is longer than any in text.
func fenceFor(text string, shortest int) string {
	for _, run := range backticks.FindAllString(text, -1) {
		shortest = max(shortest, len(run)+1)
	}
	return strings.Repeat("`", shortest)
}

func codeSpan(text string) string {
	text = term.Stream{}.Paint(term.Plain, term.Cut(strings.Join(strings.Fields(text), " "), longestLine))
	if fence := fenceFor(text, 1); len(fence) > 1 || text == "" {
		return fence + " " + text + " " + fence
	}
	return "`" + text + "`"
}

// codeBlock puts a space before a line that a forge with a simpler parser might take for the block's end, or for a command.
func codeBlock(language, text string) string {
	text = riskyLine.ReplaceAllString(term.Stream{}.Paint(term.Plain, text), " $0")
	fence := fenceFor(text, len("```"))
	return fence + language + "\n" + text + "\n" + fence + "\n\n"
}

var riskyLine = regexp.MustCompile("(?m)^[`/]")
