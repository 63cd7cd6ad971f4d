// Package scope holds what the parts of the engine share during one step.
package scope

import (
	"time"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/engine/rules"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// Scope is what the parts of the engine share during one step.
type Scope struct {
	Desired *intent.Desired
	// Inputs are the digests of the desired chart and values.
	Inputs record.Inputs
	View   *kube.View
	Store  record.Store
	Target *apply.Target
	// Seen is the latest observation; nil until there is one.
	Seen *rules.Observation
	// Out collects what the step has to report.
	Out intent.Outcome
	// Progressed says that an operation has got further than before, which ends a backoff.
	Progressed bool
	// ErrorsInARow counts the steps before this one that ended in a transient error.
	ErrorsInARow int
}

// New returns the Scope of a step that has observed nothing yet.
func New(view *kube.View, desired *intent.Desired) *Scope {
	return &Scope{
		Desired: desired, View: view,
		Store: record.Store{View: view, Release: desired.Storage()},
		Target: &apply.Target{
			View: view, Release: desired.Release, Marks: desired.Marks, Ignore: desired.Ignore, KeepData: desired.KeepData,
			Recreate: desired.OperationFor(record.Upgrade).Recreate,
		},
	}
}

// Tell reports an event.
func (s *Scope) Tell(reason, message string) {
	s.Out.Events = append(s.Out.Events, intent.Event{Reason: reason, Message: message})
}

// Warn reports an event that is a warning.
func (s *Scope) Warn(reason, message string) {
	s.Out.Events = append(s.Out.Events, intent.Event{Warning: true, Reason: reason, Message: message})
}

// Holder returns this holder as a journal names it now.
func (s *Scope) Holder() record.Holder {
	holder := s.Desired.Holder
	if holder.Name != "" && holder.Lease == "" {
		holder.Heartbeat = time.Now().UTC()
	}
	return holder
}
