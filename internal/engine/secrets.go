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
	// known holds the Config digests, and the UIDs of records, whose secrets are in the set.
	known map[string]bool
}

func (s *secrets) learn(config string, values []string) {
	if s.known == nil {
		s.known = map[string]bool{}
	}
	s.known[config] = true
	s.set.Add(values...)
}

// cover reports whether the secrets among a revision's values are known. A
// rollback's digests are those of the inputs that failed, and not of its own.
func (s *secrets) cover(revision *record.Revision) bool {
	journal := revision.Journal
	return s.known[string(revision.Live.UID)] || (journal.Action != record.Rollback && journal.Inputs.Config != "" && s.known[journal.Inputs.Config])
}

func (s *secrets) learnObjects(objects []*apply.Object) { s.set.AddValues(apply.SecretData(objects)) }

// learnLookup takes the data of a Secret, or a list of them, that a template has read.
func (s *secrets) learnLookup(found map[string]any) {
	items, _ := found["items"].([]any)
	for _, item := range append(items, found) {
		body, _ := item.(map[string]any)
		s.learnObjects([]*apply.Object{{Ref: kube.NewRef(kube.Secret, "", ""), Body: body}})
	}
}

// mask returns text fit to leave the process.
func (s *step) mask(ctx context.Context, text string) string {
	if s.seen != nil && s.seen.mayTouch() {
		for _, revision := range []*record.Revision{s.seen.history.Head(), s.seen.history.LastDeployed()} {
			if revision == nil || revision.Journal == nil || !revision.Journal.Sensitive || s.secrets.cover(revision) {
				continue
			}
			// Its Secret has changed since, so any of its values may have come from there.
			if content, err := s.content(ctx, revision); err == nil {
				s.secrets.learn(string(revision.Live.UID), redact.Leaves(content.Config))
			}
		}
	}
	set := s.secrets.set
	set.Allow(s.desired.Release.Name, s.desired.Release.Namespace)
	return redact.Shorten(set.ApplyAround(text, s.desired.Remedies.offered()), maxMessage)
}
