package ownkind

import (
	"context"
	"time"

	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/bound"
	"github.com/windvane-dev/windvane/internal/controller"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/engine/rules"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
	"github.com/windvane-dev/windvane/internal/redact"
)

const (
	// ReasonCallbackFailed says that an author's callback returned an error.
	ReasonCallbackFailed = "CallbackFailed"

	// shortestPause keeps a callback that writes to the status from waking itself without end.
	shortestPause = time.Second
	longestPause  = 5 * time.Minute
)

// Callbacks are an author's code around operations. Each may be nil.
type Callbacks struct {
	Before, After, BeforeUninstall, AfterUninstall Callback
}

// Callback returns its change to the object's status, which counts even with an error.
type Callback func(ctx context.Context, call Call) (StatusChange, error)

// Call is what a callback is told.
type Call struct {
	// Object and Values are shared, and must not be changed.
	Object  *unstructured.Unstructured
	Values  map[string]any
	Inputs  *Inputs
	Action  record.Action
	Release kube.Release
	// Record is the deployed revision, for After.
	Record *helmrelease.Release
}

type callbackMemory struct {
	// completed is the record that After has succeeded for.
	completed types.UID
	// uninstalled is the engine's last word, kept while AfterUninstall has yet to succeed.
	uninstalled *intent.Outcome
	failure     callbackFailure
}

// callbackFailure is the latest call, if that did not succeed.
type callbackFailure struct {
	of      attempt
	verdict intent.Verdict
	count   int
	// notBefore holds against wake-ups, and due is when to call again without one.
	notBefore, due time.Time
}

// attempt holds all that, when changed, is worth calling again for at once.
type attempt struct {
	callback   string
	generation int64
	retry      string
}

// Step implements controller.Interceptor.
func (f *frontEnd) Step(ctx context.Context, pass *controller.Pass, step func() intent.Outcome) intent.Outcome {
	if verdict := controller.Remember[memory](pass).untranslated; verdict != nil {
		return intent.Outcome{Verdict: *verdict, Memo: savedIn(statusOf(asUnstructured(pass.Object))).memo()}
	}
	pass.Desired.Admit = func(ctx context.Context, action record.Action) *intent.Obstacle {
		name, callback := "Before", f.config.Callbacks.Before
		if action == record.Uninstall {
			name, callback = "BeforeUninstall", f.config.Callbacks.BeforeUninstall
		}
		if verdict := f.call(ctx, pass, name, callback, action, nil); verdict != nil {
			return obstacleOf(*verdict)
		}
		return nil
	}
	if pass.Desired.Deletion != nil {
		return f.stepDeletion(ctx, pass, step)
	}
	outcome := step()
	for _, event := range outcome.Events {
		if event.Reason == intent.ReasonInstalled || event.Reason == intent.ReasonUpgraded {
			outcome.Events = append(outcome.Events, f.config.OverrideEvents...)
		}
	}
	if outcome.Current && !pass.Desired.Suspend && f.config.Callbacks.After != nil {
		f.complete(ctx, pass, &outcome)
	}
	return outcome
}

// complete withholds Ready until After has succeeded for the deployed revision.
func (f *frontEnd) complete(ctx context.Context, pass *controller.Pass, outcome *intent.Outcome) {
	remembered, head := &controller.Remember[memory](pass).callbacks, outcome.History.Head()
	if remembered.completed == head.Live.UID || savedIn(statusOf(asUnstructured(pass.Object))).Completed == head.Live.UID {
		return
	}
	if verdict := f.call(ctx, pass, "After", f.config.Callbacks.After, head.Journal.Action, head); verdict != nil {
		pass.After(outcome.Next)
		outcome.Verdict = *verdict
	} else {
		remembered.completed = head.Live.UID
	}
}

