package record

import (
	"cmp"
	"slices"
	"strings"
	"time"

	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/windvane-dev/windvane/internal/kube"
)

// Action is the kind of an operation.
type Action string

// The operations.
const (
	Install   Action = "install"
	Upgrade   Action = "upgrade"
	Rollback  Action = "rollback"
	Uninstall Action = "uninstall"
)

// Title returns the action's name as it begins a sentence.
func (a Action) Title() string { return strings.ToUpper(string(a[:1])) + string(a[1:]) }

// Phase is the step that an operation is at.
type Phase string

// The phases, in order. An uninstall has Delete in place of Apply and Wait.
const (
	PreHooks  Phase = "pre-hooks"
	Apply     Phase = "apply"
	Wait      Phase = "wait"
	Delete    Phase = "delete"
	PostHooks Phase = "post-hooks"
	Tests     Phase = "tests"
	Done      Phase = "done"
)

// Journal is what a successor needs, beside the record, to resume an operation.
type Journal struct {
	Format int    `json:"format"`
	Action Action `json:"action,omitempty"`
	Inputs Inputs `json:"inputs,omitzero"`
	Holder Holder `json:"holder,omitzero"`
	Phase  Phase  `json:"phase,omitempty"`
	// Begun is when the operation began.
	Begun time.Time `json:"begun,omitzero"`
	// Hooks holds the latest run of each hook that has been begun.
	Hooks   []HookRun `json:"hooks,omitempty"`
	Rollout Rollout   `json:"rollout,omitzero"`
	Soak    Soak      `json:"soak,omitzero"`
	// Origin says what led to the revision, and who.
	Origin Origin `json:"origin,omitzero"`
	// Attempts counts the operation's failures. Interruptions are not failures.
	Attempts int `json:"attempts,omitempty"`
	// Failure is set while the operation waits to be retried.
	Failure *Failure `json:"failure,omitempty"`
	// Cause is the message of the failure that led to a rollback.
	Cause string `json:"cause,omitempty"`
	// Answers says more of that failure.
	Answers Answered `json:"answers,omitzero"`
	// Abandoned says that the operation will not go on, and that none of its hooks runs.
	Abandoned bool `json:"abandoned,omitempty"`
	// Retry and Force are the last requests of those kinds that have been served.
	Retry string `json:"retry,omitempty"`
	Force string `json:"force,omitempty"`
	// WasDeployed says that the release had been deployed before this revision.
	WasDeployed bool `json:"wasDeployed,omitempty"`
	// Migrated says that a pre-upgrade Job or Pod of an earlier revision has
	// succeeded since the release was last deployed.
	Migrated bool `json:"migrated,omitempty"`
	// TakenOver says that another tool applied this revision, so that the digests on its objects may be of other content.
	TakenOver bool `json:"takenOver,omitempty"`
	// PostJobs says that a Job or Pod hook is to follow the wait, which may be waiting for it.
	PostJobs bool `json:"postJobs,omitempty"`
	// ClientSide says that some object could not be applied server-side.
	ClientSide bool `json:"clientSide,omitempty"`
	// NoHooks says that an uninstall runs none, since nothing was ever applied.
	NoHooks bool `json:"noHooks,omitempty"`
	// Sensitive says that some of the record's values came from a Secret.
	Sensitive bool `json:"sensitive,omitempty"`
	// SecretsRead are the Secrets that the templates looked up. One with no name stands for a listing.
	SecretsRead []kube.Ref `json:"secretsRead,omitempty"`
	// APIs is a digest of the cluster's APIs when the chart was last rendered, if it asks about them.
	APIs string `json:"apis,omitempty"`
	// Seal is the digest of the manifest and hooks; see Content.Seal.
	Seal string `json:"seal,omitempty"`
	// Chart is the record's chart, so that status can name it without reading the record.
	Chart ChartName `json:"chart,omitzero"`
	// Inventory lists the manifest's objects. If it is too large to store even compressed, it
	// and Leftover are nil, and the manifests have to be read.
	Inventory []Entry `json:"inventory"`
	// Leftover lists the objects of earlier revisions that are still to be pruned.
	Leftover []kube.Ref `json:"leftover,omitempty"`
	// Kept lists the objects that have left the chart but were not deleted.
	Kept []kube.Ref `json:"kept,omitempty"`
	// WhyKept gives the reason for each, as a clause.
	WhyKept map[kube.Ref]string `json:"whyKept,omitempty"`
	// DataKeys lists, for each workload that has left the chart, the Secrets that it used with its claims. They are not pruned.
	DataKeys map[kube.Ref][]kube.Ref `json:"dataKeys,omitempty"`
	// Shared holds, for each object that has some, the fields that others write too.
	Shared map[kube.Ref]SharedFields `json:"shared,omitempty"`
}

