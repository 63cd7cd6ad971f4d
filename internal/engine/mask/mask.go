// Package mask finds a release's secrets, and takes them out of messages and notes.
package mask

import (
	"context"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/engine/ledger"
	"github.com/windvane-dev/windvane/internal/engine/scope"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
	"github.com/windvane-dev/windvane/internal/redact"
)

// maxMessage fits a condition, an event and a record's description.
const maxMessage = 1800

// Masker keeps a release's secrets out of all that the engine says.
type Masker struct {
	*scope.Scope
	Ledger *ledger.Ledger

	secrets secrets
}

// Reset forgets all secrets, and frees their memory.
func (m *Masker) Reset() { m.secrets = secrets{} }

// LearnInputs learns the desired values that came from Secrets.
func (m *Masker) LearnInputs() { m.secrets.learn(m.Inputs.Config, m.Desired.Secrets) }

// LearnObjects learns the data of the Secrets among objects.
func (m *Masker) LearnObjects(objects []*apply.Object) {
	for _, object := range objects {
		if object.Ref.Is(kube.Secret) {
			m.secrets.set.Add(redact.SecretData(object.Body)...)
		}
	}
}

// LearnLookup learns the data of a Secret, or a list of them, that a template has read.
func (m *Masker) LearnLookup(found map[string]any) {
	items, _ := found["items"].([]any)
	for _, item := range append(items, found) {
		body, _ := item.(map[string]any)
		m.secrets.set.Add(redact.SecretData(body)...)
	}
}

// Text returns text with its secrets masked, cut to the size of a message.
func (m *Masker) Text(ctx context.Context, text string) string {
	// What a front end says is not made from any record.
	if obstacle := m.Desired.Obstacle; obstacle == nil || text != obstacle.Message {
		if m.RecallHistory(ctx) != nil || m.recallNamed(ctx, text) != nil {
			return m.Set().WaryMessage(text, maxMessage)
		}
	}
	return m.Set().Message(text, maxMessage)
}

// Set returns the secrets to mask. It spares the release's name and namespace, and the suggested commands.
func (m *Masker) Set() *redact.Set {
	set := m.secrets.set
	set.Allow(m.Desired.Release.Name, m.Desired.Release.Namespace)
	set.Spare(m.Desired.Remedies.Offered()...)
	return &set
}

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

// knowsValuesOf reports whether the secrets among a revision's values are known. A
// rollback's digests are those of the inputs that failed, and not of its own.
func (s *secrets) knowsValuesOf(journal *record.Journal) bool {
	return journal != nil && journal.Action != record.Rollback && journal.Inputs.Config != "" && s.known[journal.Inputs.Config]
}
