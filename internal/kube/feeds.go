package kube

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

const (
	// RecordLabels selects the Secrets that are Helm's records.
	RecordLabels = "owner=helm"
	// RecordFields selects them by their type.
	RecordFields = "type=helm.sh/release.v1"

	// firstListing is how long readers wait for a new watch before they ask the API server themselves.
	firstListing = 3 * time.Second
	// linger is how long a watch that nobody reads is kept, at the least.
	linger = 30 * time.Second
)

// feeds starts a watch when it is first read and ends it when nobody subscribes.
type feeds struct {
	ctx        context.Context //nolint:containedctx // the lifetime of the watches
	client     *Client
	namespaced bool

	mu      sync.Mutex
	running map[feedKey]*feed
}

func newFeeds(ctx context.Context, client *Client, namespaced bool) *feeds {
	return &feeds{ctx: ctx, client: client, namespaced: namespaced, running: map[feedKey]*feed{}}
}

func (fs *feeds) scope(resource Resource, namespace string) string {
	if fs.namespaced && resource.Namespaced {
		return namespace
	}
	return ""
}

func (fs *feeds) managed(resource Resource, namespace string) feedKey {
	return feedKey{resource, Query{Namespace: fs.scope(resource, namespace), Labels: ManagedByLabel + "=" + ManagedByHelm}, byName}
}

func (fs *feeds) records(resource Resource, namespace string) feedKey {
	return feedKey{resource, Query{Namespace: fs.scope(resource, namespace), Labels: RecordLabels, Fields: RecordFields}, byRelease}
}

// subscribe returns the feed for key, started if need be, with w subscribed to a group.
func (fs *feeds) subscribe(key feedKey, group types.NamespacedName, w *Watcher) *feed {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	f := fs.running[key]
	if f == nil {
		f = newFeed(key)
		fs.running[key] = f
		ctx, stop := context.WithCancel(fs.ctx)
		time.AfterFunc(firstListing, f.settle)
		if fs.client.cacheMayLag(key.resource.Kind.GroupKind()) {
			f.settle()
		}
		go f.run(ctx, fs.client)
		go fs.stopWhenUnused(ctx, f, stop)
	}
	f.subscribe(group, w)
	return f
}

func (fs *feeds) stopWhenUnused(ctx context.Context, f *feed, stop func()) {
	defer stop()
	ticker := time.NewTicker(linger)
	defer ticker.Stop()
	for unused := false; !unused; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		fs.mu.Lock()
		if unused = f.unused(); unused {
			delete(fs.running, f.key)
		}
		fs.mu.Unlock()
	}
}

// holding returns the running feeds that select live.
func (fs *feeds) holding(resource Resource, live *Live) []*feed {
	var holders []*feed
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if f := fs.running[fs.managed(resource, live.Namespace)]; f != nil && live.Managed {
		holders = append(holders, f)
	}
	if f := fs.running[fs.records(resource, live.Namespace)]; f != nil && live.Record != nil {
		holders = append(holders, f)
	}
	return holders
}

func (fs *feeds) learn(resource Resource, live *Live) {
	for _, f := range fs.holding(resource, live) {
		f.learn(live)
	}
}

func (fs *feeds) forget(resource Resource, live *Live) {
	for _, f := range fs.holding(resource, live) {
		f.forget(live)
	}
}
