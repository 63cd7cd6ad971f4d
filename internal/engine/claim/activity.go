package claim

import (
	"context"
	"fmt"
	"slices"
	"time"

	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/engine/ledger"
	"github.com/windvane-dev/windvane/internal/engine/rules"
	"github.com/windvane-dev/windvane/internal/health"
	"github.com/windvane-dev/windvane/internal/hook"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

const (
	// HeartbeatEvery and heartbeatLasts are for a command that may not hold a Lease.
	HeartbeatEvery = 5 * time.Second
	heartbeatLasts = 20 * time.Second
	// Poll and longestPoll are for signs of life that no watch covers.
	Poll        = time.Second
	longestPoll = 10 * time.Second
)

// Activity judges an operation that is not this holder's.
func (f *Finder) Activity(ctx context.Context, revision *record.Revision) (rules.Activity, error) {
	if revision.Journal != nil {
		return f.holderActivity(ctx, revision)
	}
	payload, err := f.Store.Read(ctx, revision) // not the remembered one: Helm notes each hook as it goes
	var content *record.Content
	if err == nil {
		content, err = payload.Content()
	}
	changed := revision.Live.Written
	switch {
	case ledger.IsUnusable(err):
		content = &record.Content{}
	case err != nil:
		return rules.Activity{}, err
	default:
		// The Secret may be newer than its operation, as after a restore, but never older.
		if own := lastTime(payload, content); !own.IsZero() && own.Before(changed) {
			changed = own
		}
	}
	since := changed.UTC().Format(time.RFC3339)
	if left := time.Until(changed.Add(f.patienceWith(revision))); left > 0 {
		return rules.Activity{Live: true, Why: "its record changed at " + since, Recheck: left}, nil
	}
	running, err := f.runningHook(ctx, content.Hooks)
	if running != nil {
		silent := time.Since(changed) - f.patienceWith(revision)
		activity := rules.Activity{Live: true, Why: fmt.Sprintf("its hook %s is running", running), Recheck: min(max(Poll, silent/10), longestPoll)}
		if silent >= f.Ledger.PresentOperation().Timeout {
			activity.Overdue = running
		}
		return activity, err
	}
	return rules.Activity{Why: "its record has not changed since " + since + ", and none of its hooks is running"}, err
}

// ActivityOfHooksToo is Activity for a caller that will not wait for a running hook: once the record is
// unlocked, Helm would delete a Job that a dead command has left running.
func (f *Finder) ActivityOfHooksToo(ctx context.Context, revision *record.Revision) (rules.Activity, error) {
	activity, err := f.Activity(ctx, revision)
	if err != nil || activity.Live || revision.Journal == nil {
		return activity, err
	}
	content, err := f.Ledger.Content(ctx, revision)
	if ledger.IsUnusable(err) {
		return activity, nil
	} else if err != nil {
		return activity, err
	}
	running, err := f.runningHook(ctx, content.Hooks)
	if running != nil {
		return rules.Activity{Live: true, Why: fmt.Sprintf("%s, but its hook %s is running", activity.Why, running), Recheck: Poll}, err
	}
	return activity, err
}

// patienceWith returns how long an operation with no journal may be silent. A record
// with the owner's reference is the work of the operator that this one replaces:
// the Helm CLI sets none. That operator stops within its Pod's grace period.
func (f *Finder) patienceWith(revision *record.Revision) time.Duration {
	const predecessorLingers = time.Minute
	if owner := f.Desired.Marks.Owner; owner != nil && slices.Contains(revision.Live.Owners, owner.UID) {
		return min(f.Desired.StalePendingAfter, predecessorLingers)
	}
	return f.Desired.StalePendingAfter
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

func (f *Finder) runningHook(ctx context.Context, hooks []*helmrelease.Hook) (*kube.Ref, error) {
	for _, h := range hooks {
		if len(h.Events) == 0 || slices.Equal(h.Events, []helmrelease.HookEvent{helmrelease.HookTest}) || (h.Kind != kube.Job.Kind && h.Kind != kube.Pod.Kind) {
			continue
		}
		steps, err := hook.Steps(ctx, f.Target, []*helmrelease.Hook{h}, h.Events[0], nil)
		if err != nil && !ledger.IsUnusable(err) {
			return nil, err
		}
		for _, ref := range apply.Refs(hook.Objects(steps)) {
			live, err := f.View.Look(ctx, ref)
			running := false
			if live != nil {
				running, err = health.IsRunning(ctx, f.View, ref, live)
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

func (f *Finder) holderActivity(ctx context.Context, revision *record.Revision) (rules.Activity, error) {
	holder := revision.Journal.Holder
	switch {
	case holder.Name == "":
		// Claims keep two objects apart, so this one's object is gone or suspended.
		return rules.Activity{Why: "the object that began it no longer drives it"}, nil
	case holder.Lease == "":
		if time.Since(holder.Heartbeat) < heartbeatLasts {
			return rules.Activity{Live: true, Why: holder.Name + " is running it", Recheck: Poll}, nil
		}
		return rules.Activity{Why: holder.Name + " has shown no sign of life since " + holder.Heartbeat.UTC().Format(time.RFC3339)}, nil
	}
	var lease coordinationv1.Lease
	_, err := f.View.Get(ctx, kube.NewRef(kube.Lease, f.Store.Release.Namespace, holder.Lease), &lease)
	alive := LeaseHeld(&lease, holder.ID)
	if apierrors.IsForbidden(err) {
		alive, err = time.Since(revision.Live.Written) < f.Desired.StalePendingAfter, nil
	}
	if alive {
		return rules.Activity{Live: true, Why: holder.Name + " is running it", Recheck: Poll}, err
	}
	return rules.Activity{Why: holder.Name + " no longer holds its Lease"}, err
}

// LeaseHeld reports whether a Lease is held by id and has not run out.
func LeaseHeld(lease *coordinationv1.Lease, id string) bool {
	spec := lease.Spec
	return spec.HolderIdentity != nil && *spec.HolderIdentity == id && spec.RenewTime != nil && spec.LeaseDurationSeconds != nil &&
		time.Since(spec.RenewTime.Time) < time.Duration(*spec.LeaseDurationSeconds)*time.Second
}
