package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/health"
	"github.com/windvane-dev/windvane/internal/hook"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

const (
	// SuspendAnnotation suspends an owner of any kind, if it is "true".
	SuspendAnnotation = "windvane.dev/suspend"

	// heartbeatEvery and heartbeatLasts are for a command that may not hold a Lease.
	heartbeatEvery = 5 * time.Second
	heartbeatLasts = 20 * time.Second
	// otherPoll is for signs of life that no watch covers.
	otherPoll = time.Second
)

type claimant uint8

const (
	noClaimant claimant = iota
	claimantActive
	claimantSuspended
	claimantGone
	// claimantUnseen may not be looked for, and counts as active.
	claimantUnseen
)

func (c claimant) mayBeActive() bool { return c == claimantActive || c == claimantUnseen }

// findClaimant looks for the object that claims a release. Where it may not look, the object is taken to be there.
func (s *step) findClaimant(ctx context.Context, claim record.Owner) (claimant, error) {
	owner, err := s.findOwner(ctx, claim)
	hasField := claim.Group == "windvane.dev" || claim.Group == "helm.toolkit.fluxcd.io"
	switch {
	case apierrors.IsForbidden(err):
		return claimantUnseen, nil
	case err != nil:
		return noClaimant, err
	case owner == nil:
		return claimantGone, nil
	case hasField && owner.Spec.Suspend == true, owner.Metadata.Annotations[SuspendAnnotation] == "true":
		return claimantSuspended, nil
	}
	return claimantActive, nil
}

// ownerObject is what the engine reads of an owner.
type ownerObject struct {
	Metadata metav1.ObjectMeta
	Spec     struct{ Suspend any } // in an operator's own kind it may be a value of any type
}

// findOwner reads the object that a claim names from the API server; it is nil if there is none. A claim
// can be forged, so the process lends its own rights only for the owner's neighbours of the same kind.
func (s *step) findOwner(ctx context.Context, claim record.Owner) (found *ownerObject, err error) {
	client, neighbour := cmp.Or(s.desired.Home, s.view.Client), s.desired.Owner
	neighbour.Name = claim.Name
	if neighbour == claim {
		client = client.As(kube.Account{})
	}
	served, err := client.Discover(ctx, time.Second)
	if err != nil {
		return nil, err
	}
	for _, resource := range served.Kinds() {
		kind := resource.Kind.GroupKind()
		if record.NewOwner(kind, claim.Namespace, claim.Name) != claim {
			continue
		}
		query := kube.Query{Namespace: claim.Namespace}
		if len(claim.Name) < validation.LabelValueMaxLength-1 { // else it may have been shortened
			query.Fields = fields.OneTermEqualSelector("metadata.name", claim.Name).String()
		}
		err = client.Each(ctx, resource, query, func(text []byte) error {
			var object ownerObject
			err := json.Unmarshal(text, &object)
			if err == nil && record.NewOwner(kind, claim.Namespace, object.Metadata.Name) == claim {
				found = &object
			}
			return err
		})
	}
	if err != nil && !kube.IsGone(err) {
		return nil, fmt.Errorf("looking for %s, which claims the release: %w", claim, err)
	}
	return found, nil
}

// Activity says whether someone else's operation is alive, and why that is thought.
type Activity struct {
	Live bool
	// Why is a clause, such as "its hook Job default/migrate is running".
	Why string
	// Recheck is when a live one may have become stale.
	Recheck time.Duration
	// Overdue is the hook that is its only sign of life, if that has been so for too long.
	Overdue *kube.Ref
}

// activity judges an operation that is not this holder's.
func (s *step) activity(ctx context.Context, revision *record.Revision) (Activity, error) {
	if revision.Journal != nil {
		return s.holderActivity(ctx, revision)
	}
	payload, err := s.store.Read(ctx, revision) // not the remembered one: Helm notes each hook as it goes
	var content *record.Content
	if err == nil {
		content, err = payload.Content()
	}
	changed := revision.Live.Written
	switch {
	case isUnusable(err):
		content = &record.Content{}
	case err != nil:
		return Activity{}, err
	default:
		// The Secret may be newer than its operation, as after a restore, but never older.
		if own := lastTime(payload, content); !own.IsZero() && own.Before(changed) {
			changed = own
		}
	}
	since := changed.UTC().Format(time.RFC3339)
	if left := time.Until(changed.Add(s.patienceWith(revision))); left > 0 {
		return Activity{Live: true, Why: "its record changed at " + since, Recheck: left}, nil
	}
	running, err := s.runningHook(ctx, content.Hooks)
	if running != nil {
		silent := time.Since(changed) - s.patienceWith(revision)
		activity := Activity{Live: true, Why: fmt.Sprintf("its hook %s is running", running), Recheck: min(max(otherPoll, silent/10), longestPoll)}
		if silent >= s.operation().Timeout {
			activity.Overdue = running
		}
		return activity, err
	}
	return Activity{Why: "its record has not changed since " + since + ", and none of its hooks is running"}, err
}

