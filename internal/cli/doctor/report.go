package doctor

import (
	"fmt"
	"strings"

	"github.com/windvane-dev/windvane/internal/cli/suggest"
	"github.com/windvane-dev/windvane/internal/cli/term"
	"github.com/windvane-dev/windvane/internal/doctor"
)

// Report is what was found, and fixed.
type Report struct {
	Examined int `json:"examined"`
	// Releases are those with a finding or an error.
	Releases []*Release `json:"releases"`
	// Backup is the file that holds the records as they were.
	Backup string `json:"backup,omitempty"`
	// Aim makes a suggested command reach the same cluster.
	Aim suggest.Cluster `json:"-"`

	fixing bool
}

// Release is the findings about one release.
type Release struct {
	Name      string    `json:"name"`
	Namespace string    `json:"namespace"`
	Findings  []Finding `json:"findings"`
	// Error is why it could not be examined or repaired.
	Error string `json:"error,omitempty"`

	diagnosis *doctor.Diagnosis
}

// Finding is one of the engine's, and whether it has been repaired.
type Finding struct {
	doctor.Finding
	Fixed bool `json:"fixed"`
}

type tally struct{ findings, fixable, fixed, blocking, errors int }

func (r *Report) tally() (t tally) {
	for _, release := range r.Releases {
		if release.Error != "" {
			t.errors++
		}
		for i := range release.Findings {
			finding := &release.Findings[i]
			t.findings++
			switch {
			case finding.Fixed:
				t.fixed++
			case finding.Fix != "":
				t.fixable++
			case finding.Blocks:
				t.blocking++
			}
		}
	}
	return t
}

// ExitCode is 2 after an error, and 1 if there are findings or, after Fix, findings that still make helm upgrade fail.
func (r *Report) ExitCode() int {
	switch t := r.tally(); {
	case t.errors > 0:
		return 2
	case t.blocking > 0 || (t.findings > 0 && !r.fixing):
		return 1
	}
	return 0
}

// Text lists the findings, and sums them up.
func (r *Report) Text(out term.Stream) string {
	var text strings.Builder
	for _, release := range r.Releases {
		text.WriteString(out.Paint(term.Bold, release.Namespace+"/"+release.Name) + "\n")
		for i := range release.Findings {
			text.WriteString(release.Findings[i].text(out))
		}
		if release.Error != "" {
			fmt.Fprintf(&text, "  %s %s\n", out.Paint(term.Red, "Error:"), out.Paint(term.Plain, release.Error))
		}
		text.WriteString("\n")
	}
	t := r.tally()
	fmt.Fprintf(&text, "Examined %s: %s", count(r.Examined, "release"), count(t.findings, "finding"))
	switch {
	case r.fixing && t.findings > 0:
		fmt.Fprintf(&text, ", %d fixed.\n", t.fixed)
	case t.fixable > 0:
		fmt.Fprintf(&text, ". Nothing was changed; --fix would repair %d.\n", t.fixable)
	default:
		text.WriteString(".\n")
	}
	if r.Backup != "" {
		fmt.Fprintf(&text, "The records were saved first. To put them back: %s\n", r.Aim.Command("kubectl replace --force -f "+term.Quote(r.Backup)))
	}
	return text.String()
}

func (f *Finding) text(out term.Stream) string {
	style, sequel := term.Yellow, out.Paint(term.Plain, "not for --fix: "+f.Advice)
	if f.Blocks {
		style = term.Red
	}
	if f.Fixed {
		sequel = out.Paint(term.Green, "fixed: "+f.Fix)
	} else if f.Fix != "" {
		sequel = out.Paint(term.Plain, "--fix would "+f.Fix)
	}
	return fmt.Sprintf("  %s %s\n    %s\n", out.Paint(style, f.Kind+":"), out.Paint(term.Plain, f.Message), sequel)
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
