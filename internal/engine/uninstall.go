package engine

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
	"github.com/windvane-dev/windvane/internal/hook"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
	"github.com/windvane-dev/windvane/internal/render"
)

// beginUninstall puts an uninstall's journal on the head. If the records have
// gone with their namespace, it goes on from the inventory in the owner's status.
func (s *step) beginUninstall(ctx context.Context) error {
	history := s.seen.history
	journal := &record.Journal{
		Action: record.Uninstall, Holder: s.holder(), Phase: record.PreHooks, Begun: time.Now().UTC(),
		Retry: s.desired.Retry, WasDeployed: history.EverDeployed(),
	}
	s.head.beginAttempt()
	head := history.Head()
	if head == nil {
		memo := s.desired.Memo
		journal.NoHooks, journal.Attempts, journal.Inventory, journal.Kept = true, memo.Attempts, newInventory(memo.Inventory), memo.Kept
		s.working = &record.Revision{Status: common.StatusUninstalling, Journal: journal}
		return nil
	}
	if s.desired.Deletion.Hold = s.desired.admit(ctx, record.Uninstall); s.desired.Deletion.Hold != nil {
		return nil
	}
	all, err := s.takeStock(ctx, history)
	if err != nil {
		return err
	}
	journal.Inventory, journal.Kept = newInventory(all.refs), all.kept
	journal.NoHooks = history.Installed().Last(mayHaveApplied) == nil
	if before := head.Journal; before != nil {
		journal.Seal, journal.Chart, journal.Sensitive, journal.Inputs.Config = before.Seal, before.Chart, before.Sensitive, before.Inputs.Config
		journal.SecretsRead, journal.WhyKept = before.SecretsRead, before.WhyKept
	}
	head.Journal, head.Owner = journal, s.claim()
	return s.setStatus(ctx, head, common.StatusUninstalling, underWay(record.Uninstall))
}

// mayHaveApplied is false only of an install that is known to have stopped in its pre-hooks.
func mayHaveApplied(revision *record.Revision) bool {
	return revision.Journal == nil || revision.Journal.Action != record.Install || hasBegunApplying(revision)
}

// uninstall takes an uninstall through its present phase.
func (s *step) uninstall(ctx context.Context, revision *record.Revision) (*Verdict, error) {
	s.announceResumption(revision)
	if err := s.restock(ctx, revision); err != nil {
		return nil, err
	}
	var verdict *Verdict
	var err error
	switch pre, post := hook.Events(record.Uninstall); revision.Journal.Phase {
	case record.PreHooks:
		err = s.runDeleteHooks(ctx, revision, pre)
	case record.Delete:
		verdict, err = s.deleteObjects(ctx, revision)
	case record.PostHooks:
		err = s.runDeleteHooks(ctx, revision, post)
	default:
		return s.finishUninstall(ctx, revision)
	}
	return s.conclude(ctx, revision, verdict, err)
}

func (s *step) runDeleteHooks(ctx context.Context, revision *record.Revision, event helmrelease.HookEvent) error {
	hooks, err := s.deleteHooks(ctx, revision)
	if err == nil {
		err = s.runHooks(ctx, revision, hooks, event)
	}
	if refusal, ok := errors.AsType[*apply.RefusedError](err); ok && (kube.IsNamespaceTerminating(err) || apierrors.IsNotFound(err)) {
		s.warn(ReasonHooksSkipped, fmt.Sprintf("The %s hooks were skipped, since the namespace of %s is going or gone.", event, refusal.Ref))
		s.nextPhase(revision)
		return nil
	}
	return err
}

// deleteHooks returns the hooks of the last revision that worked, or else of the latest.
func (s *step) deleteHooks(ctx context.Context, revision *record.Revision) ([]*helmrelease.Hook, error) {
	if revision.Journal.NoHooks || s.desired.OperationFor(record.Uninstall).SkipHooks {
		return nil, nil
	}
	from := cmp.Or(s.seen.history.LastDeployed(), revision)
	content, err := s.trustedContent(ctx, from)
	if !isUnusable(err) {
		if err != nil {
			return nil, err
		}
		return content.Hooks, nil
	}
	if s.desired.Chart != nil && s.desired.Values != nil {
		result, err := s.render(ctx, from.Number, from.Number > 1)
		if err == nil {
			return result.Hooks, nil
		} else if _, bad := errors.AsType[*render.Error](err); !bad {
			return nil, err
		}
	}
	revision.Journal.NoHooks = true
	s.warn(ReasonHooksSkipped, fmt.Sprintf("The delete hooks were skipped: %v.", err))
	return nil, nil
}

