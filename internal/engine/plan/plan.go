// Package plan works out what a revision would do, and writes nothing. A Plan is built from the desired inputs or from
// a stored revision. Diff, Preflight and the executor all take that one value.
package plan

import (
	"slices"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/engine/ledger"
	"github.com/windvane-dev/windvane/internal/engine/mask"
	"github.com/windvane-dev/windvane/internal/engine/rules"
	"github.com/windvane-dev/windvane/internal/engine/scope"
	"github.com/windvane-dev/windvane/internal/hook"
	"github.com/windvane-dev/windvane/internal/record"
	"github.com/windvane-dev/windvane/internal/render"
)

// Plan is what one revision does to the cluster. Its objects and notes hold secrets.
type Plan struct {
	Action record.Action
	Number int
	// Recorded is the revision whose record holds the plan already. It is nil for a plan that has yet to be recorded.
	Recorded *record.Revision
	// Record holds the manifest and its objects, and Journal what is to be pruned and which hooks have run.
	Record  *ledger.Stored
	Journal *record.Journal
	// Model is the revision whose labels a new record gets, if any.
	Model *record.Revision
	// CRDs are those of the chart's crds/ that are to be created or upgraded first.
	CRDs *apply.Survey
	// Pre and Post are the hooks before and after the objects, those that have run included.
	Pre, Post []hook.Step
	// Warnings say what the render left unchecked, or what a rollback does not undo.
	Warnings []string

	// presence is how much of the release is in the cluster.
	presence apply.Presence
	lookups  lookups
}

// HooksToRun returns those of steps that have yet to succeed.
func (p *Plan) HooksToRun(steps []hook.Step) []hook.Step {
	return slices.DeleteFunc(slices.Clone(steps), func(step hook.Step) bool {
		return slices.ContainsFunc(p.Journal.Hooks, func(run record.HookRun) bool {
			return run.Event == step.Event && run.Step == step.Index && run.State == record.HookSucceeded
		})
	})
}

// Tools are what the planners of all releases share.
type Tools struct {
	Renderer    render.Renderer
	Packer      *record.Packer
	Definitions *apply.Definitions
}

// Planner builds and examines the plans of one release.
type Planner struct {
	*scope.Scope
	*Tools
	Ledger *ledger.Ledger
	Masker *mask.Masker

	// lookedUp is what the latest render looked up.
	lookedUp lookups
	// apis is a digest of the cluster's APIs, if the release follows them.
	apis     string
	question apiQuestion
	perHead  ledger.PerHead[headMemory]
}

// headMemory is forgotten when another revision becomes the head.
type headMemory struct {
	compared rules.LastComparison
	// lookups are those of the render that the record was made from, or last compared with.
	lookups lookups
}

func (pl *Planner) head() *headMemory { return pl.perHead.Get(pl.Ledger) }

// NoteRecorded tells the planner that a plan has become the head, which thus needs no comparing.
func (pl *Planner) NoteRecorded(p *Plan) {
	*pl.head() = headMemory{compared: rules.LastComparison{Inputs: pl.Inputs, APIs: p.Journal.APIs}, lookups: p.lookups}
}
