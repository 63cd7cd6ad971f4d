package engine

import (
	"cmp"
	"context"
	"errors"

	"github.com/windvane-dev/windvane/internal/health"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// Began reports whether a revision is the holder's own, made from the desired inputs.
func (d *Desired) Began(revision *record.Revision) bool {
	inputs, err := d.inputs()
	o := observation{desired: d, inputs: inputs}
	return err == nil && o.made(revision) && o.holds(revision)
}

// CreateNamespace makes the release's namespace if that is asked for, ahead of
// the first step: a command queues there.
func (d *Driver) CreateNamespace(ctx context.Context, view *kube.View, desired *Desired) error {
	s := d.newStep(view, desired)
	s.seen = &observation{}
	return s.ensureNamespace(ctx, nil)
}

// Leave is a command's last act. It marks its unfinished install, upgrade or
// rollback as failed, which locks nobody out, and keeps the journal for a successor.
func (d *Driver) Leave(ctx context.Context, view *kube.View, desired *Desired) error {
	s := d.newStep(view, desired)
	for {
		if err := s.store.Refresh(ctx); err != nil {
			return err
		}
		history, err := s.store.History(ctx)
		if err != nil {
			return err
		}
		s.follow(history)
		o := observation{desired: desired}
		pending := history.Last(func(r *record.Revision) bool { return r.Status.IsPending() && o.holds(r) })
		if pending == nil {
			return nil
		}
		if err := s.unclaim(ctx, pending); err != nil && !errors.Is(err, record.ErrStale) {
			return err
		}
		s.dropWorkingCopy()
	}
}

// Unready describes, masked, each object of a revision that is not ready, and returns how many objects there are.
func (d *Driver) Unready(ctx context.Context, view *kube.View, desired *Desired, revision *record.Revision) (unready []string, total int, err error) {
	s := d.newStep(view, desired)
	var refs []kube.Ref
	if revision.HasInventory() {
		refs = record.Refs(revision.Journal.Inventory)
	} else if refs, err = s.manifestRefs(ctx, revision); err != nil {
		return nil, 0, err
	}
	report, err := s.checker.Assess(ctx, view, desired.Release, refs, health.Options{Rules: desired.HealthRules})
	if err == nil && len(report.Unready) > 0 {
		err = s.learnRecord(ctx, revision)
	}
	if err != nil || len(report.Unready) == 0 {
		return nil, report.Total, err
	}
	for _, object := range report.Unready {
		why := cmp.Or(s.checker.Explain(ctx, view, object.Ref, object.Live).Text, object.Message)
		unready = append(unready, object.Ref.String()+": "+s.mask(ctx, why))
	}
	return unready, report.Total, nil
}
