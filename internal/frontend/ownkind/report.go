package ownkind

import (
	"cmp"
	"context"
	"slices"

	"helm.sh/helm/v4/pkg/chart/common"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/windvane-dev/windvane/internal/controller"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/record"
)

// The status as the originals write it.
const (
	conditionInitialized    = "Initialized"
	conditionDeployed       = "Deployed"
	conditionReleaseFailed  = "ReleaseFailed"
	conditionIrreconcilable = "Irreconcilable"
	conditionPaused         = "Paused"

	deployedReleaseField = "deployedRelease"
)

// notes are a record's NOTES.txt, masked.
type notes struct {
	of   types.UID
	text string
}

// report is a status that is being brought up to date.
type report struct {
	*frontEnd
	pass       *controller.Pass
	outcome    *intent.Outcome
	status     map[string]any
	conditions conditions
	saved      *saved
}

// Report implements controller.FrontEnd. It leaves the author's fields and conditions as they are.
func (f *frontEnd) Report(ctx context.Context, pass *controller.Pass, outcome *intent.Outcome, updated client.Object) error {
	object := asUnstructured(updated)
	if resource, err := f.own.Resource(ctx, f.config.Kind); err != nil || !f.own.HasStatus(resource) {
		return err
	}
	if statusOf(object) == nil {
		object.Object["status"] = map[string]any{}
	}
	status := statusOf(object)
	r := &report{frontEnd: f, pass: pass, outcome: outcome, status: status, conditions: conditionsIn(status), saved: savedIn(status)}
	r.conditions.set(metav1.Condition{Type: conditionInitialized, Status: metav1.ConditionTrue, Reason: conditionInitialized})
	if err := r.setDeployed(ctx); err != nil {
		return err
	}
	r.setFailure()
	r.conditions.raise(conditionPaused, pass.Desired.Suspend, "PauseReconcileAnnotationTrue", "")
	var kstatus []metav1.Condition
	controller.SetConditions(&kstatus, outcome.Verdict, object.GetGeneration())
	for _, condition := range kstatus {
		r.conditions.set(condition)
	}
	r.conditions.sort(conditionInitialized, conditionDeployed, conditionReleaseFailed, conditionIrreconcilable, conditionPaused,
		controller.ConditionReady, controller.ConditionReconciling, controller.ConditionStalled)
	r.saved.setMemo(&pass.Desired, outcome.Memo)
	if outcome.Observed {
		r.saved.HandedOver, r.saved.KeptReasons = outcome.HandedOver, outcome.Kept
		r.saved.DeployedVersion = outcome.DeployedVersion()
	}
	if r.saved.Plan = nil; outcome.Plan != nil {
		r.saved.Plan = &outcome.Plan.PlanSummary
	}
	r.saved.Completed = cmp.Or(controller.Remember[memory](pass).callbacks.completed, r.saved.Completed)
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(r.saved)
	r.status[savedField], r.status[conditionsField], r.status["observedGeneration"] = fields, []any(r.conditions), object.GetGeneration()
	return err
}

func (r *report) setDeployed(ctx context.Context) error {
	// What an original has left shows Secrets, in the manifest and perhaps in the notes.
	if left, _ := r.status[deployedReleaseField].(map[string]any); left["manifest"] != nil {
		r.saved.Inherited, _ = left["name"].(string) // the manifest was the only sign of that
		delete(left, "manifest")
		if condition := r.conditions.find(conditionDeployed); condition != nil {
			condition["message"], r.saved.Noted = "", ""
		}
	}
	deployed := r.outcome.History.LastDeployed()
	switch {
	case r.pass.Desired.Deletion != nil && deployed == nil && r.outcome.Observed && r.outcome.Condition == intent.Working:
		r.conditions.set(metav1.Condition{Type: conditionDeployed, Status: metav1.ConditionFalse, Reason: "UninstallSuccessful", Message: "Waiting until all resources are deleted."})
	case r.outcome.Current:
		message, err := r.notesOf(ctx, deployed)
		if err != nil {
			return err
		}
		reason := "UpgradeSuccessful"
		if deployed.Journal.Action == record.Install {
			reason = "InstallSuccessful"
		}
		r.conditions.set(metav1.Condition{Type: conditionDeployed, Status: metav1.ConditionTrue, Reason: reason, Message: message})
		r.saved.Inherited = "" // it is claimed now
		r.status[deployedReleaseField] = map[string]any{"name": r.pass.Desired.Release.Name}
	}
	return nil
}

// notesOf reads each record at most once.
func (r *report) notesOf(ctx context.Context, deployed *record.Revision) (string, error) {
	if !slices.ContainsFunc(r.config.Chart.Helm.Templates, func(file *common.File) bool { return file.Name == "templates/NOTES.txt" }) {
		return "", nil
	}
	known, uid := &controller.Remember[memory](r.pass).notes, deployed.Live.UID
	if shown, ok := r.conditions.find(conditionDeployed)["message"].(string); ok && r.saved.Noted == uid {
		return shown, nil
	}
	if known.of != uid {
		text, err := r.pass.Notes(ctx, r.outcome)
		if err != nil {
			return "", err
		}
		*known = notes{uid, text}
	}
	r.saved.Noted = uid
	return known.text, nil
}

// setFailure tells, as the originals do, a failed operation from any other cause of a stall.
func (r *report) setFailure() {
	outcome := r.outcome
	stalled := outcome.Condition == intent.Stalled && outcome.Reason != intent.ReasonUnhealthy
	failed := stalled && !outcome.Current && !slices.Contains([]string{
		intent.ReasonClaimed, intent.ReasonReleaseExists, intent.ReasonNewerFormat, intent.ReasonValuesUnavailable,
		intent.ReasonClusterUnavailable, intent.ReasonInvalidSpec,
	}, outcome.Reason)
	reason := "InstallError"
	if r.pass.Desired.Deletion != nil {
		reason = "UninstallError"
	} else if outcome.History.EverDeployed() {
		reason = "UpgradeError"
	}
	r.conditions.raise(conditionReleaseFailed, failed, reason, outcome.Message)
	r.conditions.raise(conditionIrreconcilable, stalled && !failed, "ReconcileError", outcome.Message)
}
