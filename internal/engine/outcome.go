package engine

import (
	"time"

	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// State is where a release stands.
type State uint8

// The states.
const (
	// Working: the release is on its way, or is waiting for something that should come.
	Working State = iota
	// Ready: these inputs are deployed, and healthy now.
	Ready
	// Stalled: something is wrong. The engine goes on watching, and retrying where that can help.
	Stalled
	Suspended
	// Gone: the deletion has ended, and the owner may go.
	Gone
)

func (s State) String() string {
	return [...]string{"Working", "Ready", "Stalled", "Suspended", "Gone"}[s]
}

// The reasons of Outcomes and Events. docs/recovery.md gives the way out of each that stalls.
const (
	ReasonDeployed           = "Deployed"
	ReasonProgressing        = "Progressing"
	ReasonSuspended          = "Suspended"
	ReasonOtherOperation     = "OtherOperationInProgress"
	ReasonRetrying           = "Retrying"
	ReasonBlocked            = "Blocked"
	ReasonAccessDenied       = "AccessDenied"
	ReasonUnhealthy          = "Unhealthy"
	ReasonClaimed            = "ClaimedByAnother"
	ReasonReleaseExists      = "ReleaseExists"
	ReasonNewerFormat        = "NewerFormat"
	ReasonChartUnavailable   = "ChartUnavailable"
	ReasonValuesUnavailable  = "ValuesUnavailable"
	ReasonClusterUnavailable = "ClusterUnavailable"
	ReasonInvalidSpec        = "InvalidSpec"
	ReasonDependencyNotReady = "DependencyNotReady"
	ReasonDependencyCycle    = "DependencyCycle"
	ReasonDependentsRemain   = "DependentsRemain"
	ReasonRenderFailed       = "RenderFailed"
	ReasonRecordTooLarge     = "RecordTooLarge"
	ReasonKindNotServed      = "KindNotServed"
	ReasonObjectExists       = "ObjectExists"
	ReasonObjectRefused      = "ObjectRefused"
	ReasonImmutableField     = "ImmutableField"
	ReasonHookFailed         = "HookFailed"
	ReasonHookOverdue        = "HookOverdue"
	ReasonHookUnknown        = "HookOutcomeUnknown"
	ReasonTestFailed         = "TestFailed"
	ReasonJobFailed          = "JobFailed"
	ReasonRolloutFailed      = "RolloutFailed"
	ReasonRolledBack         = "RolledBack"
	ReasonDeletionBlocked    = "DeletionBlocked"
	ReasonInstalled          = "Installed"
	ReasonUpgraded           = "Upgraded"
	ReasonUninstalled        = "Uninstalled"
	ReasonOrphaned           = "Orphaned"
	ReasonGaveUp             = "GaveUp"
	ReasonAdopted            = "Adopted"
	ReasonResumed            = "Resumed"
	ReasonStaleRecordClosed  = "StaleRecordClosed"
	ReasonKept               = "Kept"
	ReasonCRDNotUpgraded     = "CRDNotUpgraded"
	ReasonHooksSkipped       = "HooksSkipped"
	ReasonHookNotHeld        = "HookNotHeld"
	ReasonDriftCorrected     = "DriftCorrected"
	ReasonHandedOver         = "HandedOver"
	ReasonPodReplaced        = "PodReplaced"
	ReasonCancelled          = "Cancelled"
	ReasonRendersDifferently = "RendersDifferently"
	ReasonValuesUnchecked    = "ValuesUnchecked"
	ReasonDriftDetected      = "DriftDetected"
)

// Verdict is a State and why.
type Verdict struct {
	State  State
	Reason string
	// Message is masked and bounded. Lines after the first suggest commands.
	Message string
	// Next, if set, is when to step again even if nothing wakes the release.
	Next time.Duration
}

// Outcome is what came of a step. It feeds status, events and the command line.
type Outcome struct {
	Verdict
	// Observed is false if the records could not be read; what follows is then empty.
	Observed bool
	// History is the release's revisions, if the owner may touch them.
	History record.History
	// HeadPayload and HeadContent are the highest revision's record, as far as the step had it in hand. They hold secrets.
	HeadPayload *record.Payload
	HeadContent *record.Content
	// Current says that the desired inputs are deployed, healthy or not.
	Current bool
	// Begun says that the highest revision is this holder's own, and leads to the desired inputs.
	Begun bool
	// ReadyObjects of TotalObjects are ready, if they were assessed.
	ReadyObjects, TotalObjects int
	// Hook is the Job or Pod that is being waited for, if any.
	Hook *kube.Ref
	// Drift describes each object that differs from the manifest and has been left so.
	Drift []string
	// HandedOver names, for each object that has some, the fields that are left to their other writers.
	HandedOver []string
	// Kept names each object that has left the chart and stays, with the reason.
	Kept []string
	Memo Memo
	// Events are what happened in this step.
	Events []Event
	// Phases are those that ended in this step.
	Phases []PhaseTime
}

// Event is something that a person may want to hear of. Its message is masked and bounded.
type Event struct {
	Warning         bool
	Reason, Message string
}

// PhaseTime is how long this process saw an operation in a phase.
type PhaseTime struct {
	Action record.Action
	Phase  record.Phase
	Took   time.Duration
}

// sooner brings Next forward to at most wait; a wait that is over means at once.
func (v *Verdict) sooner(wait time.Duration) *Verdict {
	if wait = max(wait, time.Millisecond); v.Next == 0 || wait < v.Next {
		v.Next = wait
	}
	return v
}

// suggest adds a command to the message, if there is one.
func (v *Verdict) suggest(purpose, command string) *Verdict {
	if command != "" {
		v.Message += "\n  " + purpose + ": " + command
	}
	return v
}

func working(reason, message string) *Verdict {
	return &Verdict{State: Working, Reason: reason, Message: message}
}

func stalled(reason, message string) *Verdict {
	return &Verdict{State: Stalled, Reason: reason, Message: message}
}

// Verdict returns how a release stands behind the obstacle.
func (o *Obstacle) Verdict() *Verdict {
	v := &Verdict{State: Working, Reason: o.Reason, Message: o.Message, Next: o.Retry}
	if o.Stalled {
		v.State = Stalled
	}
	return v
}
