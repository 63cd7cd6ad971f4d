package doctor

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"helm.sh/helm/v4/pkg/release/common"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/windvane-dev/windvane/internal/engine/claim"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

func (g *Diagnosis) findUnfinished(ctx context.Context) error {
	for _, revision := range g.seen.History {
		if !revision.Busy() {
			continue
		}
		activity, err := g.finder.ActivityOfHooksToo(ctx, revision)
		if err != nil {
			return err
		}
		f := Finding{Kind: FindingStalePending, Revision: revision.Number, Blocks: revision == g.seen.History.Head()}
		f.Message = fmt.Sprintf("Revision %d is %s, and stale: %s.", revision.Number, revision.Status, activity.Why)
		if revision.Status == common.StatusUninstalling {
			f.Kind = FindingStrandedDeletion
		}
		switch {
		case activity.Live:
			f.Kind, f.Advice = FindingLiveOperation, "wait for it"
			f.Message = fmt.Sprintf("Revision %d is %s, and may be live: %s.", revision.Number, revision.Status, activity.Why)
			if activity.Recheck > claim.Poll {
				f.Advice = fmt.Sprintf("wait: it counts as stale in %s. If you know that its process is dead, pass --stale-pending-after 0", activity.Recheck.Round(time.Second))
			}
		case g.facts[revision.Number].Corrupt != nil:
			continue // it is reported, and deleted, as that
		default:
			f.Fix, f.Changes = fmt.Sprintf("mark revision %d failed", revision.Number), record.History{revision}
			f.repair = func(ctx context.Context) error { return g.unlock(ctx, revision) }
		}
		g.add(f)
	}
	return nil
}

func (g *Diagnosis) findCorrupt(context.Context) error {
	for _, revision := range g.seen.History {
		cause := g.facts[revision.Number].Corrupt
		if cause == nil {
			continue
		}
		// Helm passes over such a record, and then finds its number taken.
		f := Finding{Kind: FindingCorruptRecord, Revision: revision.Number, Blocks: len(g.sound) == 0 || revision.Number > g.sound.Head().Number}
		f.Message = fmt.Sprintf("Helm cannot read revision %d: %v.", revision.Number, cause)
		if len(g.sound) == 0 {
			f.Advice = "no readable record is left, and without one Helm would install anew; windvane deploy --reset-values goes forward over the running objects"
		} else {
			f.Fix, f.Changes = fmt.Sprintf("delete the record of revision %d", revision.Number), record.History{revision}
			f.repair = func(ctx context.Context) error { return g.scope.Store.Delete(ctx, revision) }
		}
		if revision.Deployed() && len(g.sound) > 0 {
			f.Message += " Its values are lost: give them all to the next upgrade."
		}
		g.add(f)
	}
	return nil
}

func (g *Diagnosis) findSeveralDeployed(context.Context) error {
	newest := g.sound.LastDeployed()
	for _, older := range g.sound {
		if older.Deployed() && older != newest {
			g.add(Finding{
				Kind: FindingSeveralDeployed, Revision: older.Number,
				Message: fmt.Sprintf("Revision %d is marked deployed, and so is revision %d.", older.Number, newest.Number),
				Fix:     fmt.Sprintf("mark revision %d superseded", older.Number), Changes: record.History{older},
				repair: func(ctx context.Context) error { return g.ledger.Supersede(ctx, older) },
			})
		}
	}
	return nil
}