// SharedFields are paths of fields, such as "/webhooks/name=check/failurePolicy". The empty one is the whole object.
type SharedFields struct {
	// HandedOver are left as their other writer has them.
	HandedOver []string `json:"handedOver,omitempty"`
	// Repaired were set by a program, and have been restored once.
	Repaired []string `json:"repaired,omitempty"`
}

// Keep notes an object that was not deleted, and why.
func (j *Journal) Keep(ref kube.Ref, why string) {
	if j.WhyKept == nil {
		j.WhyKept = map[kube.Ref]string{}
	}
	j.Kept, j.WhyKept[ref] = append(j.Kept, ref), why
}

// DescribeKept names each object that was kept, with the reason.
func (j *Journal) DescribeKept() (lines []string) {
	for _, ref := range j.Kept {
		lines = append(lines, ref.String()+" ("+cmp.Or(j.WhyKept[ref], "it was kept earlier")+")")
	}
	return lines
}

// Share notes the fields of an object that others write too.
func (j *Journal) Share(ref kube.Ref, fields SharedFields) {
	if len(fields.HandedOver)+len(fields.Repaired) == 0 {
		delete(j.Shared, ref)
		return
	}
	if j.Shared == nil {
		j.Shared = map[kube.Ref]SharedFields{}
	}
	j.Shared[ref] = fields
}

// Inputs are digests of what a revision was made from.
type Inputs struct {
	// Chart covers the chart's content.
	Chart string `json:"chart,omitempty"`
	// Config covers the values and the options that change the output.
	Config string `json:"config,omitempty"`
	// Integers covers which of the values' numbers are integers and not floats. It is empty if none is.
	Integers string `json:"integers,omitempty"`
	// Source covers the chart's address, which stands in for Chart while the source is down.
	Source string `json:"source,omitempty"`
	// Range covers the range of versions that the chart was the newest of, if any.
	Range string `json:"range,omitempty"`
}

// Holder is who runs an operation.
type Holder struct {
	// ID is the UID of the owning object, or the identity of a command.
	ID string `json:"id,omitempty"`
	// Generation is the owning object's generation that the operation began at.
	Generation int64 `json:"generation,omitempty"`
	// Name describes a command to those who wait for it.
	Name string `json:"name,omitempty"`
	// Lease, in the release's namespace, is held by a command for as long as it lives.
	Lease string `json:"lease,omitempty"`
	// Heartbeat is the last sign of life of a command that has no Lease.
	Heartbeat time.Time `json:"heartbeat,omitzero"`
	// Options are a command's.
	Options *Options `json:"options,omitempty"`
}

// Options are the flags that say how a command carries its operation out.
type Options struct {
	Timeout          metav1.Duration `json:"timeout"`
	NoWait           bool            `json:"noWait,omitempty"`
	WaitForJobs      bool            `json:"waitForJobs,omitempty"`
	NoHooks          bool            `json:"noHooks,omitempty"`
	RollBack         bool            `json:"rollBack,omitempty"`
	RollBackMigrated bool            `json:"rollBackMigrated,omitempty"`
	Recreate         bool            `json:"recreate,omitempty"`
	Replace          bool            `json:"replace,omitempty"`
	CleanUp          bool            `json:"cleanUp,omitempty"`
	KeepHistory      bool            `json:"keepHistory,omitempty"`
	Cascade          string          `json:"cascade,omitempty"`
	PruneData        bool            `json:"pruneData,omitempty"`
	KeepData         bool            `json:"keepData,omitempty"`
	TakeOwnership    bool            `json:"takeOwnership,omitempty"`
	CreateNamespace  bool            `json:"createNamespace,omitempty"`
	CRDs             string          `json:"crds,omitempty"`
	ReadyFor         metav1.Duration `json:"readyFor,omitzero"`
	MaxHistory       int             `json:"maxHistory,omitempty"`
	Description      string          `json:"description,omitempty"`
}

