package engine

import (
	"context"

	helmrelease "helm.sh/helm/v4/pkg/release/v1"

	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// Notes returns the NOTES.txt of an outcome's highest revision, masked and bounded.
func (d *Driver) Notes(ctx context.Context, view *kube.View, desired *Desired, outcome *Outcome) (string, error) {
	s, revision := d.newStep(view, desired), outcome.History.Head()
	if outcome.HeadPayload != nil {
		s.remember(revision.Live.UID, &plan{payload: outcome.HeadPayload, content: outcome.HeadContent})
	}
	defer func() { d.memory.plans = nil }()
	if err := s.learnRecord(ctx, revision); err != nil {
		return "", err
	}
	s.secrets.set.Add(desired.Secrets...)
	return s.mask(ctx, s.plans[revision.Live.UID].payload.Info.Notes), nil
}

// Release returns a revision's whole record, which holds secrets.
func (d *Driver) Release(ctx context.Context, view *kube.View, desired *Desired, revision *record.Revision) (*helmrelease.Release, error) {
	payload, err := d.newStep(view, desired).store.Read(ctx, revision)
	if err != nil {
		return nil, err
	}
	return payload.Release()
}
