package execute

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"helm.sh/helm/v4/pkg/release/common"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/engine/ledger"
	"github.com/windvane-dev/windvane/internal/engine/rules"
	"github.com/windvane-dev/windvane/internal/hook"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
	"github.com/windvane-dev/windvane/internal/render"
)

// beginUninstall puts an uninstall's journal on the head. If the records have
// gone with their namespace, it goes on from the inventory in the owner's status.
func (e *Executor) beginUninstall(ctx context.Context) error {
	history := e.Seen.History
	journal := &record.Journal{
		Action: record.Uninstall, Holder: e.Holder(), Phase: record.PreHooks, Begun: time.Now().UTC(),
		Retry: e.Desired.Retry, WasDeployed: history.EverDeployed(),
	}
	e.head().beginAttempt()
	head := history.Head()
	if head == nil {
		memo := e.Desired.Memo
		journal.NoHooks, journal.Attempts, journal.Inventory, journal.Kept = true, memo.Attempts, ledger.NewInventory(memo.Inventory), memo.Kept
		e.Ledger.Working = &record.Revision{Status: common.StatusUninstalling, Journal: journal}
		return nil
	}
	e.Desired.Deletion.Hold = e.Desired.Admission(ctx, record.Uninstall)
	if e.Desired.Deletion.Hold != nil {
		return nil
	}
	all, err := e.Ledger.CollectInventory(ctx, history)
	if err != nil {
		return err
	}
	journal.Inventory, journal.Kept = ledger.NewInventory(all.Refs), all.Kept
	journal.NoHooks = history.Installed().Last(mayHaveApplied) == nil
	if before := head.Journal; before != nil {
		journal.Seal, journal.Chart, journal.Sensitive, journal.Inputs.Config = before.Seal, before.Chart, before.Sensitive, before.Inputs.Config
		journal.SecretsRead, journal.WhyKept = before.SecretsRead, before.WhyKept
	}
	head.Journal, head.Owner = journal, e.Ledger.Owner()
	return e.Ledger.SetStatus(ctx, head, common.StatusUninstalling, ledger.UnderWay(record.Uninstall))
}

// mayHaveApplied is false only of an install that is known to have stopped in its pre-hooks.
func mayHaveApplied(revision *record.Revision) bool {
	return revision.Journal == nil || revision.Journal.Action != record.Install || rules.HasBegunApplying(revision)
}

// uninstall takes an uninstall through its present phase.
func (e *Executor) uninstall(ctx context.Context, revision *record.Revision) (*intent.Verdict, error) {
	e.announceResumption(revision)
	if err := e.Ledger.RebuildInventory(ctx, revision); err != nil {
		return nil, err
	}
	var verdict *intent.Verdict
	var err error
	pre, post := hook.Events(record.Uninstall)
	switch revision.Journal.Phase {
	case record.PreHooks:
		err = e.runDeleteHooks(ctx, revision, pre)
	case record.Delete:
		verdict, err = e.deleteObjects(ctx, revision)
	case record.PostHooks:
		err = e.runDeleteHooks(ctx, revision, post)
	default:
		return e.finishUninstall(ctx, revision)
	}
	return e.handlePhaseResult(ctx, revision, verdict, err)
}

func (e *Executor) runDeleteHooks(ctx context.Context, revision *record.Revision, event helmrelease.HookEvent) error {
	hooks, err := e.deleteHooks(ctx, revision)
	if err == nil {
		err = e.runHooks(ctx, revision, hooks, event)
	}
	if refusal, ok := errors.AsType[*apply.RefusedError](err); ok && (kube.IsNamespaceTerminating(err) || apierrors.IsNotFound(err)) {
		e.Warn(intent.ReasonHooksSkipped, fmt.Sprintf("The %s hooks were skipped, since the namespace of %s is going or gone.", event, refusal.Ref))
		e.nextPhase(revision)
		return nil
	}
	return err
}

// deleteHooks returns the hooks of the last revision that worked, or else of the latest.
func (e *Executor) deleteHooks(ctx context.Context, revision *record.Revision) ([]*helmrelease.Hook, error) {
	if revision.Journal.NoHooks || e.Desired.OperationFor(record.Uninstall).SkipHooks {
		return nil, nil
	}
	from := cmp.Or(e.Seen.History.LastDeployed(), revision)
	content, err := e.Planner.TrustedContent(ctx, from)
	if !ledger.IsUnusable(err) {
		if err != nil {
			return nil, err
		}
		return content.Hooks, nil
	}
	if e.Desired.Chart != nil && e.Desired.Values != nil {
		hooks, err := e.Planner.Hooks(ctx, from.Number)
		if err == nil {
			return hooks, nil
		} else if _, bad := errors.AsType[*render.Error](err); !bad {
			return nil, err
		}
	}
	revision.Journal.NoHooks = true
	e.Warn(intent.ReasonHooksSkipped, fmt.Sprintf("The delete hooks were skipped: %v.", err))
	return nil, nil
}

func (e *Executor) newRemoval(revision *record.Revision) *apply.Removal {
	if e.head().gone == nil {
		e.head().gone = map[kube.ID]bool{}
	}
	return &apply.Removal{Spare: e.SparedByUninstall, Staying: revision.Journal.Kept, Gone: e.head().gone, Dependents: e.Desired.Deletion.Dependents}
}

