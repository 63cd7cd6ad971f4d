package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/hook"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
	"github.com/windvane-dev/windvane/internal/render"
)

// proposal is a revision that has been rendered and checked, but not recorded.
type proposal struct {
	number   int
	action   record.Action
	rendered *render.Result
	objects  []*apply.Object
	// unserved are the objects and hooks of kinds that the cluster does not have.
	unserved  []*apply.Object
	pre, post []hook.Step
	before    stock
	presence  apply.Presence
}

// propose renders the desired inputs and checks them against the cluster. It writes nothing.
func (s *step) propose(ctx context.Context) (*proposal, error) {
	history := s.seen.history
	before, err := s.takeStock(ctx, history)
	if err != nil {
		return nil, err
	}
	p := &proposal{number: max(s.nextNumber, 1), action: nextAction(history), before: before}
	if head := history.Head(); head != nil {
		p.number = max(p.number, head.Number+1)
	}
	if err := s.fill(ctx, p); err != nil {
		return nil, err
	}
	// An owner that still lists objects has asked for no uninstall, which is all else that leaves only the data.
	runs := p.presence == apply.Running || (p.presence == apply.SomeData && len(s.desired.Memo.Inventory) > 0)
	if p.action == record.Install && runs && !neverDeployed(history) {
		// The records are lost, but the release runs: its install hooks must not run again.
		p.action = record.Upgrade
		err = s.fill(ctx, p)
	}
	return p, err
}

// nextAction is what a new revision is, as far as the records tell.
func nextAction(history record.History) record.Action {
	if history.EverDeployed() {
		return record.Upgrade
	}
	return record.Install
}

// neverDeployed reports whether a history with no sign of a deployment is whole enough to prove that there was none.
func neverDeployed(history record.History) bool {
	installed := history.Installed()
	return len(installed) > 0 && (installed[0].Number == 1 || len(installed) < len(history) ||
		installed.Last(func(r *record.Revision) bool { return r.Journal != nil && r.Journal.Action == record.Install }) != nil)
}

func (s *step) fill(ctx context.Context, p *proposal) (err error) {
	if p.rendered, err = s.render(ctx, p.number, p.action == record.Upgrade); err != nil {
		return err
	}
	if err := hook.CheckLimits(p.rendered.Hooks); err != nil {
		return err
	}
	pre, post := hook.Events(p.action)
	if p.pre, err = s.hookSteps(ctx, p.action, p.rendered.Hooks, pre, nil); err != nil {
		return err
	}
	early := hook.Objects(p.pre)
	if p.objects, p.unserved, err = s.parse(ctx, p.rendered.Manifest, p.number, early); err != nil {
		return err
	}
	if p.post, err = s.hookSteps(ctx, p.action, p.rendered.Hooks, post, slices.Concat(early, p.objects)); err != nil {
		return err
	}
	if err := s.target.Stamp(p.objects); err != nil {
		return err
	}
	deployed := map[kube.ID]bool{}
	if last := s.seen.history.LastDeployed(); last != nil && last.HasInventory() {
		for _, entry := range last.Journal.Inventory {
			deployed[entry.Ref.ID()] = true
		}
	}
	wasHook := s.wasHook()
	p.presence, err = s.target.Check(ctx, p.objects, func(ref kube.Ref, live *kube.Live) (bool, error) {
		// A Namespace that was made only to hold the release is the chart's to take.
		madeForRelease := s.desired.CreateNamespace && ref.Is(kube.Namespace) && ref.Name == s.desired.Release.Namespace
		if allowed := s.desired.Adopt.Objects || deployed[ref.ID()] || madeForRelease; allowed || !s.target.IsHookCopy(live) {
			return allowed, nil
		}
		return wasHook(ctx, ref)
	})
	return err
}

