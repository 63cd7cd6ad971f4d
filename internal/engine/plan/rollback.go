package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	helmrelease "helm.sh/helm/v4/pkg/release/v1"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/engine/ledger"
	"github.com/windvane-dev/windvane/internal/engine/rules"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// AfterFailure plans a rollback to an earlier revision, after the head has failed.
func (pl *Planner) AfterFailure(ctx context.Context, target *record.Revision) (*Plan, error) {
	content, err := pl.TrustedContent(ctx, target)
	if err != nil {
		return nil, err
	}
	p, _, err := pl.fromRevision(ctx, target, content)
	if err != nil {
		return nil, err
	}
	head := pl.Seen.History.Head()
	failed := head.Journal
	p.Journal.Inputs, p.Journal.Cause, p.Journal.Sensitive = failed.Inputs, failed.Failure.Message, failed.Sensitive || p.Journal.Sensitive
	p.Journal.Answers = record.Answered{Attempts: failed.Attempts, Repeatable: pl.Seen.MayRerun(failed), Migrations: lastingMigrations(failed, content.Hooks)}
	p.Journal.Origin = record.Origin{Causes: []string{fmt.Sprintf("rollback to %d, since %d failed", target.Number, head.Number)}, Sources: failed.Origin.Sources}
	return p, nil
}

// OnRequest plans the rollback that a person has asked for, and has it pass preflight. Its warnings name the migrations that it goes back across.
func (pl *Planner) OnRequest(ctx context.Context) (*Plan, error) {
	p, err := pl.onRequest(ctx)
	if err == nil {
		err = pl.Preflight(ctx, p)
	}
	refused, ok := errors.AsType[*RefusedError](pl.AsRefusal(err))
	if !ok {
		return p, err
	}
	verdict := intent.NewStalled(intent.ReasonRollbackRefused, pl.Desired.Rollback.Refused()+" "+refused.Message).Suggest("to withdraw the request", pl.Desired.Remedies.Resume)
	return nil, &RefusedError{Reason: verdict.Reason, Message: verdict.Message, LongestPause: cmp.Or(refused.LongestPause, replanChart)}
}

func refusef(format string, args ...any) error {
	return &RefusedError{Message: fmt.Sprintf(format, args...)}
}

func (pl *Planner) onRequest(ctx context.Context) (*Plan, error) {
	request, history := pl.Desired.Rollback, pl.Seen.History
	target := history.Numbered(request.To)
	if target == nil {
		return nil, refusef("The history, which begins at revision %d, has no revision %d.", history[0].Number, request.To)
	}
	content, err := pl.Ledger.Content(ctx, target)
	switch {
	case ledger.IsUnusable(err):
		return nil, refusef("Revision %d cannot be read: %v.", target.Number, err)
	case err != nil:
		return nil, err
	case !pl.Ledger.Trusts(content):
		return nil, refusef("The controller cannot tell that nobody has changed the record of revision %d. To roll back with your own rights, suspend the release first.", target.Number)
	}
	crossed, err := pl.migrationsSince(ctx, target)
	if err != nil {
		return nil, err
	} else if len(crossed) > 0 && !request.AcrossMigrations {
		return nil, refusef("It would not undo what has run since: %s.\n  if revision %d can work with the data as it is now: add --across-migrations", strings.Join(crossed, ", "), target.Number)
	}
	p, unserved, err := pl.fromRevision(ctx, target, content)
	if err == nil {
		err = pl.checkObjects(ctx, p, unserved)
	}
	if err != nil {
		return nil, err
	}
	if len(crossed) > 0 {
		p.Warnings = []string{"The rollback does not undo what has run since: " + strings.Join(crossed, ", ") + "."}
	}
	by := cmp.Or(request.By, pl.Desired.Holder.Name)
	p.Journal.Cause = rules.AskedForBy(by)
	p.Journal.Origin = record.Origin{Causes: []string{fmt.Sprint("rollback to ", target.Number)}, By: by, Restores: target.Number}
	// The release stays there for as long as the inputs are the same. Those that cannot be had now are taken to be the head's.
	if head := history.Head(); head.Journal != nil && !pl.Desired.IsCommand() {
		p.Journal.Origin.Sources = head.Journal.Origin.Sources
		if pl.Inputs.Chart == "" || pl.Inputs.Config == "" {
			p.Journal.Inputs = head.Journal.Inputs
		}
	}
	return p, nil
}

