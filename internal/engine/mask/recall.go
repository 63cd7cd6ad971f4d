package mask

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/engine/ledger"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
	"github.com/windvane-dev/windvane/internal/redact"
)

// A process that did not make a revision must mask as the one that did. This file finds the secrets again.

const (
	// mostRecalled is how many revisions after the deployed one are read for their secrets.
	mostRecalled = 10
	// mostSecretsRead bounds the requests for one revision's lookups. learnUnexplained covers the rest.
	mostSecretsRead = 50
)

// RecallHistory learns the secrets of the revisions whose objects may be live: the deployed one and those after it.
func (m *Masker) RecallHistory(ctx context.Context) error {
	if m.Seen == nil || !m.Seen.MayTouch() {
		return nil
	}
	history := m.Seen.History
	deployed := history.LastDeployed()
	later := history[max(slices.Index(history, deployed)+1, len(history)-mostRecalled):]
	for _, revision := range slices.Concat(record.History{deployed}, later) {
		if revision == nil || revision.Live == nil {
			continue
		}
		stored := m.Ledger.Cached(revision)
		if (stored == nil || stored.Content == nil) && !mayHoldSecrets(revision) {
			continue
		}
		err := m.recall(ctx, revision)
		if stored == nil {
			m.Ledger.Forget(revision) // it was read for this alone
		}
		if ifTransient(err) != nil {
			return err
		}
	}
	return nil
}

// ifTransient returns err only if asking again may help.
func ifTransient(err error) error {
	if ledger.IsUnusable(err) || kube.IsRefusal(err) {
		return nil
	}
	return err
}

// mayHoldSecrets goes by the journal, so that most records need not be read.
func mayHoldSecrets(revision *record.Revision) bool {
	journal := revision.Journal
	return !revision.HasInventory() || journal.Sensitive || len(journal.SecretsRead) > 0 || len(secretsOf(revision)) > 0 ||
		slices.ContainsFunc(journal.Hooks, func(run record.HookRun) bool { return run.Ref.Is(kube.Secret) })
}

func secretsOf(revision *record.Revision) []kube.Ref {
	if revision == nil || revision.Journal == nil {
		return nil
	}
	return slices.DeleteFunc(record.Refs(revision.Journal.Inventory), func(ref kube.Ref) bool { return !ref.Is(kube.Secret) })
}

// LearnRecord reads a revision's record, and learns its secrets and those of the history that the step has seen.
func (m *Masker) LearnRecord(ctx context.Context, revision *record.Revision) error {
	if _, err := m.Ledger.Content(ctx, revision); err != nil {
		return err
	}
	if err := m.recall(ctx, revision); err != nil {
		return err
	}
	return m.RecallHistory(ctx)
}

// recall learns, once, the secrets that went into a revision.
func (m *Masker) recall(ctx context.Context, revision *record.Revision) error {
	uid := string(revision.Live.UID)
	if m.secrets.known[uid] {
		return nil
	}
	content, err := m.Ledger.Content(ctx, revision)
	if err != nil {
		return err
	}
	journal := revision.Remains()
	if journal.Sensitive && !m.secrets.knowsValuesOf(revision.Journal) {
		m.learnFormerValues(content.Config)
	}
	own := objectsIn(content, kube.Secret.Kind)
	m.LearnObjects(own)
	for _, ref := range journal.SecretsRead[:min(len(journal.SecretsRead), mostSecretsRead)] {
		if err := ifTransient(m.learnLive(ctx, ref)); err != nil {
			return err
		}
	}
	// The record holds the data that its own Secrets had. Any other may have changed or gone since.
	if slices.ContainsFunc(journal.SecretsRead, func(ref kube.Ref) bool { return !m.containsDataOf(own, ref) }) {
		if err := m.learnUnexplained(revision); err != nil {
			return err
		}
	}
	m.secrets.learn(uid, nil)
	return nil
}

