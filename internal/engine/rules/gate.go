package rules

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
	"time"

	"github.com/windvane-dev/windvane/internal/engine/intent"
)

// Admit is the one rule that keeps a plan back. It returns nil if the plan may start now.
func Admit(desired *intent.Desired, plan intent.PlanSummary, now time.Time) *intent.Obstacle {
	gate, remedies := &desired.Gate, &desired.Remedies
	if gate.Only != "" && gate.Only != plan.Digest {
		return planChanged(gate.Only, plan.Digest)
	}
	needsApproval := gate.Approval == intent.AlwaysAsk || (gate.Approval == intent.AskIfRisky && len(plan.Risks) > 0)
	unapproved := needsApproval && gate.Approved.Digest != plan.Digest
	open, until := intent.WindowAt(gate.Windows, now)
	if gate.Emergency.Digest == plan.Digest || (open && !unapproved) {
		return nil
	}
	verdict := intent.NewWorking(intent.ReasonOutsideWindow, fmt.Sprintf("Plan %s waits for a window: %s.", plan.Digest, plan.Summary))
	if unapproved {
		verdict = intent.NewWorking(intent.ReasonAwaitingApproval, fmt.Sprintf("Plan %s waits for approval: %s.", plan.Digest, plan.Summary))
	}
	if len(plan.Risks) > 0 {
		verdict.Message += " Risks: " + strings.Join(plan.Risks, "; ") + "."
	}
	waiting := &intent.WaitingPlan{PlanSummary: plan}
	if !open {
		verdict.Message += " The next window opens on " + until.Format("Mon 2006-01-02 at 15:04 MST") + "."
		waiting.Opens = until
	}
	if !until.IsZero() {
		verdict.Sooner(until.Sub(now))
	}
	verdict.Suggest("to see it", remedies.ShowPlan)
	if unapproved {
		verdict.Suggest("to approve it", remedies.Approve+" "+plan.Digest)
	} else {
		verdict.Suggest("to start it now, in an emergency", remedies.Approve+" "+plan.Digest+" --now")
	}
	return &intent.Obstacle{Reason: verdict.Reason, Message: verdict.Message, Retry: verdict.Next, Plan: waiting}
}

// waitsAtGate reports whether a plan waits. That may take days, so the head's failure is answered as if there were no plan.
func (o *Observation) waitsAtGate() bool {
	return o.Obstacle != nil && o.Obstacle.Plan != nil && !o.Unusable
}

func planChanged(wanted, found string) *intent.Obstacle {
	return &intent.Obstacle{
		Reason: intent.ReasonPlanChanged, Stalled: true,
		Message: fmt.Sprintf("Nothing was changed, since the plan is now %s and not %s: the chart, the values, the flags or the release have changed. Run diff again.", found, wanted),
	}
}

// PlanDigest returns the digest of a plan that leads from the head to the desired inputs by these steps.
func (o *Observation) PlanDigest(steps ...string) string {
	from := 0
	if head := o.History.Head(); head != nil {
		from = head.Number
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %d %q", []string{o.Desired.Release.String(), o.Inputs.Chart, o.Inputs.Config, o.Inputs.Integers, o.Desired.Force}, from, steps))
	return hex.EncodeToString(sum[:])[:intent.DigestLength]
}

// DigestOfHead returns the digest of the plan that needs no new revision: the one that made the head, if that is known.
func (o *Observation) DigestOfHead() string {
	return cmp.Or(o.History.Head().Remains().Origin.Plan, o.PlanDigest())
}

// keepToTheNamedPlan stops a command that would carry the head on, if that is another plan than it was given.
func keepToTheNamedPlan(o *Observation) *Decision {
	only := o.Desired.Gate.Only
	if only == "" || o.NeedsNewRevision() || o.OwnsOperation(o.History.Head()) || only == o.DigestOfHead() || only == o.PlanDigest() {
		return nil
	}
	return rest(planChanged(only, o.DigestOfHead()).Verdict())
}
