package kube

import (
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"
)

// grouping says under which key a feed files an object, and so what a Watcher
// can read and subscribe to.
type grouping uint8

const (
	byName    grouping = iota // each object alone
	byRelease                 // the records of a release
	together                  // all that the feed selects
	asNews                    // the same, but none is kept
)

func (g grouping) key(live *Live) types.NamespacedName {
	switch {
	case g == byName:
		return types.NamespacedName{Namespace: live.Namespace, Name: live.Name}
	case g == byRelease && live.Record != nil:
		return types.NamespacedName{Namespace: live.Namespace, Name: live.Record.Labels["name"]}
	}
	return types.NamespacedName{}
}

// feedKey says what a feed watches.
type feedKey struct {
	resource Resource
	query    Query
	grouping grouping
}

// feed is one watch and the summaries of what it selects. Answers to requests
// are merged in by resourceVersion, so it never goes back in time.
type feed struct {
	key feedKey
	// settled closes when waiting for the first listing has ended, either way.
	settled    chan struct{}
	settleOnce sync.Once

	mu     sync.Mutex
	groups map[types.NamespacedName][]*Live
	// deleted holds objects known to be gone, whose event has not come yet.
	deleted map[types.UID]struct{}
	// seen is the resourceVersion up to which the watch has delivered.
	seen        string
	current     bool
	subscribers map[types.NamespacedName][]*Watcher
}

func newFeed(key feedKey) *feed {
	return &feed{
		key: key, settled: make(chan struct{}),
		groups:      map[types.NamespacedName][]*Live{},
		deleted:     map[types.UID]struct{}{},
		subscribers: map[types.NamespacedName][]*Watcher{},
	}
}

func (f *feed) settle() { f.settleOnce.Do(func() { close(f.settled) }) }

// read returns a group's objects, and whether the watch is known to be current.
func (f *feed) read(key types.NamespacedName) (found []*Live, current bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, live := range f.groups[key] {
		if _, gone := f.deleted[live.UID]; !gone {
			found = append(found, live)
		}
	}
	return found, f.current
}

// change runs edit under the lock, then wakes the subscribers of the groups it returns.
func (f *feed) change(edit func() []types.NamespacedName) {
	var watchers []*Watcher
	f.mu.Lock()
	for _, key := range edit() {
		watchers = append(watchers, f.subscribers[key]...)
	}
	f.mu.Unlock()
	for _, watcher := range watchers {
		watcher.wake()
	}
}

func (f *feed) index(live *Live) (types.NamespacedName, int) {
	key := f.key.grouping.key(live)
	return key, slices.IndexFunc(f.groups[key], func(known *Live) bool { return known.Name == live.Name })
}

func (f *feed) put(live *Live) []types.NamespacedName {
	key, i := f.index(live)
	switch {
	case f.key.grouping == asNews:
	case i < 0:
		f.groups[key] = append(f.groups[key], live)
	case NotNewer(live.ResourceVersion, f.groups[key][i].ResourceVersion):
		return nil
	default:
		f.groups[key][i] = live
	}
	return []types.NamespacedName{key}
}

// learn takes an object from the answer to a request.
func (f *feed) learn(live *Live) {
	f.change(func() []types.NamespacedName {
		if NotNewer(live.ResourceVersion, f.seen) {
			return nil // the watch has told of it, and perhaps of its deletion
		}
		return f.put(live)
	})
}

// forget takes the news that an object is gone from the answer to a request.
func (f *feed) forget(live *Live) {
	f.change(func() []types.NamespacedName {
		key, i := f.index(live)
		if i < 0 || f.groups[key][i].UID != live.UID {
			return nil
		}
		f.deleted[live.UID] = struct{}{}
		return []types.NamespacedName{key}
	})
}

// Add, Update, Delete, Replace and Resync make a feed a cache.ReflectorStore.

func (f *feed) Add(object any) error { return f.Update(object) }

func (f *feed) Update(object any) error {
	live := liveOf(object)
	f.change(func() []types.NamespacedName {
		f.seen = live.ResourceVersion
		return f.put(live)
	})
	return nil
}

func (f *feed) Delete(object any) error {
	live := liveOf(object)
	f.change(func() []types.NamespacedName {
		f.seen = live.ResourceVersion
		delete(f.deleted, live.UID)
		key, i := f.index(live)
		if f.key.grouping == asNews {
			return []types.NamespacedName{key}
		} else if i < 0 || (f.groups[key][i].ResourceVersion != live.ResourceVersion && NotNewer(live.ResourceVersion, f.groups[key][i].ResourceVersion)) {
			return nil
		}
		if f.groups[key] = slices.Delete(f.groups[key], i, i+1); len(f.groups[key]) == 0 {
			delete(f.groups, key)
		}
		return []types.NamespacedName{key}
	})
	return nil
}

func (f *feed) Replace(objects []any, resourceVersion string) error {
	f.change(func() []types.NamespacedName {
		before, deletedBefore := f.groups, f.deleted
		f.groups, f.deleted = make(map[types.NamespacedName][]*Live, len(objects)), map[types.UID]struct{}{}
		keep := func(live *Live) {
			f.put(live)
			if _, gone := deletedBefore[live.UID]; gone {
				f.deleted[live.UID] = struct{}{}
			}
		}
		for _, object := range objects {
			keep(liveOf(object))
		}
		for _, group := range before {
			for _, live := range group {
				if live.ResourceVersion != resourceVersion && NotNewer(resourceVersion, live.ResourceVersion) {
					keep(live)
				}
			}
		}
		f.seen, f.current = resourceVersion, true
		return f.subscribed()
	})
	f.settle()
	return nil
}

func (f *feed) Resync() error { return nil }

// lapse makes readers turn to the API server until the watch works again.
func (f *feed) lapse() {
	f.change(func() []types.NamespacedName {
		if !f.current {
			return nil
		}
		f.current = false
		return f.subscribed()
	})
	f.settle()
}

func (f *feed) subscribed() []types.NamespacedName {
	keys := make([]types.NamespacedName, 0, len(f.subscribers))
	for key := range f.subscribers {
		keys = append(keys, key)
	}
	return keys
}

func (f *feed) subscribe(key types.NamespacedName, w *Watcher) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !slices.Contains(f.subscribers[key], w) {
		f.subscribers[key] = append(f.subscribers[key], w)
	}
}

func (f *feed) unsubscribe(key types.NamespacedName, w *Watcher) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.subscribers[key] = slices.DeleteFunc(f.subscribers[key], func(other *Watcher) bool { return other == w })
	if len(f.subscribers[key]) == 0 {
		delete(f.subscribers, key)
	}
}

func (f *feed) unused() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(f.subscribers) == 0
}
