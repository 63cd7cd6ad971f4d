package execute

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/engine/plan"
	"github.com/windvane-dev/windvane/internal/engine/rules"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// planLasts is how long a plan may wait for its CRDs before the cluster is looked at anew.
const planLasts = 10 * time.Second

// start records a new revision for the desired inputs. An operation that it overtakes
// finishes its running hook first, and is abandoned only once the new plan is admitted.
func (e *Executor) start(ctx context.Context) (*intent.Verdict, error) {
	head := e.Seen.History.Head()
	overtakes := head != nil && head.Unfinished()
	if overtakes {
		if verdict, err := e.awaitRunningHook(ctx, head); verdict != nil || err != nil || head.Journal.HasHook(record.HookUnknown) {
			return verdict, err
		}
	}
	p, err := e.admit(ctx)
	if p == nil {
		return nil, e.Planner.AsRefusal(err)
	}
	if err := e.applyCRDs(ctx, p); err != nil {
		return nil, e.Planner.AsRefusal(err)
	}
	if denied := p.CRDs.Denied; len(denied) > 0 {
		e.Warn(intent.ReasonCRDNotUpgraded, "The release's account may not upgrade "+intent.JoinNames(denied)+".")
	}
	for _, warning := range p.Warnings {
		e.Warn(intent.ReasonValuesUnchecked, warning)
	}
	if overtakes {
		// New inputs ask for a Job of the manifest that has failed, even if they leave it as it is.
		if err := e.remakeFailedJobs(ctx, head.Journal); err != nil && !apierrors.IsForbidden(err) {
			return nil, err
		}
		if verdict, err := e.abandon(ctx, head); verdict != nil || err != nil {
			return verdict, err
		}
	}
	if err := e.ensureNamespace(ctx, p.Record.Objects); err != nil {
		return nil, err
	}
	if err := e.Ledger.TrustInherited(ctx); err != nil {
		return nil, err
	}
	return nil, e.record(ctx, p)
}

// admit returns the plan for the desired inputs, if it may go ahead. It writes nothing.
func (e *Executor) admit(ctx context.Context) (*plan.Plan, error) {
	waiting := e.head().admitted
	e.DropPlan()
	if waiting != nil && time.Since(waiting.Journal.Begun) < planLasts {
		return waiting, nil
	}
	var passed *plan.Plan
	if !e.Desired.Gate.IsOpen() {
		// An author's code is called only for a plan that may start. It may change what the chart looks up, so the plan is then built anew.
		var err error
		if passed, err = e.passGate(ctx); err != nil || e.Desired.Admit == nil {
			return passed, err
		}
	}
	e.Desired.Obstacle = e.Desired.Admission(ctx, rules.NextAction(e.Seen.History))
	if e.Desired.Obstacle != nil {
		return nil, nil
	}
	p, err := e.preflighted(ctx)
	if err == nil && passed != nil {
		p.Journal.Origin = passed.Journal.Origin
	}
	return p, err
}

// passGate plans for the desired inputs, and returns a *plan.WaitingError if that plan may not start now.
func (e *Executor) passGate(ctx context.Context) (*plan.Plan, error) {
	p, err := e.preflighted(ctx)
	if err != nil {
		return nil, err
	}
	summary, err := e.Planner.Summarize(ctx, p)
	if err != nil {
		return nil, err
	} else if rules.Admit(e.Desired, summary, time.Now()) != nil {
		return nil, &plan.WaitingError{Plan: summary}
	}
	origin, gate := &p.Journal.Origin, &e.Desired.Gate
	origin.Plan, origin.Emergency = summary.Digest, gate.Emergency.Digest == summary.Digest
	if origin.Emergency {
		origin.ApprovedBy = gate.Emergency.By
	} else if gate.Approved.Digest == summary.Digest {
		origin.ApprovedBy = gate.Approved.By
	}
	return p, nil
}

// preflighted plans for the desired inputs, and returns the plan only if it passes preflight.
func (e *Executor) preflighted(ctx context.Context) (*plan.Plan, error) {
	p, err := e.Planner.FromInputs(ctx)
	if err == nil {
		err = e.Planner.Preflight(ctx, p)
	}
	if err != nil {
		return nil, err
	}
	return p, nil
}

// applyCRDs is a plan's first phase. It comes before the record, as in Helm: the CRDs belong to no release.
func (e *Executor) applyCRDs(ctx context.Context, p *plan.Plan) error {
	if err := p.CRDs.CreateMissing(ctx, e.Target); err != nil {
		return err
	}
	if err := p.CRDs.UpgradeOutdated(ctx, e.Target); err != nil {
		return err
	}
	err := p.CRDs.AwaitServed(ctx, e.View.Cluster)
	if err != nil {
		e.head().admitted = p
	}
	return err
}

// record makes a plan the head, as a pending record.
func (e *Executor) record(ctx context.Context, p *plan.Plan) error {
	p.Journal.Holder = e.Holder() // preflight may have outlasted its heartbeat
	if err := e.Ledger.Create(ctx, p.Journal, p.Record, p.Model); err != nil {
		return err
	}
	if !e.Seen.IsOurs() && len(e.Seen.History.Installed()) > 0 {
		e.Tell(intent.ReasonAdopted, fmt.Sprintf("Took over Helm release %s.", e.Desired.Release))
	}
	e.Planner.NoteRecorded(p)
	e.Progressed, e.head().created = true, true
	e.head().beginAttempt()
	return nil
}

// CreateNamespace makes the release's namespace, if that is asked for.
func (e *Executor) CreateNamespace(ctx context.Context) error {
	if !e.Desired.CreateNamespace {
		return nil
	}
	ref := kube.NewRef(kube.Namespace, "", e.Desired.Release.Namespace)
	// An account may well use a namespace that it may neither read nor create.
	if live, err := e.View.Look(ctx, ref); live != nil || (err != nil && !apierrors.IsForbidden(err)) {
		return err
	}
	_, err := e.View.Write(ctx, ref, kube.Write{Body: &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: ref.Name, Labels: map[string]string{"name": ref.Name}}}})
	if err != nil && !apierrors.IsAlreadyExists(err) && !apierrors.IsForbidden(err) {
		return fmt.Errorf("creating %s: %w", ref, err)
	}
	return nil
}

// ensureNamespace makes the namespace that the first record needs, if the chart holds it or that is asked for.
func (e *Executor) ensureNamespace(ctx context.Context, objects []*apply.Object) error {
	if len(e.Seen.History) > 0 {
		return nil
	}
	id := kube.NewRef(kube.Namespace, "", e.Desired.Release.Namespace).ID()
	if i := slices.IndexFunc(objects, func(o *apply.Object) bool { return o.Ref.ID() == id }); i >= 0 {
		return e.Target.Apply(ctx, objects[i:i+1], &apply.Pass{Done: apply.Applied{}})
	}
	return e.CreateNamespace(ctx)
}