func (s *step) hookSteps(ctx context.Context, action record.Action, hooks []*helmrelease.Hook, event helmrelease.HookEvent, definitions []*apply.Object) ([]hook.Step, error) {
	if s.desired.OperationFor(action).SkipHooks && event != helmrelease.HookTest {
		return nil, nil
	}
	steps, err := hook.Steps(ctx, s.target, s.unskipped(hooks, event), event, definitions)
	s.secrets.learnObjects(hook.Objects(steps))
	return steps, err
}

// prepare brings in the chart's crds/ and proposes a revision. Missing CRDs
// come before rendering, as in Helm; existing ones change only once the chart
// has proved good.
func (s *step) prepare(ctx context.Context) (*proposal, error) {
	action := nextAction(s.seen.history)
	files, err := s.crdFiles(action)
	if err != nil {
		return nil, err
	}
	found, err := s.engine.definitions.Apply(ctx, s.target, files, apply.CreateMissing)
	if err != nil {
		return nil, err
	}
	p, err := s.propose(ctx)
	if err == nil && s.desired.OperationFor(action).CRDs == UpgradeCRDs && len(found.Outdated) > 0 {
		if found, err = s.engine.definitions.Apply(ctx, s.target, files, apply.UpgradeOutdated); err != nil {
			return nil, err
		}
		if len(found.Denied) > 0 {
			s.warn(ReasonCRDNotUpgraded, "The release's account may not upgrade "+list(found.Denied)+".")
		}
		if found.Upgraded {
			p, err = s.propose(ctx) // the chart may now see other API versions
		}
	}
	if err == nil && len(p.unserved) > 0 {
		err = fmt.Errorf("%s: %w", p.unserved[0].Ref, &kube.NotServedError{Kind: p.unserved[0].Ref.GVK()})
	}
	return p, err
}

func (s *step) crdFiles(action record.Action) ([]render.CRDFile, error) {
	if s.desired.OperationFor(action).CRDs == SkipCRDs {
		return nil, nil
	}
	return render.CRDs(s.desired.Chart, s.desired.Values)
}

const (
	// replanChart is the longest pause before a bad chart is rendered again: it may depend on a lookup.
	replanChart = 10 * time.Minute
	// replanCluster is the longest pause before the cluster is asked again about what it refused.
	replanCluster = 30 * time.Second
)

// refuse notes an error that says the plan cannot work, and returns any other.
func (s *step) refuse(ctx context.Context, err error) error {
	obstacle, longest := &Obstacle{Stalled: true, Message: err.Error()}, replanCluster
	_, badChart := errors.AsType[*render.Error](err)
	_, badManifest := errors.AsType[*apply.ManifestError](err)
	_, tooLarge := errors.AsType[*record.TooLargeError](err)
	_, notServed := errors.AsType[*kube.NotServedError](err)
	taken, isTaken := errors.AsType[*apply.TakenError](err)
	switch {
	case badChart || badManifest:
		obstacle.Reason, longest = ReasonRenderFailed, replanChart
	case tooLarge:
		obstacle.Reason, longest = ReasonRecordTooLarge, replanChart
	case notServed:
		obstacle.Reason = ReasonKindNotServed
	case isTaken:
		verdict := stalled(ReasonObjectExists, err.Error()+".")
		if taken.By.Name == "" {
			verdict.suggest("to take it over", s.desired.Remedies.Adopt)
		}
		obstacle.Reason, obstacle.Message = verdict.Reason, verdict.Message
	case apierrors.IsForbidden(err):
		obstacle.Reason = ReasonAccessDenied
	case kube.IsRefusal(err):
		obstacle.Reason = ReasonObjectRefused
	default:
		return err
	}
	obstacle.Message = s.mask(ctx, obstacle.Message)
	s.refusal.note(obstacle, longest)
	// Each render of a refused plan may make up new secrets, which need not be kept.
	s.plans, s.secrets = nil, secrets{}
	s.secrets.learn(s.inputs.Config, s.desired.Secrets)
	return nil
}

// list names objects for a message, which is cut to size later.
func list[T fmt.Stringer](items []T) string {
	names := make([]string, len(items))
	for i, item := range items {
		names[i] = item.String()
	}
	return strings.Join(names, ", ")
}
