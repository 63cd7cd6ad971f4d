package status

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/windvane-dev/windvane/internal/cli/subject"
	"github.com/windvane-dev/windvane/internal/engine/intent"
)

const (
	readsAtOnce = 16
	// stateUnknown is a release of a list that could not be looked at.
	stateUnknown = "Unknown"
	// stateWaiting is a release of a list whose plan waits for approval or a window.
	stateWaiting = "Waiting"
)

// states are those that a list can show, the worst first.
func states() []string {
	return []string{intent.Stalled.String(), stateUnknown, stateWaiting, intent.Working.String(), intent.Suspended.String(), intent.Ready.String(), stateDeployed, stateUninstalled}
}

// ParseStates checks the names of states, which may be in any case.
func ParseStates(names []string) ([]string, error) {
	known, parsed := states(), make([]string, len(names))
	for i, name := range names {
		at := slices.IndexFunc(known, func(state string) bool { return strings.EqualFold(state, strings.TrimSpace(name)) })
		if at < 0 {
			return nil, fmt.Errorf("%q is none of %s", name, strings.Join(known, ", "))
		}
		parsed[i] = known[at]
	}
	return parsed, nil
}

// Lister reads tables of releases.
type Lister struct {
	*Reader
	// Namespace is empty for all.
	Namespace string
	// Kinds are those of subject.ReadFleet.
	Kinds    []string
	Selector labels.Selector
	// States, if any, are the only ones to show.
	States []string

	// charts holds the chart of each record with no journal that has been read, by its UID.
	charts sync.Map
}

// List returns the objects that manage releases, and the releases that none manages, the broken first.
func (l *Lister) List(ctx context.Context) (*Table, error) {
	table, _, err := l.list(ctx)
	if err != nil {
		return nil, err
	}
	table.Releases = slices.DeleteFunc(table.Releases, l.hides)
	return table, nil
}

func (l *Lister) hides(s *Status) bool {
	return len(l.States) > 0 && !slices.Contains(l.States, s.State)
}

// list leaves the filter by state to its caller.
func (l *Lister) list(ctx context.Context) (*Table, *subject.Fleet, error) {
	fleet, err := subject.ReadFleet(ctx, l.View.Client, l.Namespace, l.Kinds)
	if err != nil {
		return nil, nil, err
	}
	arguments := fleet.Arguments()
	selected := slices.DeleteFunc(slices.Clone(fleet.Subjects), func(found *subject.Subject) bool { return !l.Selector.Matches(found.Labels()) })
	table := &Table{Releases: make([]*Status, len(selected)), Warnings: fleet.Gaps, namespace: l.Namespace}
	l.listCharts(ctx, fleet, selected)
	reader := *l.Reader
	reader.versions = subject.ListedVersions(l.View.Client, l.Namespace, len(selected))
	var group errgroup.Group
	group.SetLimit(readsAtOnce)
	for i, found := range selected {
		group.Go(func() error {
			s, err := reader.summary(ctx, found)
			if s.State == intent.Working.String() && found.Object != nil && found.Object.WaitsAtGate() {
				s.State = stateWaiting
			}
			if err == nil && s.Chart == "" && !l.hides(s) {
				s.Chart, err = l.chartOf(ctx, found)
			}
			if err != nil {
				s.State, s.Message = stateUnknown, err.Error()
			}
			s.Argument, table.Releases[i] = arguments[found], s
			return ctx.Err()
		})
	}
	err = group.Wait()
	order := states()
	slices.SortFunc(table.Releases, func(a, b *Status) int {
		return cmp.Or(cmp.Compare(slices.Index(order, a.State), slices.Index(order, b.State)),
			cmp.Compare(a.Argument.Namespace, b.Argument.Namespace), cmp.Compare(a.Argument.Name, b.Argument.Name))
	})
	return table, fleet, err
}

// Count returns how many releases are broken, and how many are still on their way.
func (t *Table) Count() (broken, working int) {
	for _, s := range t.Releases {
		switch s.State {
		case intent.Stalled.String(), stateUnknown:
			broken++
		case intent.Working.String(), stateWaiting:
			working++
		}
	}
	return broken, working
}
