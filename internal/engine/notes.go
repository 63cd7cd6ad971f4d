package engine

import (
	"context"
	"regexp"
	"strings"

	chartv2 "helm.sh/helm/v4/pkg/chart/v2"

	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
	"github.com/windvane-dev/windvane/internal/redact"
)

// Notes returns the NOTES.txt of an outcome's highest revision, masked and bounded.
func (d *Driver) Notes(ctx context.Context, view *kube.View, desired *Desired, outcome *Outcome) (string, error) {
	s, revision := d.newStep(view, desired), outcome.History.Head()
	if outcome.HeadPayload != nil {
		s.remember(revision.Live.UID, &plan{payload: outcome.HeadPayload, content: outcome.HeadContent})
	}
	defer func() { d.memory.plans = nil }()
	notes, masks, err := s.notes(ctx, revision)
	if err != nil {
		return "", err
	}
	return redact.Shorten(masks.Excerpt(notes), maxMessage), nil
}

// WholeNotes is Notes with no bound on the length.
func (d *Driver) WholeNotes(ctx context.Context, view *kube.View, desired *Desired, revision *record.Revision) (string, error) {
	notes, masks, err := d.newStep(view, desired).notes(ctx, revision)
	if err != nil {
		return "", err
	}
	return masks.Apply(notes), nil
}

// notes returns a revision's notes, and what to mask in them.
func (s *step) notes(ctx context.Context, revision *record.Revision) (string, *redact.Set, error) {
	s.secrets.set.Add(s.desired.Secrets...)
	if err := s.learnRecord(ctx, revision); err != nil {
		return "", nil, err
	}
	masks := s.masks()
	if s.desired.Chart != nil {
		masks.Spare(fixedNotes(s.desired.Chart.Helm)...)
	}
	return s.plans[revision.Live.UID].payload.Info.Notes, masks, nil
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
