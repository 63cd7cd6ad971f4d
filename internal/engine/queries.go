package engine

import (
	"cmp"
	"context"
	"errors"

	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/engine/ledger"
	"github.com/windvane-dev/windvane/internal/engine/plan"
	"github.com/windvane-dev/windvane/internal/engine/rules"
	"github.com/windvane-dev/windvane/internal/health"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// This file holds what front ends ask of a Driver between steps.

// Diff works out what steps would do to the release, from the same plan. It writes nothing.
func (d *Driver) Diff(ctx context.Context, view *kube.View, desired *intent.Desired) (*plan.Diff, error) {
	defer d.enter(view, desired)()
	if err := d.beginStep(); err != nil {
		return nil, err
	}
	diff, err := d.diff(ctx)
	// A controller may be writing the journal meanwhile.
	for try := 1; errors.Is(err, record.ErrStale) && try < maxActs; try++ {
		if err = d.scope.Store.Refresh(ctx); err == nil {
			diff, err = d.diff(ctx)
		}
	}
	if err != nil {
		return nil, errors.New(d.masker.Text(ctx, d.planner.AsRefusal(err).Error()))
	}
	return diff, nil
}

func (d *Driver) diff(ctx context.Context) (*plan.Diff, error) {
	if err := d.observe(ctx); err != nil {
		return nil, err
	}
	if verdict := rules.WhyUntouchable(d.scope.Seen); verdict != nil {
		return nil, errors.New(verdict.Message)
	}
	p, err := d.planner.Next(ctx)
	if err != nil {
		return nil, err
	}
	return d.planner.Diff(ctx, p)
}

// DiffRevisions sets two revisions of the release side by side. Of desired, it needs only the release's name.
func (d *Driver) DiffRevisions(ctx context.Context, view *kube.View, desired *intent.Desired, history record.History, from, to int) (*plan.Diff, error) {
	defer d.enter(view, desired)()
	diff, err := d.planner.Between(ctx, history, from, to)
	if err != nil {
		return nil, errors.New(d.masker.Text(ctx, err.Error()))
	}
	return diff, nil
}

// CreateNamespace makes the release's namespace if that is asked for, before the first step: a command's Lease goes there.
func (d *Driver) CreateNamespace(ctx context.Context, view *kube.View, desired *intent.Desired) error {
	defer d.enter(view, desired)()
	return d.executor.CreateNamespace(ctx)
}

// Leave is a command's last act. It leaves no pending record, and keeps the journal for a successor.
func (d *Driver) Leave(ctx context.Context, view *kube.View, desired *intent.Desired) error {
	defer d.enter(view, desired)()
	return d.executor.Leave(ctx)
}

// Activity judges whether a pending or uninstalling revision is alive.
func (d *Driver) Activity(ctx context.Context, view *kube.View, desired *intent.Desired, revision *record.Revision) (rules.Activity, error) {
	defer d.enter(view, desired)()
	return d.finder.ActivityOfHooksToo(ctx, revision)
}

// Unready describes, masked, each object of a revision that is not ready, and returns how many objects there are.
func (d *Driver) Unready(ctx context.Context, view *kube.View, desired *intent.Desired, revision *record.Revision) (unready []string, total int, err error) {
	defer d.enter(view, desired)()
	var refs []kube.Ref
	if revision.HasInventory() {
		refs = record.Refs(revision.Journal.Inventory)
	} else if refs, err = d.ledger.ManifestRefs(ctx, revision); err != nil {
		return nil, 0, err
	}
	checker := &d.executor.Checker
	report, err := checker.Assess(ctx, view, desired.Release, refs, health.Options{Rules: desired.HealthRules})
	if err == nil && len(report.Unready) > 0 {
		err = d.masker.LearnRecord(ctx, revision)
	}
	if err != nil {
		return nil, report.Total, err
	}
	for _, object := range report.Unready {
		why := cmp.Or(checker.Explain(ctx, view, object.Ref, object.Live).Text, object.Message)
		unready = append(unready, object.Ref.String()+": "+d.masker.Text(ctx, why))
	}
	return unready, report.Total, nil
}

// Notes returns the NOTES.txt of an outcome's highest revision, masked and cut to the size of a message.
func (d *Driver) Notes(ctx context.Context, view *kube.View, desired *intent.Desired, outcome *intent.Outcome) (string, error) {
	defer d.enter(view, desired)()
	defer d.ledger.ForgetAll()
	head := outcome.History.Head()
	if outcome.HeadPayload != nil {
		d.ledger.Remember(head.Live.UID, &ledger.Stored{Payload: outcome.HeadPayload, Content: outcome.HeadContent})
	}
	return d.masker.Notes(ctx, head, true)
}

// WholeNotes is Notes with no bound on the length.
func (d *Driver) WholeNotes(ctx context.Context, view *kube.View, desired *intent.Desired, revision *record.Revision) (string, error) {
	defer d.enter(view, desired)()
	return d.masker.Notes(ctx, revision, false)
}
