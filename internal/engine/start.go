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
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/hook"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// start records a new revision for the desired inputs. An operation that it
// overtakes finishes its running hook first, and is given up only once the new
// plan has proved good.
func (s *step) start(ctx context.Context) (*Verdict, error) {
	head := s.seen.history.Head()
	overtakes := head != nil && head.Unfinished()
	if overtakes {
		if verdict, err := s.join(ctx, head); verdict != nil || err != nil || head.Journal.HasHook(record.HookUnknown) {
			return verdict, err
		}
	}
	if s.desired.Obstacle = s.desired.admit(ctx, nextAction(s.seen.history)); s.desired.Obstacle != nil {
		return nil, nil
	}
	p, err := s.prepare(ctx)
	var next *plan
	if err == nil {
		next, err = s.pack(ctx, p)
	}
	if err != nil {
		return nil, s.refuse(ctx, err)
	}
	for _, warning := range p.rendered.Warnings {
		s.warn(ReasonValuesUnchecked, warning)
	}
	journal, err := s.journalFor(ctx, p, next.content)
	if err != nil {
		return nil, err
	}
	if overtakes {
		// New inputs ask for a Job of the manifest that has failed, even if they leave it as it is.
		if err := s.remakeFailedJobs(ctx, head.Journal); err != nil && !apierrors.IsForbidden(err) {
			return nil, err
		}
		if verdict, err := s.abandon(ctx, head); verdict != nil || err != nil {
			return verdict, err
		}
	}
	if err := s.ensureNamespace(ctx, p.objects); err != nil {
		return nil, err
	}
	if err := s.vouchForInherited(ctx); err != nil {
		return nil, err
	}
	return nil, s.create(ctx, journal, next, s.seen.history.Installed().Head())
}

func (s *step) journalFor(ctx context.Context, p *proposal, content *record.Content) (*record.Journal, error) {
	journal, err := s.newJournal(ctx, p.number, p.action, p.objects, p.before)
	if err != nil {
		return nil, err
	}
	journal.Seal, journal.Chart, journal.Sensitive = content.Seal(), content.ChartName(), len(s.desired.Secrets) > 0
	journal.SecretsRead, journal.APIs = s.lookedUp.secrets(), s.lookedUp.apis
	if len(p.pre) == 0 {
		journal.Phase = record.Apply // so that the record never says that nothing was applied, when something was
	}
	if s.isNextTry() {
		journal.Attempts = s.seen.history.Head().Journal.Answers.Attempts
	}
	journal.PostJobs = slices.ContainsFunc(p.post, func(step hook.Step) bool { return step.Object.Ref.RunsOnce() })
	journal.Hooks, err = s.carriedHooks(ctx, p)
	return journal, err
}

// vouchForInherited seals another controller's deployed record, while the owner's status still holds its proof.
func (s *step) vouchForInherited(ctx context.Context) error {
	last, made := s.seen.history.LastDeployed(), s.desired.Adopt.Made
	if !s.desired.Distrust || made == nil || last == nil || last.Journal != nil {
		return nil
	}
	content, err := s.content(ctx, last)
	if err == nil && made(s.plans[last.Live.UID].payload) {
		s.vouch(content.Seal())
	} else if !isUnusable(err) {
		return err
	}
	return nil
}

func (s *step) pack(ctx context.Context, p *proposal) (*plan, error) {
	content := &record.Content{Config: s.desired.Values, Manifest: p.rendered.Manifest, Hooks: p.rendered.Hooks}
	content.Chart.Metadata = *p.rendered.Metadata
	chart := *s.desired.Chart.Helm
	chart.Metadata, chart.Values = p.rendered.Metadata, p.rendered.ChartValues
	head, err := s.newHead(ctx, p.number, p.action, p.rendered.Notes)
	if err != nil {
		return nil, err
	}
	payload, err := s.engine.packer.Pack(head, content, &chart, s.desired.Chart.Digest)
	return &plan{payload, content, p.objects}, err
}

func pendingStatus(action record.Action) common.Status {
	switch action {
	case record.Install:
		return common.StatusPendingInstall
	case record.Rollback:
		return common.StatusPendingRollback
	case record.Uninstall:
		return common.StatusUninstalling
	default:
		return common.StatusPendingUpgrade
	}
}

func (s *step) newHead(ctx context.Context, number int, action record.Action, notes string) (record.Head, error) {
	now := time.Now()
	head := record.Head{
		Name: s.desired.Release.Name, Namespace: s.desired.Release.Namespace, Version: number,
		ApplyMethod: string(helmrelease.ApplyMethodServerSideApply),
		Info:        helmrelease.Info{FirstDeployed: now, LastDeployed: now, Status: pendingStatus(action), Description: underWay(action), Notes: notes},
	}
	if s.desired.OthersMerge {
		head.ApplyMethod = string(helmrelease.ApplyMethodClientSideApply)
	}
	// The last deployed record has to be read anyway, to be superseded.
	if last := s.seen.history.LastDeployed(); last != nil {
		earlier, err := s.plan(ctx, last)
		if err != nil && !isUnusable(err) {
			return head, err
		} else if err == nil && !earlier.payload.Info.FirstDeployed.IsZero() {
			head.Info.FirstDeployed = earlier.payload.Info.FirstDeployed
		}
	}
	return head, nil
}

func underWay(action record.Action) string { return title(action) + " underway" }

func title(action record.Action) string {
	return strings.ToUpper(string(action[:1])) + string(action[1:])
}