// Rollout is the furthest that the wait for readiness has come, and since when.
type Rollout struct {
	// Progress is the highest kube.Progress.Done so far, and Left the lowest kube.Progress.Left. Both are 0 before the first look.
	Progress int       `json:"progress,omitempty"`
	Left     int       `json:"left,omitempty"`
	Since    time.Time `json:"since,omitzero"`
}

// Soak is how long a rollout that has become ready has stayed so, before its commit.
type Soak struct {
	// Begun says that Exits have been noted. They count, for each Pod that has some, how often its containers had ended by then.
	Begun bool              `json:"begun,omitempty"`
	Exits map[types.UID]int `json:"exits,omitempty"`
	// ReadySince is zero while something is not ready, and Lapses counts how often that has come about.
	ReadySince time.Time `json:"readySince,omitzero"`
	Lapses     int       `json:"lapses,omitempty"`
}

// Failure is why an operation stopped. Its message is masked.
type Failure struct {
	Reason  string    `json:"reason"`
	Message string    `json:"message"`
	At      time.Time `json:"at"`
	// Job is the Job or Pod of the manifest that has failed, and Repeatable says that the chart lets it be made again.
	Job        kube.Ref `json:"job,omitzero"`
	Repeatable bool     `json:"repeatable,omitempty"`
	// InTheWay is a hook's earlier Job or Pod, or a StatefulSet's outdated Pod, which only a person may delete.
	InTheWay kube.Ref `json:"inTheWay,omitzero"`
}

// Answered is what a rollback knows of the failed upgrade before it.
type Answered struct {
	// Attempts counts the failures of those inputs.
	Attempts int `json:"attempts,omitempty"`
	// Repeatable says that what failed may be run again unasked.
	Repeatable bool `json:"repeatable,omitempty"`
	// Migrations are the pre-upgrade Jobs and Pods that had succeeded, and that the rollback does not undo.
	Migrations []HookRun `json:"migrations,omitempty"`
}

// ChartName says which chart a record holds.
type ChartName struct {
	Name       string `json:"name,omitempty"`
	Version    string `json:"version,omitempty"`
	AppVersion string `json:"appVersion,omitempty"`
}

// Entry is an object of the manifest, and how it was when last seen undrifted.
type Entry struct {
	Ref kube.Ref `json:"ref"`
	// Applied and Fields are those of kube.Live; Fields is empty until the object is applied.
	Applied string `json:"applied,omitempty"`
	Fields  string `json:"fields,omitempty"`
	// LongRunning marks a Pod that is meant to keep running.
	LongRunning bool `json:"longRunning,omitempty"`
}

// Seen returns the entry with live's digests, so that live no longer counts as drifted.
func (e Entry) Seen(live *kube.Live) Entry {
	e.Applied, e.Fields = live.Applied, live.Fields.Digest
	return e
}

// Matches reports whether live is as it was last seen.
func (e Entry) Matches(live *kube.Live) bool { return e == e.Seen(live) }

// MayBeGone reports whether the object is a Job, or a Pod that is meant to end. Its absence is then no drift.
func (e Entry) MayBeGone() bool { return e.Ref.RunsOnce() && !e.LongRunning }

// Refs returns the objects of an inventory.
func Refs(inventory []Entry) []kube.Ref {
	refs := make([]kube.Ref, len(inventory))
	for i, entry := range inventory {
		refs[i] = entry.Ref
	}
	return refs
}

// HookState is where a hook's run stands.
type HookState string