// SparedByUninstall says why an uninstall leaves an object, whatever its resource policy; "" lets it go.
func (e *Executor) SparedByUninstall(ref kube.Ref) string {
	if e.Desired.KeepData && apply.MayHoldData(ref) {
		return apply.WhyHoldsData
	}
	return ""
}

// deleteObjects deletes custom resources, while their controller still runs, and then the rest.
func (e *Executor) deleteObjects(ctx context.Context, revision *record.Revision) (*intent.Verdict, error) {
	journal := revision.Journal
	last, err := e.lastToGo(ctx, revision)
	if err != nil {
		return nil, err
	}
	refs := ledger.Without(record.Refs(journal.Inventory), slices.Concat(last, journal.Kept))
	custom := slices.DeleteFunc(slices.Clone(refs), func(ref kube.Ref) bool { return !ref.IsCustom() })
	for _, group := range [][]kube.Ref{custom, ledger.Without(refs, custom)} {
		removal := e.newRemoval(revision)
		e.Target.Remove(ctx, group, removal)
		removal.NoteKept(journal)
		if verdict, err := e.answerBlockers(ctx, revision, removal.Blocked); verdict != nil || err != nil || journal.Failure != nil {
			return verdict, err
		}
	}
	e.nextPhase(revision)
	return nil, nil
}

// answerBlockers records a failure if a deletion was refused, and otherwise names what is waited for.
func (e *Executor) answerBlockers(ctx context.Context, revision *record.Revision, blockers []apply.Blocker) (*intent.Verdict, error) {
	journal, operation := revision.Journal, e.Desired.OperationFor(record.Uninstall)
	if !operation.Wait {
		blockers = slices.DeleteFunc(blockers, func(b apply.Blocker) bool { return b.Err == nil })
	}
	if len(blockers) == 0 {
		return nil, nil
	}
	causes := intent.JoinNames(blockers) + "."
	for _, blocker := range blockers {
		switch {
		case blocker.Err == nil:
		case apierrors.IsForbidden(blocker.Err) && e.IsStranded(ctx):
			return nil, blocker.Err // no failure can be recorded either, and the rules give up
		case kube.IsRefusal(blocker.Err) || apierrors.IsInternalError(blocker.Err):
			return nil, e.fail(ctx, revision, record.Failure{Reason: intent.ReasonDeletionBlocked, Message: causes})
		default:
			return nil, blocker.Err
		}
	}
	if journal.Rollout.Since.IsZero() {
		journal.Rollout.Since = time.Now().UTC()
	}
	left := time.Until(journal.Rollout.Since.Add(operation.Timeout))
	if left <= 0 && e.Desired.Deletion.Retries != nil {
		// Each timeout that an object outlasts counts as a try.
		journal.Attempts, journal.Rollout.Since = journal.Attempts+1, time.Now().UTC()
		return intent.NewWorking(intent.ReasonProgressing, "Uninstalling: "+causes).Sooner(0), e.Ledger.Save(ctx, revision)
	}
	verdict := intent.NewWorking(intent.ReasonProgressing, "Uninstalling: "+causes)
	if left <= 0 || journal.Attempts > 0 {
		verdict = e.Desired.SuggestWaysOut(intent.NewStalled(intent.ReasonDeletionBlocked, causes), false)
	}
	if left > 0 {
		verdict.Sooner(left)
	}
	return verdict, nil
}

// retire deletes a record of an uninstalled release or, if its history is to be kept, closes it.
func (e *Executor) retire(ctx context.Context, revision *record.Revision) error {
	switch {
	case !e.Desired.Deletion.KeepHistory:
		return e.Store.Delete(ctx, revision)
	case revision == e.Seen.History.Head():
		return e.Ledger.SetStatus(ctx, revision, common.StatusUninstalled, cmp.Or(e.Desired.OperationFor(record.Uninstall).Description, "Uninstallation complete"))
	case revision.Deployed():
		return e.Ledger.Supersede(ctx, revision)
	}
	return nil
}

// finishUninstall deletes the records, the one with the journal last, and then what they and the account needed.
func (e *Executor) finishUninstall(ctx context.Context, revision *record.Revision) (*intent.Verdict, error) {
	last, err := e.lastToGo(ctx, revision)
	if err != nil {
		return nil, err
	}
	if e.Seen.History.LastDeployed() != nil && !e.Ledger.Head.UnsavedSince.IsZero() {
		// The hooks are read from that record, which is about to go.
		if err := e.Ledger.Save(ctx, revision); err != nil {
			return nil, err
		}
	}
	for _, old := range e.Seen.History {
		if err := e.retire(ctx, old); err != nil {
			return nil, err
		}
	}
	left, err := e.removeLast(ctx, revision, last)
	if err != nil {
		return nil, err
	}
	message := fmt.Sprintf("Uninstalled Helm release %s.", e.Desired.Release)
	if kept := revision.Journal.DescribeKept(); len(kept) > 0 {
		message += " Kept: " + strings.Join(kept, ", ") + "."
	}
	e.Tell(intent.ReasonUninstalled, message)
	if len(left) > 0 {
		e.Warn(intent.ReasonGaveUp, "Left, since the release's account can no longer delete them: "+intent.JoinNames(left)+".")
	}
	return &intent.Verdict{Condition: intent.Gone, Reason: intent.ReasonUninstalled, Message: message}, nil
}
