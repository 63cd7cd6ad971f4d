package status

import (
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/windvane-dev/windvane/internal/cli/subject"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// A record that Helm has written names its chart only inside its compressed data. This file finds those names for a table.

func (l *Lister) knownChart(found *subject.Subject, head *record.Revision) (chart string, known bool) {
	if found.Object != nil {
		if number, chart, _ := found.Object.ReportedRevision(); number == head.Number && chart != "" {
			return chart, true
		}
	}
	cached, known := l.charts.Load(head.Live.UID)
	return fmt.Sprint(cached), known
}

// listCharts reads the records by pages, if most of them would otherwise be read one by one.
func (l *Lister) listCharts(ctx context.Context, fleet *subject.Fleet, selected []*subject.Subject) {
	const few = 20
	unknown := sets.New[types.UID]()
	for _, found := range selected {
		if head := found.History.Head(); head != nil && head.Journal == nil {
			if _, known := l.knownChart(found, head); !known {
				unknown.Insert(head.Live.UID)
			}
		}
	}
	secrets, err := l.View.Resource(ctx, kube.Secret)
	if err != nil || len(l.States) > 0 || unknown.Len() <= max(few, len(fleet.Subjects)/2) {
		return
	}
	query := subject.RecordsQuery(kube.Release{Namespace: l.Namespace})
	query.Labels += ",status!=superseded"
	_ = l.View.Each(ctx, secrets, query, func(text []byte) error { // chartOf reads what this misses
		var secret corev1.Secret
		err := json.Unmarshal(text, &secret)
		if unknown.Has(secret.UID) {
			if stored, corrupt := record.DecodeSummary(secret.Data["release"]); corrupt == nil && stored.Chart.Name != "" {
				l.charts.Store(secret.UID, stored.Chart.Name+"-"+stored.Chart.Version)
			}
		}
		return err
	})
}

// chartOf names the chart of a release whose record has no journal.
func (l *Lister) chartOf(ctx context.Context, found *subject.Subject) (string, error) {
	head := found.History.Head()
	if head == nil {
		return "", nil
	} else if chart, known := l.knownChart(found, head); known {
		return chart, nil
	}
	entry, err := l.revision(ctx, found.Release, head)
	if kube.IsRefusal(err) {
		return "", nil
	} else if err == nil {
		l.charts.Store(head.Live.UID, entry.Chart)
	}
	return entry.Chart, err
}

// forgetCharts drops those of records that are no longer a head.
func (l *Lister) forgetCharts(fleet *subject.Fleet) {
	heads := map[types.UID]bool{}
	for _, found := range fleet.Subjects {
		if head := found.History.Head(); head != nil {
			heads[head.Live.UID] = true
		}
	}
	l.charts.Range(func(key, _ any) bool {
		if uid, _ := key.(types.UID); !heads[uid] {
			l.charts.Delete(key)
		}
		return true
	})
}