// The states of a hook's run.
const (
	// HookStarted: the Job or Pod may be running. With no UID, it was about to be created, and may have been.
	HookStarted   HookState = "started"
	HookSucceeded HookState = "succeeded"
	HookFailed    HookState = "failed"
	// HookUnknown: the Job or Pod vanished with no outcome.
	HookUnknown HookState = "unknown"
	// HookWithdrawn: the run was called off, and the hook is free to run again.
	HookWithdrawn HookState = "withdrawn"
)

// HookRun is one run of one hook.
type HookRun struct {
	Event helmrelease.HookEvent `json:"event"`
	// Step is the hook's place in the event's order.
	Step int      `json:"step"`
	Ref  kube.Ref `json:"ref"`
	// UID is empty for a run that was carried over from an earlier revision, and until the object is known to exist.
	UID     types.UID `json:"uid,omitempty"`
	State   HookState `json:"state"`
	Attempt int       `json:"attempt,omitempty"`
	Since   time.Time `json:"since,omitzero"`
	Ended   time.Time `json:"ended,omitzero"`
	// Expires is, while there is no UID, the earliest that the Job's TTL could remove it.
	Expires time.Time `json:"expires,omitzero"`
	// Unchangeable says that the cluster has refused to let the Job or Pod go, so that later attempts hold nothing back.
	Unchangeable bool `json:"unchangeable,omitempty"`
	// Output says when the chart wants the hook's logs shown.
	Output HookOutput `json:"output,omitzero"`
	// Repeatable says of a failed run that it may be run again unasked.
	Repeatable bool `json:"repeatable,omitempty"`
	// Cleanup is what remains to be done to the object once the run has an outcome.
	Cleanup HookCleanup `json:"cleanup,omitzero"`
}

// CarriedOver reports whether the run was an earlier revision's.
func (r HookRun) CarriedOver() bool { return r.UID == "" && r.State == HookSucceeded }

// HookOutput is a hook's helm.sh/hook-output-log-policy.
type HookOutput struct {
	OnSuccess bool `json:"onSuccess,omitempty"`
	OnFailure bool `json:"onFailure,omitempty"`
}

// HookCleanup is a hook's delete policy, and the TTL that was withheld from its Job.
type HookCleanup struct {
	OnSuccess bool   `json:"onSuccess,omitempty"`
	OnFailure bool   `json:"onFailure,omitempty"`
	TTL       *int64 `json:"ttl,omitempty"`
}

// ShownPhase names the phase for people. A soak is stored as part of the last one, which every build can read.
func (j *Journal) ShownPhase() string {
	if j.Soak.Begun {
		return "soak"
	}
	return string(j.Phase)
}

// NeedsHookCleanup reports whether a failed hook's cleanup is still to be done.
func (j *Journal) NeedsHookCleanup() bool {
	return slices.ContainsFunc(j.Hooks, func(run HookRun) bool { return run.State == HookFailed && run.Cleanup != HookCleanup{} })
}

// HasHook reports whether a hook's run is in the given state.
func (j *Journal) HasHook(state HookState) bool {
	return slices.ContainsFunc(j.Hooks, func(run HookRun) bool { return run.State == state })
}

// FailedJobs returns the Jobs and Pods, of hooks or of the manifest, that are behind the journal's failure.
func (j *Journal) FailedJobs() (refs []kube.Ref) {
	if j.Failure == nil {
		return nil
	}
	for _, run := range j.Hooks {
		if run.State == HookFailed {
			refs = append(refs, run.Ref)
		}
	}
	if j.Failure.Job.Name != "" {
		refs = append(refs, j.Failure.Job)
	}
	return refs
}

// HookRanOnce reports whether a hook has failed that is to run again only on request.
func (j *Journal) HookRanOnce() bool {
	return slices.ContainsFunc(j.Hooks, func(run HookRun) bool {
		return run.State == HookFailed && run.Event != helmrelease.HookTest && !run.Repeatable
	})
}

// Phases returns the action's phases, in order.
func (a Action) Phases() []Phase {
	switch a {
	case Install, Upgrade, Rollback:
		return []Phase{PreHooks, Apply, Wait, PostHooks, Tests, Done}
	case Uninstall:
		return []Phase{PreHooks, Delete, PostHooks, Done}
	}
	return nil
}
