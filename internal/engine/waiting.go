package engine

import (
	"k8s.io/apimachinery/pkg/types"

	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/engine/rules"
)

// waitingPlan is all that is kept of a plan that the gate holds back. The plan is built anew when it may start.
type waitingPlan struct {
	summary intent.PlanSummary
	basis   planBasis
}

// planBasis is what a plan depends on, beside the request.
type planBasis struct {
	head, deployed types.UID
	apis           string
}

func (d *Driver) basisOf(o *rules.Observation) planBasis {
	basis := planBasis{apis: d.planner.APIs()}
	if head := o.History.Head(); head != nil {
		basis.head = head.Live.UID
	}
	if deployed := o.History.LastDeployed(); deployed != nil {
		basis.deployed = deployed.Live.UID
	}
	return basis
}

func (d *Driver) noteWaitingPlan(summary intent.PlanSummary) {
	d.waiting = &waitingPlan{summary, d.basisOf(d.scope.Seen)}
	d.forgetPlan()
}

// gateObstacle returns why the waiting plan may not start now, if there is one and it still holds.
func (d *Driver) gateObstacle(o *rules.Observation) *intent.Obstacle {
	var obstacle *intent.Obstacle
	if d.waiting != nil && d.waiting.basis == d.basisOf(o) {
		obstacle = rules.Admit(o.Desired, d.waiting.summary, o.Now)
	}
	if obstacle == nil {
		d.waiting = nil
	}
	return obstacle
}

// reportWaitingPlan adds the plan that waits to an outcome whose own message has been masked. What is wrong with the present revision comes first.
func (d *Driver) reportWaitingPlan(out *intent.Outcome) {
	seen := d.scope.Seen
	if seen == nil || seen.Obstacle == nil || seen.Obstacle.Plan == nil || seen.Desired.Deletion != nil || (out.State != intent.StatePlanned && out.State != intent.StateRunning) {
		return
	}
	out.Plan = seen.Obstacle.Plan
	if out.Reason != seen.Obstacle.Reason {
		out.Message += "\n" + seen.Obstacle.Message
	}
}

// onlyWaitsAtGate reports whether nothing is under way, and a plan waits.
func onlyWaitsAtGate(out *intent.Outcome) bool {
	return out.State == intent.StatePlanned && intent.IsAtGate(out.Reason)
}