// fromRevision plans a new revision with an earlier one's content. It also returns the objects whose kind is not served.
func (pl *Planner) fromRevision(ctx context.Context, target *record.Revision, content *record.Content) (_ *Plan, unserved []*apply.Object, err error) {
	p := &Plan{Action: record.Rollback, Number: pl.nextNumber(), Model: target, CRDs: &apply.Survey{}, Record: &ledger.Stored{Content: content}}
	if unserved, err = pl.unpack(ctx, p); err != nil {
		return nil, nil, err
	}
	before, err := pl.Ledger.CollectInventory(ctx, pl.Seen.History)
	if err != nil {
		return nil, nil, err
	}
	payload := pl.Ledger.Cached(target).Payload
	head, err := pl.newHead(ctx, p.Number, record.Rollback, payload.Info.Notes)
	if err != nil {
		return nil, nil, err
	}
	head.Info.RollbackRevision = target.Number
	p.Record.Payload = payload.WithHead(head)
	if p.Journal, err = pl.newJournal(ctx, p, before); err != nil {
		return nil, nil, err
	}
	remains := target.Remains()
	p.Journal.Sensitive, p.Journal.SecretsRead = p.Journal.Sensitive || remains.Sensitive, remains.SecretsRead
	return p, unserved, pl.Masker.LearnRecord(ctx, target)
}

// migrationsSince names the Jobs and Pods of upgrade hooks that have been started after a revision, whatever came of them.
// A revision whose record is gone or corrupt may have had one, so it is named too.
func (pl *Planner) migrationsSince(ctx context.Context, target *record.Revision) (named []string, _ error) {
	history, next := pl.Seen.History, target.Number+1
	for _, revision := range history[slices.Index(history, target)+1:] {
		if revision.Number > next {
			named = append(named, fmt.Sprintf("perhaps something in revision %d, whose record is gone", revision.Number-1))
		}
		next = revision.Number + 1
		hooks, err := pl.migrationsOf(ctx, revision)
		if ledger.IsUnusable(err) {
			named = append(named, fmt.Sprintf("perhaps something in revision %d, whose record is corrupt", revision.Number))
		} else if err != nil {
			return nil, err
		}
		for _, name := range hooks {
			named = append(named, fmt.Sprintf("%s in revision %d", name, revision.Number))
		}
	}
	return named, nil
}

func (pl *Planner) migrationsOf(ctx context.Context, revision *record.Revision) (names []string, _ error) {
	if revision.Journal != nil { // a pending record does not show its hooks yet
		for _, run := range revision.Journal.Hooks {
			if mayMigrate(run.Event) && run.Ref.RunsOnce() && !run.CarriedOver() {
				names = append(names, run.Ref.Kind+" "+run.Ref.Name)
			}
		}
	}
	content, err := pl.Ledger.Content(ctx, revision)
	if err != nil {
		return names, err
	}
	for _, h := range record.HooksRun(&pl.Ledger.Cached(revision).Payload.Head, content) {
		if isJobOrPod(h) && slices.ContainsFunc(h.Events, mayMigrate) && !slices.Contains(names, h.Kind+" "+h.Name) {
			names = append(names, h.Kind+" "+h.Name)
		}
	}
	return names, nil
}

// mayMigrate reports whether a Job or Pod at this event may change data. Most charts migrate before an upgrade, but Airflow's does so after it.
func mayMigrate(event helmrelease.HookEvent) bool {
	return event == helmrelease.HookPreUpgrade || event == helmrelease.HookPostUpgrade
}

func isJobOrPod(h *helmrelease.Hook) bool { return h.Kind == kube.Job.Kind || h.Kind == kube.Pod.Kind }
