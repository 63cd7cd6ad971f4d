package engine

import (
	"context"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
	"github.com/windvane-dev/windvane/internal/redact"
)

// maxMessage fits a condition, an event and a record's description.
const maxMessage = 1800

// secrets is all that a release's messages must not show.
type secrets struct {
	set redact.Set
	// known says whose secrets are in the set: by a Config digest, a record's UID, or a live Secret's version.
	known map[string]bool
}

func (s *secrets) learn(source string, values []string) {
	if s.known == nil {
		s.known = map[string]bool{}
	}
	s.known[source] = true
	s.set.Add(values...)
}

// cover reports whether the secrets among a revision's values are known. A
// rollback's digests are those of the inputs that failed, and not of its own.
func (s *secrets) cover(journal *record.Journal) bool {
	return journal.Action != record.Rollback && journal.Inputs.Config != "" && s.known[journal.Inputs.Config]
}

func (s *secrets) learnObjects(objects []*apply.Object) {
	for _, object := range objects {
		if object.Ref.Is(kube.Secret) {
			s.set.Add(redact.SecretData(object.Body)...)
		}
	}
}

// learnLookup takes the data of a Secret, or a list of them, that a template has read.
func (s *secrets) learnLookup(found map[string]any) {
	items, _ := found["items"].([]any)
	for _, item := range append(items, found) {
		body, _ := item.(map[string]any)
		s.set.Add(redact.SecretData(body)...)
	}
}

// mask returns text fit to leave the process.
func (s *step) mask(ctx context.Context, text string) string {
	// What a front end says is not made from any record.
	if obstacle := s.desired.Obstacle; obstacle == nil || text != obstacle.Message {
		if s.recallHistory(ctx) != nil || s.recallNamed(ctx, text) != nil {
			return s.masks().WaryMessage(text, maxMessage)
		}
	}
	return s.masks().Message(text, maxMessage)
}

// masks returns the secrets, with what is public of the release.
func (s *step) masks() *redact.Set {
	set := s.secrets.set
	set.Allow(s.desired.Release.Name, s.desired.Release.Namespace)
	set.Spare(s.desired.Remedies.offered()...)
	return &set
}