// patienceWith is how long an operation with no journal may be silent. A record
// with the owner's reference is the work of the operator that this one replaces:
// the Helm CLI sets none. That one outlives the swap only by its Pod's grace period.
func (s *step) patienceWith(revision *record.Revision) time.Duration {
	const predecessorLingers = time.Minute
	if owner := s.desired.Marks.Owner; owner != nil && slices.Contains(revision.Live.Owners, owner.UID) {
		return min(s.desired.StalePendingAfter, predecessorLingers)
	}
	return s.desired.StalePendingAfter
}

// lastTime is the latest time in a record. Its createdAt and modifiedAt labels
// do not serve: Helm copies them from one revision to the next.
func lastTime(payload *record.Payload, content *record.Content) time.Time {
	times := []time.Time{payload.Info.LastDeployed, payload.Info.Deleted}
	for _, h := range content.Hooks {
		times = append(times, h.LastRun.StartedAt, h.LastRun.CompletedAt)
	}
	return slices.MaxFunc(times, time.Time.Compare)
}

func (s *step) runningHook(ctx context.Context, hooks []*helmrelease.Hook) (*kube.Ref, error) {
	for _, h := range hooks {
		if len(h.Events) == 0 || slices.Equal(h.Events, []helmrelease.HookEvent{helmrelease.HookTest}) || (h.Kind != kube.Job.Kind && h.Kind != kube.Pod.Kind) {
			continue
		}
		steps, err := hook.Steps(ctx, s.target, []*helmrelease.Hook{h}, h.Events[0], nil)
		if err != nil && !isUnusable(err) {
			return nil, err
		}
		for _, ref := range apply.Refs(hook.Objects(steps)) {
			live, err := s.view.Look(ctx, ref)
			running := false
			if live != nil {
				running, err = health.IsRunning(ctx, s.view, ref, live)
			}
			if err != nil {
				return nil, err
			} else if running {
				return &ref, nil
			}
		}
	}
	return nil, nil
}

func (s *step) holderActivity(ctx context.Context, revision *record.Revision) (Activity, error) {
	holder := revision.Journal.Holder
	switch {
	case holder.Name == "":
		// Claims keep two objects apart, so this one's object is gone or suspended.
		return Activity{Why: "the object that began it no longer drives it"}, nil
	case holder.Lease == "":
		if time.Since(holder.Heartbeat) < heartbeatLasts {
			return Activity{Live: true, Why: holder.Name + " is running it", Recheck: otherPoll}, nil
		}
		return Activity{Why: holder.Name + " has shown no sign of life since " + holder.Heartbeat.UTC().Format(time.RFC3339)}, nil
	}
	var lease coordinationv1.Lease
	_, err := s.view.Get(ctx, kube.NewRef(kube.Lease, s.store.Release.Namespace, holder.Lease), &lease)
	alive := LeaseHeld(&lease, holder.ID)
	if apierrors.IsForbidden(err) {
		alive, err = time.Since(revision.Live.Written) < s.desired.StalePendingAfter, nil
	}
	if alive {
		return Activity{Live: true, Why: holder.Name + " is running it", Recheck: otherPoll}, err
	}
	return Activity{Why: holder.Name + " no longer holds its Lease"}, err
}

// LeaseHeld reports whether a Lease is held by id and has not run out.
func LeaseHeld(lease *coordinationv1.Lease, id string) bool {
	spec := lease.Spec
	return spec.HolderIdentity != nil && *spec.HolderIdentity == id && spec.RenewTime != nil && spec.LeaseDurationSeconds != nil &&
		time.Since(spec.RenewTime.Time) < time.Duration(*spec.LeaseDurationSeconds)*time.Second
}