// stepDeletion holds the finalizer until AfterUninstall has succeeded.
func (f *frontEnd) stepDeletion(ctx context.Context, pass *controller.Pass, step func() intent.Outcome) intent.Outcome {
	remembered := &controller.Remember[memory](pass).callbacks
	var outcome intent.Outcome
	if remembered.uninstalled != nil {
		outcome = *remembered.uninstalled
	} else {
		outcome = step()
	}
	if outcome.Condition != intent.Gone || outcome.Reason != intent.ReasonUninstalled || pass.Desired.Deletion.Orphan {
		return outcome
	}
	remembered.uninstalled = &intent.Outcome{Verdict: outcome.Verdict, Observed: true}
	if verdict := f.call(ctx, pass, "AfterUninstall", f.config.Callbacks.AfterUninstall, record.Uninstall, nil); verdict != nil {
		return intent.Outcome{Verdict: *verdict, Observed: true, Events: outcome.Events}
	}
	return outcome
}

// call returns nil if the operation may go on.
func (f *frontEnd) call(ctx context.Context, pass *controller.Pass, name string, callback Callback, action record.Action, deployed *record.Revision) *intent.Verdict {
	if callback == nil {
		return nil
	}
	remembered := controller.Remember[memory](pass)
	last := &remembered.callbacks.failure
	if this := (attempt{name, pass.Object.GetGeneration(), pass.Desired.Retry}); last.of != this {
		*last = callbackFailure{of: this}
	}
	if time.Now().After(last.notBefore) {
		err := f.invoke(ctx, pass, callback, action, deployed)
		if err == nil {
			*last = callbackFailure{}
			return nil
		}
		last.note(remembered.inputs.verdict(ReasonCallbackFailed, "The operator's "+name+" callback", err, bound.Doubling(shortestPause, longestPause, last.count+1)))
	} else {
		last.due = last.notBefore // the wake-up may have brought what it waits for
	}
	verdict := last.verdict
	verdict.Next = max(time.Until(last.due), time.Millisecond)
	if pass.Desired.Deletion != nil {
		return endDeletion(pass, verdict, last.count)
	}
	return &verdict
}

func (s *callbackFailure) note(verdict intent.Verdict) {
	s.verdict, s.count, s.due = verdict, s.count+1, time.Now().Add(verdict.Next)
	s.notBefore = s.due
	if verdict.Condition == intent.Working {
		s.notBefore = time.Now().Add(shortestPause)
	}
}

// endDeletion lets the choices that end a blocked uninstall pass over a callback too.
func endDeletion(pass *controller.Pass, verdict intent.Verdict, failures int) *intent.Verdict {
	deletion := pass.Desired.Deletion
	left, limited := rules.UntilGivingUp(deletion, rules.StuckDeletion{Since: deletion.Since, Failures: failures}, time.Now())
	if limited && left <= 0 {
		pass.Notice(intent.ReasonGaveUp, "Going on without the operator's callback. "+verdict.Message)
		return nil
	}
	pass.After(left)
	verdict.Message += "\n  to go on without it: " + pass.Desired.Remedies.GiveUp
	return &verdict
}

func (f *frontEnd) invoke(ctx context.Context, pass *controller.Pass, callback Callback, action record.Action, deployed *record.Revision) (err error) {
	call := Call{
		Object: asUnstructured(pass.Object), Values: pass.Desired.Values, Inputs: controller.Remember[memory](pass).inputs,
		Action: action, Release: pass.Desired.Release,
	}
	if deployed != nil {
		if call.Record, err = pass.Record(ctx, deployed); err != nil {
			return err
		}
		objects, err := apply.Parse(call.Record.Manifest)
		if err != nil {
			return err
		}
		for _, object := range objects {
			if object.Ref.Is(kube.Secret) {
				call.Inputs.Hide(redact.SecretData(object.Body)...)
			}
		}
	}
	change, err := callback(ctx, call)
	if unsaved := change.save(ctx, f.own, call.Object); unsaved != nil {
		return unsaved
	}
	return err
}
