package record

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	helmrelease "helm.sh/helm/v4/pkg/release/v1"
)

func hooksMember(hooks any) ([]byte, error) {
	text, err := json.Marshal(hooks)
	if err != nil {
		return nil, fmt.Errorf("encoding the hooks: %w", err)
	}
	return compressToFit(hooksMark, fmt.Appendf(nil, `,"hooks":%s`, text))
}

// SetLastRuns gives hooks of the payload's content their last runs, and returns the content as it then is. The
// one that it is given stays as it was, since another revision may share it. They are never worth a failure:
// a record that has no room for them, or cannot be edited, goes without.
func (p *Payload) SetLastRuns(content *Content, runs map[*helmrelease.Hook]helmrelease.HookExecution) *Content {
	next, changed := *content, false
	next.Hooks = slices.Clone(content.Hooks)
	for i, hook := range content.Hooks {
		if run, ran := runs[hook]; ran && run != hook.LastRun {
			updated := *hook
			updated.LastRun = run
			next.Hooks[i], changed = &updated, true
		}
	}
	if !changed {
		return content
	}
	updated, err := p.withLastRunsOf(next.Hooks)
	var packed []byte
	if err == nil {
		packed, err = updated.pack()
	}
	if err != nil || base64.StdEncoding.EncodedLen(len(packed)) > MaxSize-headRoom/2 {
		return content
	}
	p.hooks, p.body = updated.hooks, updated.body
	return &next
}

// withLastRunsOf edits the stored hooks, which may have fields that Windvane does not know.
func (p *Payload) withLastRunsOf(hooks []*helmrelease.Hook) (*Payload, error) {
	updated, err := p.withHooksApart()
	if err != nil {
		return nil, err
	}
	var stored struct {
		Hooks []map[string]json.RawMessage `json:"hooks"`
	}
	text, err := unzip(updated.hooks)
	if err == nil {
		err = json.Unmarshal(fmt.Appendf(nil, `{"":0%s}`, text), &stored)
	}
	stored.Hooks = slices.DeleteFunc(stored.Hooks, func(hook map[string]json.RawMessage) bool { return hook == nil })
	if err != nil || len(stored.Hooks) != len(hooks) {
		return nil, cmp.Or(err, errors.New("the stored hooks are not those of the content"))
	}
	for i, hook := range hooks {
		if stored.Hooks[i]["last_run"], err = json.Marshal(hook.LastRun); err != nil {
			return nil, err
		}
	}
	updated.hooks, err = hooksMember(stored.Hooks)
	return updated, err
}

// withHooksApart returns a copy of the payload in which the hooks have their own member.
func (p *Payload) withHooksApart() (*Payload, error) {
	if p.hooks != nil {
		return p.WithHead(p.Head), nil
	}
	packed, err := p.pack()
	if err != nil {
		return nil, err
	}
	text, err := unzip(packed)
	if err != nil {
		return nil, err
	}
	return splitPayload(text)
}
