package engine

import (
	"cmp"
	"context"
	"time"

	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/engine/rules"
)

// observe gathers all that the rules need to know.
func (d *Driver) observe(ctx context.Context) error {
	history, err := d.ledger.History(ctx)
	if err != nil {
		return err
	}
	notes := &d.ledger.Head
	o := &rules.Observation{
		Now: time.Now(), Desired: d.scope.Desired, Inputs: d.scope.Inputs, History: history, KeepDataSince: d.keepDataSince,
		Unusable: notes.Unusable, UnusableTarget: notes.UnusableTarget, TrimRefused: notes.TrimRefused,
	}
	d.refuseOlderChart(o)
	if err := d.planner.ObserveAPIs(ctx); err != nil {
		return err
	}
	o.Refusal = d.rejected.obstacleAt(o.Now)
	o.Obstacle = cmp.Or(o.Desired.Obstacle, o.Refusal, d.gateObstacle(o))
	if head := history.Head(); head != nil {
		if err := d.finder.Observe(ctx, o); err != nil {
			return err
		}
		// A revision that another process made well after these inputs were seen may stem from newer ones.
		if !d.executor.HasDrivenHead() && d.inputsSince.Before(notes.Since.Add(-time.Second)) {
			o.CacheLagGrace = notes.Since.Add(rules.InputLag + o.Desired.SourceLag).Sub(o.Now)
		}
		o.Comparison, o.LogsGone = d.planner.Comparison(o), d.executor.LogsGone(ctx, head)
	} else if working := d.ledger.Working; working != nil && working.Live == nil {
		o.RecordlessUninstall = working
	}
	d.scope.Seen = o
	return nil
}

// refuseOlderChart treats the chart as unavailable if a range has fallen back to an older version.
func (d *Driver) refuseOlderChart(o *rules.Observation) {
	reachedBy, message := o.OlderChart()
	if reachedBy == nil {
		return
	}
	if d.olderChart != message {
		d.olderChart = message
		d.scope.Warn(intent.ReasonChartUnavailable, message)
	}
	o.Desired.Chart, o.Inputs.Chart, o.Inputs.Source = nil, "", reachedBy.Journal.Inputs.Source
	d.scope.Inputs = o.Inputs
	if o.Desired.Obstacle == nil {
		o.Desired.Obstacle = &intent.Obstacle{Reason: intent.ReasonChartUnavailable, Message: message, Stalled: true}
	}
}