// learnFormerValues is for a record whose values came partly from a Secret that has changed
// since. Any of them may be secret, except those that the desired values still have.
func (m *Masker) learnFormerValues(values map[string]any) {
	given := map[string]bool{}
	if len(m.Desired.Secrets) > 0 { // else it is not known which of the present ones are secret
		for _, leaf := range redact.Leaves(m.Desired.Values) {
			given[leaf] = true
		}
	}
	m.secrets.set.Add(slices.DeleteFunc(redact.Leaves(values), func(leaf string) bool { return given[leaf] })...)
}

// objectsIn parses the documents of a record's manifest and hooks that hold a word. What cannot be parsed was never applied.
func objectsIn(content *record.Content, word string) []*apply.Object {
	documents := strings.Split(content.Manifest, "\n---\n")
	for _, hook := range content.Hooks {
		documents = append(documents, hook.Manifest)
	}
	var all []*apply.Object
	for _, document := range documents {
		if strings.Contains(document, word) {
			objects, _ := apply.Parse(document + "\n")
			all = append(all, objects...)
		}
	}
	return all
}

func (m *Masker) containsDataOf(objects []*apply.Object, secret kube.Ref) bool {
	return slices.ContainsFunc(objects, func(o *apply.Object) bool {
		return o.Ref.Is(kube.Secret) && o.Ref.Name == secret.Name && cmp.Or(o.Ref.Namespace, m.Desired.Release.Namespace) == secret.Namespace &&
			len(redact.SecretData(o.Body)) > 0
	})
}

// learnLive learns what a Secret holds now. With no name, it lists.
func (m *Masker) learnLive(ctx context.Context, ref kube.Ref) error {
	if ref.Name != "" {
		var body map[string]any
		_, err := m.View.Get(ctx, ref, &body)
		m.LearnLookup(body)
		return err
	}
	resource, err := m.View.Resource(ctx, kube.Secret)
	if err != nil {
		return err
	}
	return m.View.Each(ctx, resource, kube.Query{Namespace: ref.Namespace}, func(text []byte) error {
		var body map[string]any
		err := utiljson.Unmarshal(text, &body)
		m.LearnLookup(body)
		return err
	})
}

// recallNamed learns what others have put into those of the release's Secrets that a text speaks of.
func (m *Masker) recallNamed(ctx context.Context, text string) error {
	if m.Seen == nil || !m.Seen.MayTouch() || !strings.Contains(text, kube.Secret.Kind+" ") {
		return nil
	}
	for _, ref := range secretsOf(m.Seen.History.Head()) {
		if !strings.Contains(text, ref.String()) {
			continue
		}
		live, err := m.View.Object(ctx, ref)
		if live != nil && !m.secrets.known[ref.String()+"@"+live.ResourceVersion] {
			if err = ifTransient(m.learnLive(ctx, ref)); err == nil {
				m.secrets.learn(ref.String()+"@"+live.ResourceVersion, nil)
			}
		}
		if ifTransient(err) != nil {
			return err
		}
	}
	return nil
}

// learnUnexplained takes as secret all in a record's objects and notes that is
// in neither the chart nor the values: a looked-up Secret may have given it.
func (m *Masker) learnUnexplained(revision *record.Revision) error {
	stored := m.Ledger.Cached(revision)
	release, err := stored.Payload.Release()
	if err != nil {
		return err
	}
	public := redact.Vocabulary{}
	public.Learn(fmt.Sprintln(stored.Content.Config, m.Desired.Release, "Helm true false"))
	learnChartWords(public, release.Chart)
	if m.Desired.Chart != nil {
		learnChartWords(public, m.Desired.Chart.Helm) // a record has no subcharts
	}
	texts := []string{stored.Payload.Info.Notes}
	for _, object := range objectsIn(stored.Content, "") {
		public.Learn(object.Ref.String())
		texts = append(texts, redact.Leaves(object.Body)...)
	}
	m.secrets.set.AddUnexplained(texts, public)
	return nil
}

func learnChartWords(public redact.Vocabulary, chart *chartv2.Chart) {
	if chart == nil {
		return
	}
	public.Learn(fmt.Sprintln(chart.Metadata, chart.Values))
	for _, file := range slices.Concat(chart.Templates, chart.Files) {
		if file != nil {
			public.Learn(string(file.Data))
		}
	}
	for _, subchart := range chart.Dependencies() {
		learnChartWords(public, subchart)
	}
}