func (s *step) newJournal(ctx context.Context, number int, action record.Action, objects []*apply.Object, before stock) (_ *record.Journal, err error) {
	refs := apply.Refs(objects)
	journal := &record.Journal{
		Action: action, Inputs: s.inputs, Holder: s.holder(), Phase: record.PreHooks, Begun: time.Now().UTC(),
		Retry: s.desired.Retry, Force: s.desired.Force, WasDeployed: action != record.Install,
		Inventory: newInventoryOf(objects), Leftover: without(before.refs, refs), Kept: without(before.kept, refs),
	}
	if head := s.seen.history.Head(); head != nil && !head.Deployed() && head.Journal != nil {
		journal.Migrated = hasMigrated(head.Journal)
	}
	journal.DataKeys, err = s.dataKeys(ctx, number, objects, before)
	return journal, err
}

// holder returns this holder as a journal names it now.
func (s *step) holder() record.Holder {
	holder := s.desired.Holder
	if holder.Name != "" && holder.Lease == "" {
		holder.Heartbeat = time.Now().UTC()
	}
	return holder
}

// claim returns the owner for a record that is written now. A command passes on the claim that it finds.
func (s *step) claim() record.Owner { return cmp.Or(s.desired.Owner, s.seen.history.Claim()) }

// create writes the pending record, which is the plan that every successor follows. It gets the labels of model, if there is one.
func (s *step) create(ctx context.Context, journal *record.Journal, next *plan, model *record.Revision) error {
	revision := &record.Revision{Owner: s.claim(), Journal: journal}
	if model != nil {
		revision.Labels = model.ReleaseLabels()
	}
	s.vouch(journal.Seal)
	err := s.store.Create(ctx, revision, next.payload)
	if errors.Is(err, record.ErrStale) {
		return cmp.Or(s.skipIfSquatted(ctx, revision.Number), err)
	} else if err != nil {
		return err
	}
	if !s.seen.isOurs() && len(s.seen.history.Installed()) > 0 {
		s.tell(ReasonAdopted, fmt.Sprintf("Took over Helm release %s.", s.desired.Release))
	}
	s.remember(revision.Live.UID, next)
	s.working, s.refusal, s.trouble = revision, refusal{}, trouble{}
	s.head = headMemory{uid: revision.Live.UID, since: time.Now(), created: true, compared: s.inputs, comparedAPIs: journal.APIs, lookups: s.lookedUp}
	s.head.beginAttempt()
	return nil
}

// skipIfSquatted passes over a number whose Secret exists, but lacks the labels or the type of a record.
func (s *step) skipIfSquatted(ctx context.Context, number int) error {
	if err := s.store.Refresh(ctx); err != nil {
		return err
	}
	history, err := s.store.History(ctx)
	if err == nil && history.Last(func(r *record.Revision) bool { return r.Number == number }) == nil {
		s.nextNumber = number + 1
	}
	return err
}

// ensureNamespace makes the release's namespace, which its first record needs,
// if that is asked for or the chart holds it.
func (s *step) ensureNamespace(ctx context.Context, objects []*apply.Object) error {
	if len(s.seen.history) > 0 {
		return nil
	}
	ref := kube.NewRef(kube.Namespace, "", s.desired.Release.Namespace)
	if i := slices.IndexFunc(objects, func(o *apply.Object) bool { return o.Ref.ID() == ref.ID() }); i >= 0 {
		return s.target.Apply(ctx, objects[i:i+1], &apply.Pass{Done: apply.Applied{}})
	}
	if !s.desired.CreateNamespace {
		return nil
	}
	// An account may well use a namespace that it may neither read nor create.
	if live, err := s.view.Look(ctx, ref); live != nil || (err != nil && !apierrors.IsForbidden(err)) {
		return err
	}
	_, err := s.view.Write(ctx, ref, kube.Write{Body: &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: ref.Name, Labels: map[string]string{"name": ref.Name}}}})
	if err != nil && !apierrors.IsAlreadyExists(err) && !apierrors.IsForbidden(err) {
		return fmt.Errorf("creating %s: %w", ref, err)
	}
	return nil
}

// rollBack records a new revision with target's plan, to answer the failure of the head.
func (s *step) rollBack(ctx context.Context, target *record.Revision) error {
	failed := s.seen.history.Head()
	content, err := s.trustedContent(ctx, target)
	number := max(s.nextNumber, failed.Number+1)
	var objects []*apply.Object
	if err == nil {
		objects, _, err = s.parse(ctx, content.Manifest, number, nil)
	}
	if isUnusable(err) {
		s.head.unusableTarget = target.Live.UID
		return nil
	} else if err != nil {
		return err
	}
	before, err := s.takeStock(ctx, s.seen.history)
	if err != nil {
		return err
	}
	payload := s.plans[target.Live.UID].payload
	head, err := s.newHead(ctx, number, record.Rollback, payload.Info.Notes)
	if err != nil {
		return err
	}
	head.Info.RollbackRevision = target.Number
	journal, err := s.newJournal(ctx, number, record.Rollback, objects, before)
	if err != nil {
		return err
	}
	journal.Answers = record.Answered{Attempts: failed.Journal.Attempts, Repeatable: s.desired.MayRerun(failed.Journal), Migrations: lastingMigrations(failed.Journal, content.Hooks)}
	journal.Inputs, journal.Cause = failed.Journal.Inputs, failed.Journal.Failure.Message
	journal.Seal, journal.Chart = content.Seal(), content.ChartName()
	journal.Sensitive = failed.Journal.Sensitive || (target.Journal != nil && target.Journal.Sensitive)
	if target.Journal != nil {
		journal.SecretsRead = target.Journal.SecretsRead
	}
	// The failed revision is closed afterwards: closed first, a crash would leave its inputs to be tried again.
	return s.create(ctx, journal, &plan{payload: payload.WithHead(head), content: content}, target)
}
