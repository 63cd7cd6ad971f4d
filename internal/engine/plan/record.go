package plan

import (
	"context"
	"slices"
	"time"

	helmrelease "helm.sh/helm/v4/pkg/release/v1"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/engine/ledger"
	"github.com/windvane-dev/windvane/internal/engine/rules"
	"github.com/windvane-dev/windvane/internal/hook"
	"github.com/windvane-dev/windvane/internal/record"
	"github.com/windvane-dev/windvane/internal/render"
)

// pack gives a plan the payload of its record.
func (pl *Planner) pack(ctx context.Context, p *Plan, rendered *render.Result) error {
	p.Record.Content.Chart.Metadata = *rendered.Metadata
	chart := *pl.Desired.Chart.Helm
	chart.Metadata, chart.Values = rendered.Metadata, rendered.ChartValues
	head, err := pl.newHead(ctx, p.Number, p.Action, rendered.Notes)
	if err == nil {
		p.Record.Payload, err = pl.Packer.Pack(head, p.Record.Content, &chart, pl.Desired.Chart.Digest)
	}
	return err
}

func (pl *Planner) newHead(ctx context.Context, number int, action record.Action, notes string) (record.Head, error) {
	now := time.Now()
	head := record.Head{
		Name: pl.Desired.Release.Name, Namespace: pl.Desired.Release.Namespace, Version: number,
		ApplyMethod: string(helmrelease.ApplyMethodServerSideApply),
		Info:        helmrelease.Info{FirstDeployed: now, LastDeployed: now, Status: ledger.PendingStatus(action), Description: ledger.UnderWay(action), Notes: notes},
	}
	if pl.Desired.RecordClientSideApply {
		head.ApplyMethod = string(helmrelease.ApplyMethodClientSideApply)
	}
	// The last deployed record has to be read anyway, to be superseded.
	if last := pl.Seen.History.LastDeployed(); last != nil {
		earlier, err := pl.Ledger.Read(ctx, last)
		if err != nil && !ledger.IsUnusable(err) {
			return head, err
		} else if err == nil && !earlier.Payload.Info.FirstDeployed.IsZero() {
			head.Info.FirstDeployed = earlier.Payload.Info.FirstDeployed
		}
	}
	return head, nil
}

// firstJournal returns the journal that a new install or upgrade begins with.
func (pl *Planner) firstJournal(ctx context.Context, p *Plan, before ledger.Inventory) (*record.Journal, error) {
	journal, err := pl.newJournal(ctx, p, before)
	if err != nil {
		return nil, err
	}
	if len(p.Pre) == 0 {
		journal.Phase = record.Apply // so that the record never says that nothing was applied, when something was
	}
	if pl.Seen.IsNextTry() {
		journal.Attempts = pl.Seen.History.Head().Journal.Answers.Attempts
	}
	if journal.Origin, err = pl.origin(); err != nil {
		return nil, err
	}
	journal.PostJobs = slices.ContainsFunc(p.Post, runsOnce)
	journal.Hooks, err = pl.inheritedHooks(ctx, p)
	return journal, err
}

func runsOnce(step hook.Step) bool { return step.Object.Ref.RunsOnce() }

// newJournal fills in what the journals of all plans have in common.
func (pl *Planner) newJournal(ctx context.Context, p *Plan, before ledger.Inventory) (_ *record.Journal, err error) {
	objects, content := p.Record.Objects, p.Record.Content
	refs := apply.Refs(objects)
	journal := &record.Journal{
		Action: p.Action, Inputs: pl.Inputs, Holder: pl.Holder(), Phase: record.PreHooks, Begun: time.Now().UTC(),
		Retry: pl.Desired.Retry, Force: pl.Desired.Force, WasDeployed: p.Action != record.Install,
		Inventory: ledger.NewInventoryOf(objects), Leftover: ledger.Without(before.Refs, refs), Kept: ledger.Without(before.Kept, refs),
		Seal: content.Seal(), Chart: content.ChartName(), APIs: p.lookups.apis,
		Sensitive: len(pl.Desired.Secrets) > 0, SecretsRead: p.lookups.secrets(),
	}
	if head := pl.Seen.History.Head(); head != nil && !head.Deployed() && head.Journal != nil {
		journal.Migrated = rules.HasMigrated(head.Journal)
	}
	journal.DataKeys, err = pl.dataKeys(ctx, p.Number, objects, before)
	return journal, err
}
