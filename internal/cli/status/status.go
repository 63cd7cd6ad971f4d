// Package status says how releases stand, and waits for the outcome of one.
package status

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"helm.sh/helm/v4/pkg/release/common"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/windvane-dev/windvane/internal/cli/subject"
	"github.com/windvane-dev/windvane/internal/cli/suggest"
	"github.com/windvane-dev/windvane/internal/controller"
	"github.com/windvane-dev/windvane/internal/engine"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/engine/rules"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// The states that are not the engine's.
const (
	// stateDeployed is a release that no controller watches over, whose objects have not been looked at.
	stateDeployed    = "Deployed"
	stateUnhealthy   = "Unhealthy"
	stateUninstalled = "Uninstalled"
)

// Reader reads statuses.
type Reader struct {
	Engine *engine.Engine
	View   *kube.View
	// Aim makes a suggested command reach the same cluster.
	Aim               suggest.Cluster
	StalePendingAfter time.Duration

	// versions, if set, stands in for asking about each input.
	versions subject.Versions
}

// Status is how one release stands.
type Status struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	// Argument names the release to the other commands. It is only in a table.
	Argument subject.Argument `json:"argument,omitzero"`
	// Cluster is set for a release in another cluster.
	Cluster   string `json:"cluster,omitempty"`
	ManagedBy string `json:"managedBy,omitempty"`
	State     string `json:"state"`
	Message   string `json:"message"`
	// Next suggests commands.
	Next     []string `json:"next,omitempty"`
	Revision int      `json:"revision,omitempty"`
	Chart    string   `json:"chart,omitempty"`
	// Phase is set while an operation of Windvane's is unfinished, such as "upgrade: wait".
	Phase   string    `json:"phase,omitempty"`
	Updated time.Time `json:"updated,omitzero"`

	// The rest is only in the status of a single release.
	Objects   int        `json:"objects,omitempty"`
	Unhealthy []string   `json:"unhealthy,omitempty"`
	History   []Revision `json:"history,omitempty"`
	// Outcome is how a wait ended.
	Outcome Outcome `json:"outcome,omitempty"`

	// reported is the state that an object's status gives for its present inputs, be it suspended or not.
	reported intent.Condition
}

// Describe adds the history and the unhealthy objects to a release's status.
func (r *Reader) Describe(ctx context.Context, found *subject.Subject) (*Status, error) {
	s, err := r.summary(ctx, found)
	if err != nil {
		return nil, err
	}
	var group errgroup.Group
	group.Go(func() (err error) {
		s.History, err = r.history(ctx, found)
		return err
	})
	corrupt, err := r.addHealth(ctx, s, found)
	if err := cmp.Or(group.Wait(), err); err != nil {
		return nil, err
	}
	for _, entry := range s.History {
		s.Chart, corrupt = entry.Chart, corrupt || entry.corrupt
	}
	if corrupt {
		s.Next = append(s.Next, "a record is corrupt: "+r.suggest("doctor", found.Release))
	}
	return s, nil
}

// lastApplied returns the revision whose objects should be in the cluster, if any.
func lastApplied(history record.History) *record.Revision {
	head := history.Installed().Head()
	switch {
	case head == nil || head.Status == common.StatusUninstalling:
		return nil
	case head.Unfinished() && head.Journal.Phase == record.PreHooks:
		return history.LastDeployed()
	}
	return head
}

func (r *Reader) addHealth(ctx context.Context, s *Status, found *subject.Subject) (corrupt bool, err error) {
	revision := lastApplied(found.History)
	if revision == nil {
		return false, nil
	}
	desired, err := r.desired(ctx, found)
	if err != nil {
		return false, err
	}
	if found.Object != nil {
		desired.HealthRules = found.Object.HealthRules()
	}
	s.Unhealthy, s.Objects, err = r.Engine.NewDriver().Unready(ctx, r.View, desired, revision)
	_, corrupt = errors.AsType[*record.CorruptError](err)
	if corrupt || apierrors.IsForbidden(err) || errors.Is(err, record.ErrStale) {
		return corrupt, nil
	}
	if s.State == stateDeployed && len(s.Unhealthy) > 0 {
		s.State = stateUnhealthy
	}
	return false, err
}

func (r *Reader) desired(ctx context.Context, found *subject.Subject) (*intent.Desired, error) {
	desired := &intent.Desired{Release: found.Release, Policy: intent.Policy{StalePendingAfter: r.StalePendingAfter}}
	return desired, subject.Locate(ctx, r.View, desired, found.History)
}

func (r *Reader) suggest(verb string, release kube.Release) string {
	return r.Aim.Command(suggest.About(verb, release))
}

func (r *Reader) summary(ctx context.Context, found *subject.Subject) (*Status, error) {
	s := &Status{Name: found.Release.Name, Namespace: found.Release.Namespace}
	head := found.History.Head()
	if head != nil {
		s.Revision, s.Updated = head.Number, head.Live.Written
		if journal := head.Journal; journal != nil && journal.Chart.Name != "" {
			s.Chart = journal.Chart.Name + "-" + journal.Chart.Version
		}
		if head.Unfinished() {
			s.Phase = fmt.Sprintf("%s: %s", head.Journal.Action, head.Journal.ShownPhase())
		}
	}
	if object := found.Object; object != nil {
		if head == nil { // the records may lie in another namespace or cluster, or be unreadable
			s.Revision, s.Chart, s.Phase = object.ReportedRevision()
		}
		return s, r.fromObject(ctx, s, object)
	}
	if claim := found.History.Claim(); !claim.IsZero() {
		s.ManagedBy = claim.String() + " (gone, or not readable)"
	}
	return s, r.fromRecords(ctx, s, found)
}

