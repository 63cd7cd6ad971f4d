package engine

import (
	"context"
	"errors"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/engine/ledger"
	"github.com/windvane-dev/windvane/internal/engine/rules"
	"github.com/windvane-dev/windvane/internal/kube"
)

// Removable works out which objects an uninstall would delete, and which it would keep. It writes nothing.
func (d *Driver) Removable(ctx context.Context, view *kube.View, desired *intent.Desired) (deleted []kube.Ref, kept []apply.Keeping, err error) {
	defer d.enter(view, desired)()
	if err := d.observe(ctx); err != nil {
		return nil, nil, err
	}
	if verdict := rules.WhyUntouchable(d.scope.Seen); verdict != nil {
		return nil, nil, errors.New(verdict.Message)
	}
	all, err := d.ledger.CollectInventory(ctx, d.scope.Seen.History)
	if err != nil {
		return nil, nil, err
	}
	removal := &apply.Removal{Spare: d.executor.SparedByUninstall, Staying: all.Kept, LookOnly: true}
	d.scope.Target.Remove(ctx, ledger.Without(all.Refs, all.Kept), removal)
	for _, object := range removal.Blocked {
		deleted, err = append(deleted, object.Ref), errors.Join(err, object.Err)
	}
	return deleted, removal.Kept, err
}
