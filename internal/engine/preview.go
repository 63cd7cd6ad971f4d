package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/hook"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
	"github.com/windvane-dev/windvane/internal/redact"
	"github.com/windvane-dev/windvane/internal/render"
)

const previewsAtOnce = 8

// Preview is what steps would do to a release. Only its messages are masked.
type Preview struct {
	// Action is empty if the desired inputs are deployed, so that only drift would be corrected.
	Action   record.Action
	Revision int
	// Resumes says that the revision is recorded already, and would be carried on.
	Resumes bool
	// NeedsRetry says that the release was rolled back from these inputs, and that only a retry would do this.
	NeedsRetry bool
	// Applied is each object of the manifest, changed or not.
	Applied []ObjectPreview
	// Definitions says which of the chart's crds/ would be created (Missing) and upgraded (Outdated).
	Definitions apply.DefinitionResult
	Pruned      []kube.Ref
	Kept        []apply.Keeping
	// Warnings say what the render left unchecked.
	Warnings []string
	Hooks    []hook.Step
	// Secrets holds all that is known to be secret, of these inputs and of the revisions before.
	Secrets redact.Set
	// Values are those of these inputs and of the revisions before.
	Values []map[string]any
}

// ObjectPreview is an object as it is, and as it would be.
type ObjectPreview struct {
	Ref kube.Ref
	apply.Preview
	// Refusal is why the API server would refuse the change. After is then nil.
	Refusal string
}

// Preview works out what Step would do, by the same rules. It writes nothing.
func (d *Driver) Preview(ctx context.Context, view *kube.View, desired *Desired) (*Preview, error) {
	s := d.newStep(view, desired)
	var err error
	if s.inputs, err = desired.inputs(); err != nil {
		return nil, err
	}
	s.begin(desired, s.inputs)
	preview, err := s.preview(ctx)
	if err == nil {
		return preview, nil
	}
	message := err.Error()
	if s.refuse(ctx, err) == nil {
		message = s.refusal.obstacle.Message
	}
	return nil, errors.New(s.mask(ctx, message))
}

func (s *step) preview(ctx context.Context) (_ *Preview, err error) {
	if s.seen, err = s.observe(ctx); err != nil {
		return nil, err
	}
	for _, rule := range []rule{leaveNewerFormat, respectAnotherClaim, adoptOnlyWhenAsked} {
		if d := rule(s.seen); d != nil {
			return nil, errors.New(d.verdict.Message)
		}
	}
	out := &Preview{Values: []map[string]any{s.desired.Values}}
	if err := s.learnHistory(ctx, out); err != nil {
		return nil, err
	}
	out.NeedsRetry = s.seen.rolledBack() && !s.seen.wantsNew()
	recorded, err := s.headSuffices(ctx)
	if err == nil && recorded {
		err = s.previewHead(ctx, out)
	}
	if (err == nil && !recorded) || isUnusable(err) {
		err = s.previewProposal(ctx, out)
	}
	out.Secrets = s.secrets.set
	out.Secrets.Allow(s.desired.Release.Name, s.desired.Release.Namespace)
	return out, err
}

// learnHistory learns the secrets of the revisions whose objects may be live.
func (s *step) learnHistory(ctx context.Context, out *Preview) error {
	history := s.seen.history
	for _, revision := range slices.Concat(history.InEffect(), record.History{history.LastDeployed()}) {
		if revision == nil {
			continue
		}
		if err := s.learnRecord(ctx, revision); isUnusable(err) {
			continue
		} else if err != nil {
			return err
		}
		out.Values = append(out.Values, s.plans[revision.Live.UID].content.Config)
	}
	return nil
}

// rolledBack reports whether the head is the rollback that answered the desired inputs.
func (o *observation) rolledBack() bool {
	head := o.history.Head()
	return o.made(head) && head.Deployed() && head.Journal.Action == record.Rollback
}

// headSuffices reports whether the desired inputs need no new revision.
func (s *step) headSuffices(ctx context.Context) (bool, error) {
	if s.seen.rolledBack() {
		return false, nil
	} else if s.seen.comparison != due {
		return !s.seen.wantsNew(), nil
	}
	head := s.seen.history.Head()
	content, err := s.content(ctx, head)
	if err != nil {
		return false, err
	}
	return s.recordSuffices(ctx, head, content)
}

