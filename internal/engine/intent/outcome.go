package intent

import (
	"fmt"
	"strings"
	"time"

	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// Condition sums a release up for people and tools that wait for it.
type Condition uint8

// The conditions.
const (
	// Working: the release is on its way, or is waiting for something that should come.
	Working Condition = iota
	// Ready: these inputs are deployed, and healthy now.
	Ready
	// Stalled: something is wrong. The engine goes on watching, and retrying where that can help.
	Stalled
	Suspended
	// Gone: the deletion has ended, and the owner may go.
	Gone
)

func (c Condition) String() string {
	return [...]string{"Working", "Ready", "Stalled", "Suspended", "Gone"}[c]
}

// Verdict is a Condition and why.
type Verdict struct {
	Condition Condition
	Reason    string
	// Message is masked and bounded. Lines after the first suggest commands.
	Message string
	// Next, if set, is when to step again even if nothing wakes the release.
	Next time.Duration
}

// Retries says whether a release that has failed will be tried again unasked.
type Retries uint8

// How many retries a failed release has left.
const (
	NoRetries Retries = iota
	CountedRetries
	EndlessRetries
)

// Outcome is what came of a step. It feeds status, events and the command line.
type Outcome struct {
	Verdict
	// Observed is false if the records could not be read; what follows is then empty.
	Observed bool
	State    State
	Retries  Retries
	// History is the release's revisions, if the owner may touch them.
	History record.History
	// HeadPayload and HeadContent are the highest revision's record, if the step has read it. They hold secrets.
	HeadPayload *record.Payload
	HeadContent *record.Content
	// Current says that the desired inputs are deployed, healthy or not.
	Current bool
	// Plan is the one that waits for approval or a window, if any.
	Plan *WaitingPlan
	// Hold is what the owner is to note from now on.
	Hold Hold
	// OwnRevision is the number of a command's revision, once it has one. It makes no other, but for a rollback.
	OwnRevision int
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

// DeployedVersion returns the version of the deployed revision's chart, or "" if Windvane has deployed none.
func (o *Outcome) DeployedVersion() string {
	if deployed := o.History.LastDeployed(); deployed != nil && deployed.Journal != nil {
		return deployed.Journal.Chart.Version
	}
	return ""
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

// Sooner brings Next forward to at most wait; a wait that is over means at once.
func (v *Verdict) Sooner(wait time.Duration) *Verdict {
	wait = max(wait, time.Millisecond)
	if v.Next == 0 || wait < v.Next {
		v.Next = wait
	}
	return v
}

// Suggest adds a command to the message, if there is one.
func (v *Verdict) Suggest(purpose, command string) *Verdict {
	if command != "" {
		v.Message += "\n  " + purpose + ": " + command
	}
	return v
}

// NewWorking returns the verdict on a release that is on its way.
func NewWorking(reason, message string) *Verdict {
	return &Verdict{Condition: Working, Reason: reason, Message: message}
}

// NewStalled returns the verdict on a release with which something is wrong.
func NewStalled(reason, message string) *Verdict {
	return &Verdict{Condition: Stalled, Reason: reason, Message: message}
}

// Verdict returns the verdict on a release that the obstacle blocks.
func (o *Obstacle) Verdict() *Verdict {
	v := &Verdict{Condition: Working, Reason: o.Reason, Message: o.Message, Next: o.Retry}
	if o.Stalled {
		v.Condition = Stalled
	}
	return v
}

// JoinNames names objects for a message, which is cut to size later.
func JoinNames[T fmt.Stringer](items []T) string {
	names := make([]string, len(items))
	for i, item := range items {
		names[i] = item.String()
	}
	return strings.Join(names, ", ")
}