func (s *step) newRemoval(revision *record.Revision) *apply.Removal {
	if s.head.gone == nil {
		s.head.gone = map[kube.ID]bool{}
	}
	spare := func(ref kube.Ref) string {
		if s.desired.KeepData && apply.MayHoldData(ref) {
			return apply.WhyHoldsData
		}
		return ""
	}
	return &apply.Removal{Spare: spare, Staying: revision.Journal.Kept, Gone: s.head.gone, Dependents: s.desired.Deletion.Dependents}
}

// deleteObjects deletes custom resources, while their controller still runs, and then the rest.
func (s *step) deleteObjects(ctx context.Context, revision *record.Revision) (*Verdict, error) {
	journal := revision.Journal
	last, err := s.lastToGo(ctx, revision)
	if err != nil {
		return nil, err
	}
	refs := without(record.Refs(journal.Inventory), slices.Concat(last, journal.Kept))
	custom := slices.DeleteFunc(slices.Clone(refs), func(ref kube.Ref) bool { return !ref.IsCustom() })
	for _, group := range [][]kube.Ref{custom, without(refs, custom)} {
		removal := s.newRemoval(revision)
		s.target.Remove(ctx, group, removal)
		removal.NoteKept(journal)
		if verdict, err := s.answerBlockers(ctx, revision, removal.Blocked); verdict != nil || err != nil || journal.Failure != nil {
			return verdict, err
		}
	}
	s.nextPhase(revision)
	return nil, nil
}

// answerBlockers records a failure if a deletion was refused, and otherwise names what is waited for.
func (s *step) answerBlockers(ctx context.Context, revision *record.Revision, blockers []apply.Blocker) (*Verdict, error) {
	journal, operation := revision.Journal, s.desired.OperationFor(record.Uninstall)
	if !operation.Wait {
		blockers = slices.DeleteFunc(blockers, func(b apply.Blocker) bool { return b.Err == nil })
	}
	if len(blockers) == 0 {
		return nil, nil
	}
	causes := list(blockers) + "."
	for _, blocker := range blockers {
		switch {
		case blocker.Err == nil:
		case apierrors.IsForbidden(blocker.Err) && s.isStranded(ctx):
			return s.giveUp(ctx)
		case kube.IsRefusal(blocker.Err) || apierrors.IsInternalError(blocker.Err):
			return nil, s.fail(ctx, revision, record.Failure{Reason: ReasonDeletionBlocked, Message: causes})
		default:
			return nil, blocker.Err
		}
	}
	if journal.Rollout.Since.IsZero() {
		journal.Rollout.Since = time.Now().UTC()
	}
	left := time.Until(journal.Rollout.Since.Add(operation.Timeout))
	if left <= 0 && s.desired.Deletion.Retries != nil {
		// Each timeout that an object outlasts counts as a try.
		journal.Attempts, journal.Rollout.Since = journal.Attempts+1, time.Now().UTC()
		return working(ReasonProgressing, "Uninstalling: "+causes).sooner(0), s.save(ctx, revision)
	}
	verdict := working(ReasonProgressing, "Uninstalling: "+causes)
	if left <= 0 || journal.Attempts > 0 {
		verdict = s.desired.withWaysOut(stalled(ReasonDeletionBlocked, causes), false)
	}
	if left > 0 {
		verdict.sooner(left)
	}
	return verdict, nil
}

// retire deletes a record of an uninstalled release or, if its history is to be kept, closes it.
func (s *step) retire(ctx context.Context, revision *record.Revision) error {
	switch {
	case !s.desired.Deletion.KeepHistory:
		return s.store.Delete(ctx, revision)
	case revision == s.seen.history.Head():
		return s.setStatus(ctx, revision, common.StatusUninstalled, "Uninstallation complete")
	case revision.Deployed():
		return s.supersede(ctx, revision)
	}
	return nil
}

// finishUninstall deletes the records, the one with the journal last, and then what they and the account needed.
func (s *step) finishUninstall(ctx context.Context, revision *record.Revision) (*Verdict, error) {
	last, err := s.lastToGo(ctx, revision)
	if err != nil {
		return nil, err
	}
	if len(s.seen.history) > 1 && !s.head.unsavedSince.IsZero() {
		// The hooks may be read from a record that is about to go.
		if err := s.save(ctx, revision); err != nil {
			return nil, err
		}
	}
	for _, old := range s.seen.history {
		if err := s.retire(ctx, old); err != nil {
			return nil, err
		}
	}
	left, err := s.removeLast(ctx, revision, last)
	if err != nil {
		return nil, err
	}
	message := fmt.Sprintf("Uninstalled Helm release %s.", s.desired.Release)
	if kept := revision.Journal.DescribeKept(); len(kept) > 0 {
		message += " Kept: " + strings.Join(kept, ", ") + "."
	}
	s.tell(ReasonUninstalled, message)
	if len(left) > 0 {
		s.warn(ReasonGaveUp, "Left, since the release's account can no longer delete them: "+list(left)+".")
	}
	return &Verdict{State: Gone, Reason: ReasonUninstalled, Message: message}, nil
}