func (s *step) previewHead(ctx context.Context, out *Preview) error {
	head := s.seen.history.Head()
	objects, err := s.objects(ctx, head)
	if err != nil {
		return err
	}
	if out.Revision = head.Number; head.Deployed() {
		if s.desired.Drift != CorrectDrift {
			return nil
		}
		// A Job that has run and gone is not made again.
		objects = slices.DeleteFunc(slices.Clone(objects), (*apply.Object).RunsToCompletion)
		if head.Journal == nil { // a takeover hands over all that differs, and only makes what is missing
			return s.previewTakeover(ctx, out, objects)
		}
		return s.previewObjects(ctx, out, s.target.Inspector(objects, head.Journal.Shared), objects)
	}
	journal := head.Journal
	out.Action, out.Resumes = journal.Action, true
	pre, post := hook.Events(journal.Action)
	hooks := s.plans[head.Live.UID].content.Hooks
	before, err := s.hookSteps(ctx, journal.Action, hooks, pre, nil)
	if err != nil {
		return err
	}
	after, err := s.hookSteps(ctx, journal.Action, hooks, post, objects)
	if err != nil {
		return err
	}
	out.Hooks = stillToRun(slices.Concat(before, after), journal.Hooks)
	return s.previewChanges(ctx, out, objects, journal, hooks)
}

func (s *step) previewTakeover(ctx context.Context, out *Preview, objects []*apply.Object) error {
	err := s.previewObjects(ctx, out, s.target.Inspector(objects, nil), objects)
	for i := range out.Applied {
		if object := &out.Applied[i]; object.Live != nil {
			object.After, object.Refusal = object.Before, ""
		}
	}
	return err
}

func (s *step) previewProposal(ctx context.Context, out *Preview) error {
	if err := s.previewDefinitions(ctx, out, s.desired.OperationFor(nextAction(s.seen.history)).CRDs); err != nil {
		return err
	}
	s.comingKinds = out.Definitions.MissingKinds
	p, err := s.propose(ctx)
	if err != nil {
		return err
	}
	if len(p.unserved) > 0 && len(out.Definitions.Missing)+len(out.Definitions.Outdated) == 0 {
		return fmt.Errorf("%s: %w", p.unserved[0].Ref, &kube.NotServedError{Kind: p.unserved[0].Ref.GVK()})
	}
	journal, err := s.journalFor(ctx, p, &record.Content{})
	if err != nil {
		return err
	}
	out.Warnings = p.rendered.Warnings
	out.Action, out.Revision, out.Hooks = p.action, p.number, stillToRun(slices.Concat(p.pre, p.post), journal.Hooks)
	return s.previewChanges(ctx, out, p.objects, journal, p.rendered.Hooks)
}

func (s *step) previewDefinitions(ctx context.Context, out *Preview, policy CRDPolicy) error {
	files, err := render.CRDs(s.desired.Chart, s.desired.Values)
	if err != nil || policy == SkipCRDs {
		return err
	}
	found, err := s.engine.definitions.Apply(ctx, s.target, files, apply.LookOnly)
	if err != nil {
		return err
	}
	if out.Definitions = *found; policy != UpgradeCRDs {
		out.Definitions.Outdated = nil
	}
	return nil
}

func stillToRun(steps []hook.Step, runs []record.HookRun) []hook.Step {
	return slices.DeleteFunc(steps, func(step hook.Step) bool {
		return slices.ContainsFunc(runs, func(run record.HookRun) bool {
			return run.Event == step.Event && run.Step == step.Index && run.State == record.HookSucceeded
		})
	})
}

func (s *step) previewChanges(ctx context.Context, out *Preview, objects []*apply.Object, journal *record.Journal, hooks []*helmrelease.Hook) error {
	removal, err := s.newPruning(ctx, out.Revision, journal, hooks)
	if err != nil {
		return err
	}
	removal.LookOnly = true
	s.target.Remove(ctx, slices.Concat(journal.Leftover, journal.Kept), removal)
	for _, doomed := range removal.Blocked {
		if doomed.Err != nil {
			return doomed.Err
		}
		out.Pruned = append(out.Pruned, doomed.Ref)
	}
	out.Kept = removal.Kept
	return s.previewObjects(ctx, out, s.target.Previewer(objects, s.former(out.Revision)), objects)
}

func (s *step) previewObjects(ctx context.Context, out *Preview, inspector apply.Inspector, objects []*apply.Object) error {
	out.Applied = make([]ObjectPreview, len(objects))
	var group errgroup.Group
	group.SetLimit(previewsAtOnce)
	for i, object := range objects {
		group.Go(func() error {
			preview, err := inspector.Preview(ctx, object)
			out.Applied[i] = ObjectPreview{Ref: object.Ref, Preview: preview}
			if _, refused := errors.AsType[*apply.RefusedError](err); refused {
				out.Applied[i].Refusal, err = err.Error(), nil
			}
			return err
		})
	}
	failed := group.Wait()
	for _, applied := range out.Applied {
		s.secrets.learnObjects([]*apply.Object{{Ref: applied.Ref, Body: applied.Before}})
	}
	for i := range out.Applied {
		if applied := &out.Applied[i]; applied.Refusal != "" {
			applied.Refusal = s.mask(ctx, applied.Refusal)
		}
	}
	return failed
}