func (r *Reader) fromObject(ctx context.Context, s *Status, object *subject.Object) error {
	state, message := objectState(object)
	versions := r.versions
	if versions == nil {
		versions = subject.LiveVersions(r.View.Client)
	}
	unseen, err := object.UnseenInput(ctx, r.View.Client, versions)
	if unseen != "" {
		state, message = intent.Working, "No controller has reported on the change to "+unseen+" yet."
	}
	s.ManagedBy, s.Cluster, s.State, s.reported = object.String(), object.Cluster(), state.String(), state
	s.Message, s.Next = r.Aim.Split(message)
	if object.Suspended() {
		s.State, s.Next = intent.Suspended.String(), append(s.Next, "to resume it: "+r.Aim.Command("windvane resume "+object.Arguments()))
	}
	return err
}

// objectState reads the conditions, which count only for the present generation and request to retry.
func objectState(object *subject.Object) (intent.Condition, string) {
	conditions := object.Status.Conditions
	ready := meta.FindStatusCondition(conditions, controller.ConditionReady)
	switch {
	case !object.Reported() && object.Dormant():
		return intent.Suspended, fmt.Sprintf("Nothing is done about generation %d while it is suspended.", object.Metadata.Generation)
	case !object.Reported():
		return intent.Working, fmt.Sprintf("No controller has reported on generation %d yet.", object.Metadata.Generation)
	case object.RetryPending():
		return intent.Working, "No controller has taken up the request to retry yet."
	case meta.IsStatusConditionTrue(conditions, controller.ConditionStalled):
		return intent.Stalled, meta.FindStatusCondition(conditions, controller.ConditionStalled).Message
	case controller.IsReady(conditions, object.Metadata.Generation):
		return intent.Ready, ready.Message
	}
	return intent.Working, ready.Message
}

func (r *Reader) fromRecords(ctx context.Context, s *Status, found *subject.Subject) error {
	release, head := found.Release, found.History.Head()
	s.State, s.Message = intent.Stalled.String(), fmt.Sprintf("Revision %d is %s.", head.Number, cmp.Or(head.Status, common.StatusUnknown))
	switch state := rules.StateOf(found.History); {
	case state == intent.StateUninstalling && head.Journal.Failure != nil:
		s.Message, s.Next = head.Journal.Failure.Message, []string{"to carry on: run the same windvane uninstall again"}
		if options := head.Journal.Holder.Options; options != nil {
			s.Next = []string{"to carry on: " + r.Aim.Command(suggest.Uninstall(release, options))}
		}
	case head.Busy():
		return r.fromActivity(ctx, s, found)
	case state == intent.StateDeployed:
		s.State = stateDeployed
	case state == intent.StateRolledBack:
		s.State, s.Message = stateDeployed, rules.DescribeRollback(head)
	case state == intent.StateAbsent:
		s.State = stateUninstalled
	case state == intent.StateAbandoned && head.Status == common.StatusFailed:
		s.Next = []string{"to go forward: helm upgrade, or windvane deploy"}
	case state == intent.StateAbandoned:
		s.Next = []string{"to examine the records: " + r.suggest("doctor", release)}
	default:
		s.Message = fmt.Sprintf("The %s of revision %d was left unfinished.", head.Journal.Action, head.Number)
		if failure := head.Journal.Failure; failure != nil {
			s.Message = failure.Message
		}
		s.Next = []string{"to carry it on: " + r.suggest("retry", release)}
	}
	return nil
}

func (r *Reader) fromActivity(ctx context.Context, s *Status, found *subject.Subject) error {
	release, head := found.Release, found.History.Head()
	desired, err := r.desired(ctx, found)
	if err != nil {
		return err
	}
	activity, err := r.Engine.NewDriver().Activity(ctx, r.View, desired, head)
	switch {
	case errors.Is(err, record.ErrStale):
		activity, err = rules.Activity{Live: true, Why: "its record has just changed"}, nil
	case s.ManagedBy != "" && head.Journal != nil && head.Journal.Holder.Name == "":
		activity = rules.Activity{Live: true, Why: "an object began it"}
	}
	s.Message = fmt.Sprintf("Revision %d is %s: %s.", head.Number, head.Status, activity.Why)
	if activity.Live {
		s.State = intent.Working.String()
		if head.Journal == nil { // another tool's, which may only seem alive
			s.Next = []string{"if its process is dead: " + r.suggest("doctor", release)}
		}
		return err
	}
	s.Next = []string{"to unlock the release: " + r.Aim.Command(suggest.About("doctor", release)+" --fix")}
	if head.Unfinished() && head.Journal.Action != record.Uninstall {
		s.Next = slices.Insert(s.Next, 0, "to carry it on: "+r.suggest("retry", release))
	}
	return err
}
