package cli

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/windvane-dev/windvane/internal/cli/helmargs"
	"github.com/windvane-dev/windvane/internal/cli/subject"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/record"
)

// reusing returns a Prepare that sets the chart and values, with those of the
// revision before as reuse says. That is the revision which is deployed when
// the command's turn has come, not when it began to wait.
func reusing(desired *intent.Desired, reuse *helmargs.Reuse, given helmargs.Inputs) func(context.Context, record.Store, record.History) error {
	var prepared bool
	var from types.UID
	return func(ctx context.Context, store record.Store, history record.History) error {
		desired.Obstacle = nil
		if head := history.Head(); head != nil && head.Busy() && head.Journal == nil && reuse.Needed(given) {
			// Helm may commit in the midst of the step, which must then not start from the values before.
			desired.Obstacle = &intent.Obstacle{Reason: intent.ReasonProgressing, Message: fmt.Sprintf("Revision %d has ended.", head.Number), Retry: time.Millisecond}
		}
		base, uid := history.UpgradeBase(), types.UID("")
		if base != nil {
			uid = base.Live.UID
		}
		if prepared && uid == from {
			return nil
		}
		if err := subject.Locate(ctx, store.View, desired, history); err != nil {
			return err
		}
		desired.ReusesValues = reuse.Needed(given)
		inputs, err := reuse.Apply(ctx, store, base, given)
		desired.Chart, desired.Values, prepared, from = inputs.Chart, inputs.Values, err == nil, uid
		return err
	}
}