// findNoneDeployed never calls a failed revision deployed, nor one before it: Helm would go on from the wrong manifest and values.
func (g *Diagnosis) findNoneDeployed(context.Context) error {
	head := g.sound.Installed().Head()
	if head == nil || head.Busy() || g.sound.LastDeployed() != nil {
		return nil
	}
	f := Finding{Kind: FindingNoneDeployed, Revision: head.Number, Message: fmt.Sprintf("No revision is deployed, and the last, %d, is %s.", head.Number, cmp.Or(head.Status, common.StatusUnknown))}
	status := common.StatusFailed
	switch head.Status {
	case common.StatusFailed:
		f.Advice = "the records are in order: helm upgrade or windvane deploy goes forward from here"
		g.add(f)
		return nil
	case common.StatusSuperseded:
		status = common.StatusDeployed
	default:
		f.Blocks = true
	}
	f.Fix, f.Changes = fmt.Sprintf("mark revision %d %s", head.Number, status), record.History{head}
	f.repair = func(ctx context.Context) error { return g.ledger.SetStatus(ctx, head, status, "") }
	g.add(f)
	return nil
}

func (g *Diagnosis) findRemovedAPIs(ctx context.Context) error {
	base := g.sound.UpgradeBase()
	if base == nil {
		return nil
	}
	kinds := g.facts[base.Number].Kinds
	if base != g.seen.History.UpgradeBase() { // that one is corrupt
		content, err := g.ledger.Content(ctx, base)
		if err != nil {
			return err
		}
		kinds = kindsIn(content.Manifest)
	}
	successors := map[schema.GroupVersionKind]schema.GroupVersionKind{}
	var names, changes []string
	for _, kind := range kinds {
		served, err := g.scope.View.Locate(ctx, kube.NewRef(kind, "", ""))
		switch {
		case kube.IsGone(err):
			changes = append(changes, "leave out each "+kind.Kind)
		case err != nil || served.Kind == kind: // an API that is down has not been removed
			continue
		default:
			changes = append(changes, fmt.Sprintf("call each %s %s", kind.Kind, served.Kind.GroupVersion()))
		}
		successors[kind], names = served.Kind, append(names, kind.GroupVersion().String()+" "+kind.Kind)
	}
	if len(names) > 0 {
		g.add(Finding{
			Kind: FindingRemovedAPI, Revision: base.Number, Blocks: true,
			Message: fmt.Sprintf("The manifest of revision %d names APIs that the cluster does not serve: %s.", base.Number, strings.Join(names, ", ")),
			Fix:     "in the record's manifest, " + strings.Join(changes, ", and "), Changes: record.History{base},
			repair: func(ctx context.Context) error { return g.mapAPIs(ctx, base, successors) },
		})
	}
	return ctx.Err()
}

func (g *Diagnosis) findRunaway(context.Context) error {
	limit, head := g.scope.Desired.MaxHistory, g.sound.Head()
	if limit <= 0 || head == nil || head.Number <= limit {
		return nil
	}
	f := Finding{Kind: FindingRunaway, Revision: head.Number, Advice: "find what keeps upgrading it, and give that a limit on the history"}
	switch count := len(g.sound); {
	case count > limit:
		f.Message = fmt.Sprintf("%d revisions are stored, more than %d.", count, limit)
		if surplus := g.sound.Surplus(limit); len(surplus) > 0 {
			f.Fix, f.Advice, f.Changes = fmt.Sprintf("delete the oldest %d records", len(surplus)), "", surplus
			f.repair = func(ctx context.Context) error { return g.deleteRecords(ctx, surplus) }
		}
	case count >= loopRevisions && time.Since(g.sound[count-loopRevisions].Live.Written) < loopWindow:
		f.Message = fmt.Sprintf("The release is at revision %d, and has made its last %d within an hour.", head.Number, loopRevisions)
	default:
		return nil
	}
	g.add(f)
	return nil
}

func (g *Diagnosis) findLarge(context.Context) error {
	if head := g.sound.Head(); head != nil && g.facts[head.Number].Size >= largeRecord {
		g.add(Finding{
			Kind: FindingLargeRecord, Revision: head.Number,
			Message: fmt.Sprintf("The record of revision %d takes %d%% of the 1 MiB that a Secret can hold.", head.Number, g.facts[head.Number].Size*100/record.MaxSize),
			Advice:  "list what the chart does not need in its .helmignore; windvane deploy leaves the chart's files out of a record that would not fit",
		})
	}
	return nil
}
