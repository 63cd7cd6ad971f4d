package status

import (
	"context"
	"slices"
	"time"

	"github.com/windvane-dev/windvane/internal/cli/subject"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/kube"
)

const (
	// quietLook finds what no watch tells of: an input that has changed, and an operation that has gone stale.
	quietLook = 30 * time.Second
	// unwatchedLook is for an account that may list but not watch, and for an API server that is away.
	unwatchedLook = 3 * time.Second
	// shortestRest and restFactor keep a busy fleet from being listed all the time.
	shortestRest = 500 * time.Millisecond
	restFactor   = 4
)

// Watch calls show with the table, and then with the rows that change, until ctx ends. A row that leaves the states
// to be shown is shown once more, and one that is deleted as Gone. It bears with an API server that is away.
func (l *Lister) Watch(ctx context.Context, show func(*Table) error, warn func(string)) error {
	woken := make(chan struct{}, 1)
	view := kube.NewWatcher(func() {
		select {
		case woken <- struct{}{}:
		default:
		}
	}).View(l.View.Client)
	defer view.Watcher.Close()
	var shown map[subject.Argument]*Status
	for away := false; ; {
		begun, next := time.Now(), unwatchedLook
		table, fleet, err := l.list(ctx)
		switch {
		case ctx.Err() != nil:
			return nil // that is how a watch ends
		case err != nil && (shown == nil || !isOutage(err)):
			return err
		case err != nil && !away:
			warn("The table may be out of date: " + err.Error())
		case err == nil:
			l.forgetCharts(fleet)
			if l.subscribe(ctx, view, fleet) {
				next = quietLook
			}
			if shown, err = l.showChanges(table, shown, show); err != nil {
				return err
			}
		}
		away = err != nil
		rest := min(max(shortestRest, restFactor*time.Since(begun)), quietLook)
		pause(ctx, rest, nil)
		pause(ctx, next-rest, woken)
	}
}

func pause(ctx context.Context, longest time.Duration, woken <-chan struct{}) {
	select {
	case <-ctx.Done():
	case <-woken:
	case <-time.After(longest):
	}
}

// subscribe reports whether all that was listed is watched. A new watch wakes its reader, so no change is lost before it.
func (l *Lister) subscribe(ctx context.Context, view *kube.View, fleet *subject.Fleet) bool {
	view.Watcher.Sweep()
	for _, kind := range fleet.Kinds {
		view.Notice(ctx, kind, kube.Query{Namespace: l.Namespace})
	}
	if secrets, err := view.Resource(ctx, kube.Secret); err == nil && !fleet.LacksRecords {
		view.Notice(ctx, secrets, subject.RecordsQuery(kube.Release{Namespace: l.Namespace}))
	}
	return !view.Watcher.MustPoll()
}

// showChanges shows what differs from before, and returns the rows that are now in view.
func (l *Lister) showChanges(table *Table, before map[subject.Argument]*Status, show func(*Table) error) (map[subject.Argument]*Status, error) {
	now, all := map[subject.Argument]*Status{}, table.Releases
	table.Releases, table.continues = []*Status{}, before != nil
	for _, s := range all {
		last := before[s.Argument]
		delete(before, s.Argument)
		if !l.hides(s) {
			now[s.Argument] = s
		}
		if (last == nil && !l.hides(s)) || (last != nil && !s.saysTheSame(last)) {
			table.Releases = append(table.Releases, s)
		}
	}
	for _, last := range before {
		gone := *last
		gone.State, gone.Message, gone.Next, gone.Phase = intent.Gone.String(), "", nil, ""
		table.Releases = append(table.Releases, &gone)
	}
	if table.continues {
		if table.Warnings = nil; len(table.Releases) == 0 {
			return now, nil
		}
	}
	return now, show(table)
}

func (s *Status) saysTheSame(other *Status) bool {
	return s.Revision == other.Revision && slices.Equal([]string{s.State, s.Message, s.Chart, s.ManagedBy}, []string{other.State, other.Message, other.Chart, other.ManagedBy})
}
