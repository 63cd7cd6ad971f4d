package diff

import (
	"fmt"
	"strings"

	"github.com/windvane-dev/windvane/internal/cli/term"
)

// The states of a Result.
const (
	Unchanged = "Unchanged"
	Changed   = "Changed"
	Failed    = "Error"
)

// Result is what diff and deploy --dry-run print.
type Result struct {
	State    string    `json:"state"`
	Message  string    `json:"message"`
	Releases []*Report `json:"releases"`
	// Warnings are about the files as a whole.
	Warnings []string `json:"warnings,omitempty"`
}

// NewResult sums reports up.
func NewResult(reports []*Report, warnings []string) *Result {
	var changed, failed int
	for _, report := range reports {
		if report.Failed() {
			failed++
		} else if report.Differs() {
			changed++
		}
	}
	r := &Result{State: Unchanged, Releases: reports, Warnings: warnings}
	r.Message = fmt.Sprintf("%d to change, %d unchanged, %d with errors.", changed, len(reports)-changed-failed, failed)
	if failed > 0 {
		r.State = Failed
	} else if changed > 0 {
		r.State = Changed
	}
	return r
}

// Text returns each report, and a summary of several.
func (r *Result) Text(out term.Stream) string {
	var texts []string
	for _, report := range r.Releases {
		texts = append(texts, report.Text(out))
	}
	if len(texts) > 1 {
		texts = append(texts, out.Paint(term.Bold, "Releases: "+r.Message)+"\n")
	}
	return strings.Join(texts, "\n")
}
