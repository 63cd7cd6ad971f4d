package engine

import (
	"cmp"
	"fmt"

	"github.com/Masterminds/semver/v3"

	"github.com/windvane-dev/windvane/internal/record"
)

// refuseOlderChart treats the chart as unavailable if a range has fallen back to an older
// version, as with a stale mirror. What runs stays as it is, until the spec is edited.
func (s *step) refuseOlderChart(history record.History) {
	chart := s.desired.Chart
	last := history.Installed().Last(func(r *record.Revision) bool { return r.Journal != nil && r.Journal.Action != record.Rollback })
	// A journal may name the range as its Source alone.
	if s.inputs.Range == "" || chart == nil || last == nil || cmp.Or(last.Journal.Inputs.Range, last.Journal.Inputs.Source) != s.inputs.Range {
		return
	}
	offered, offeredErr := semver.NewVersion(chart.Helm.Metadata.Version)
	reached, reachedErr := semver.NewVersion(last.Journal.Chart.Version)
	if offeredErr != nil || reachedErr != nil || !offered.LessThan(reached) {
		return
	}
	message := fmt.Sprintf("The newest version in the repository is now %s, and revision %d has %s. To go back, name that version in the spec.", offered, last.Number, reached)
	if s.olderChart != message {
		s.olderChart = message
		s.warn(ReasonChartUnavailable, message)
	}
	s.desired.Chart, s.inputs.Chart, s.inputs.Source = nil, "", last.Journal.Inputs.Source
	if s.desired.Obstacle == nil {
		s.desired.Obstacle = &Obstacle{Reason: ReasonChartUnavailable, Message: message, Stalled: true}
	}
}
