// Package ledger reads and writes one release's records for the engine, and knows which objects they name.
package ledger

import (
	"cmp"
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/engine/scope"
	"github.com/windvane-dev/windvane/internal/record"
)

// Ledger is one release's records, as far as a process has read and written them. What it remembers only saves requests.
type Ledger struct {
	*scope.Scope
	// OnParse, if set, is shown each manifest that is parsed, so that its secrets can be learnt.
	OnParse func([]*apply.Object)

	// Working is the head revision, with progress that has not been worth a write yet.
	Working *record.Revision
	// Head is what is known of the head revision's record.
	Head HeadNotes
	// NextNumber, if set, is the lowest revision number that is free.
	NextNumber int

	// stored holds the records that have been read or made, by UID.
	stored map[types.UID]*Stored
	// trusted holds the seals of the records that are provably Windvane's.
	trusted map[string]bool
}

// HeadNotes are forgotten when another revision becomes the head.
type HeadNotes struct {
	uid types.UID
	// Since is when this process first saw the revision.
	Since time.Time
	// UnsavedSince is when the journal first ran ahead of the record.
	UnsavedSince time.Time
	// Unusable says that the record is corrupt, or not provably Windvane's.
	Unusable bool
	// UnusableTarget is the record that a rollback needed, if that is corrupt or untrusted.
	UnusableTarget types.UID
	// TrimRefused says that deleting a surplus record has been refused.
	TrimRefused bool
}

// PerHead holds a value that is forgotten when another revision becomes the head.
type PerHead[T any] struct {
	of    types.UID
	value T
}

// Get returns the value for the ledger's present head.
func (p *PerHead[T]) Get(l *Ledger) *T {
	if p.of != l.Head.uid {
		*p = PerHead[T]{of: l.Head.uid}
	}
	return &p.value
}

// History returns the revisions as last seen. The working copy stands in for the head while that record is unchanged.
func (l *Ledger) History(ctx context.Context) (record.History, error) {
	history, err := l.Store.HistoryWith(ctx, l.Working)
	if err != nil {
		return nil, err
	}
	head := history.Head()
	if head == nil {
		if l.Head.uid != "" {
			l.Head, l.Working = HeadNotes{}, nil
		}
		return history, nil
	}
	if head.Live.UID != l.Head.uid {
		l.Head = HeadNotes{uid: head.Live.UID, Since: time.Now()}
	}
	if head != l.Working {
		l.Working, l.Head.UnsavedSince = head, time.Time{}
	}
	return history, nil
}

// DropWorkingCopy forgets progress that has not been saved.
func (l *Ledger) DropWorkingCopy() {
	if l.Working != nil && l.Working.Live != nil {
		l.Working = nil
	}
}

// Rest frees the working copy of a small release that has settled. Its journal is quick to decode again, and a process may hold thousands.
func (l *Ledger) Rest() {
	const fewObjects = 64
	if w := l.Working; w != nil && w.Deployed() && w.HasInventory() && len(w.Journal.Inventory) <= fewObjects && l.Head.UnsavedSince.IsZero() {
		l.DropWorkingCopy()
	}
}

// PresentOperation returns how the head's action, or else the next, is carried out.
func (l *Ledger) PresentOperation() intent.Operation {
	action := record.Install
	switch {
	case l.Desired.Deletion != nil:
		action = record.Uninstall
	case l.Working != nil && l.Working.Journal != nil:
		action = l.Working.Journal.Action
	}
	return l.Desired.OperationFor(action)
}

// Owner returns the owner for a record that is written now. A command passes on the claim that it finds.
func (l *Ledger) Owner() record.Owner { return cmp.Or(l.Desired.Owner, l.Seen.History.Claim()) }
