package mask

import (
	"context"
	"regexp"
	"strings"

	chartv2 "helm.sh/helm/v4/pkg/chart/v2"

	"github.com/windvane-dev/windvane/internal/record"
	"github.com/windvane-dev/windvane/internal/redact"
)

// Notes returns a revision's NOTES.txt, masked. With short, it is cut to the size of a message.
func (m *Masker) Notes(ctx context.Context, revision *record.Revision, short bool) (string, error) {
	m.secrets.set.Add(m.Desired.Secrets...)
	if err := m.LearnRecord(ctx, revision); err != nil {
		return "", err
	}
	masks, notes := m.Set(), m.Ledger.Cached(revision).Payload.Info.Notes
	if m.Desired.Chart != nil {
		masks.Spare(fixedNotes(m.Desired.Chart.Helm)...)
	}
	if short {
		return redact.Shorten(masks.Excerpt(notes), maxMessage), nil
	}
	return masks.Apply(notes), nil
}

var templateAction = regexp.MustCompile(`(?s)\{\{.*?\}\}`)

// fixedNotes returns the text between the actions of each NOTES.txt. It is the
// same for all who use the chart, so masking a word in it would only give that word away.
func fixedNotes(chart *chartv2.Chart) (passages []string) {
	for _, file := range chart.Templates {
		if strings.HasSuffix(file.Name, "NOTES.txt") {
			for _, passage := range templateAction.Split(string(file.Data), -1) {
				passages = append(passages, strings.TrimSpace(passage))
			}
		}
	}
	for _, subchart := range chart.Dependencies() {
		passages = append(passages, fixedNotes(subchart)...)
	}
	return passages
}
