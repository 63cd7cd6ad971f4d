package controller

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/windvane-dev/windvane/internal/engine/intent"
)

// No label holds a message, so no metric can show a secret.
var (
	releaseState = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "windvane_release_state",
		Help: "1 for the state that a release is in: Ready, Working, Waiting, Stalled or Suspended.",
	}, []string{"kind", "namespace", "name", "state"})
	phaseSeconds = promauto.With(metrics.Registry).NewHistogramVec(prometheus.HistogramOpts{
		Name:    "windvane_phase_duration_seconds",
		Help:    "How long the phases of operations took.",
		Buckets: prometheus.ExponentialBuckets(0.05, 4, 9),
	}, []string{"action", "phase"})
	eventsTotal = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "windvane_events_total",
		Help: "What has happened to releases, by reason, such as Upgraded, Resumed, Retrying or DriftCorrected.",
	}, []string{"kind", "reason"})
	leader = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "windvane_leader",
		Help: "1 while this process holds the Lease, and 0 while it stands by.",
	}, []string{"lease"})
)

func (l *loop) measure(p *Pass, outcome *intent.Outcome) {
	for _, phase := range outcome.Phases {
		phaseSeconds.WithLabelValues(string(phase.Action), string(phase.Phase)).Observe(phase.Took.Seconds())
	}
	state := outcome.Condition.String()
	if outcome.Plan != nil && outcome.Condition == intent.Working {
		state = "Waiting" // for days perhaps, which is no cause for an alert
	}
	if state != p.state.status.state && outcome.Condition != intent.Gone {
		key := types.NamespacedName{Namespace: p.Object.GetNamespace(), Name: p.Object.GetName()}
		l.unmeasure(key, p.state)
		releaseState.WithLabelValues(l.front.Kind().Kind, key.Namespace, key.Name, state).Set(1)
		p.state.status.state = state
	}
}

func (l *loop) unmeasure(key types.NamespacedName, state *tracked) {
	releaseState.DeleteLabelValues(l.front.Kind().Kind, key.Namespace, key.Name, state.status.state)
}
