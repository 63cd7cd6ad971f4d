package kube

import (
	"context"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

// Watcher subscribes its owner to whatever it reads through a View. A read
// subscribes before it looks, so no change can slip between the two.
type Watcher struct {
	wake func()

	mu sync.Mutex
	// read says of each subscription whether it was read since the last Sweep.
	read      map[subscription]bool
	unwatched bool
}

type subscription struct {
	feed  *feed
	group types.NamespacedName
}

// NewWatcher returns a Watcher that calls wake, which must not block, on each change.
func NewWatcher(wake func()) *Watcher {
	return &Watcher{wake: wake, read: map[subscription]bool{}}
}

// Sweep ends the subscriptions to all that was not read since the last Sweep.
func (w *Watcher) Sweep() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for s, read := range w.read {
		w.read[s] = false
		if !read {
			s.feed.unsubscribe(s.group, w)
			delete(w.read, s)
		}
	}
	w.unwatched = false
}

// Close ends all subscriptions.
func (w *Watcher) Close() {
	w.Sweep()
	w.Sweep()
}

// MustPoll reports whether something read since the last Sweep has no working
// watch, so that its changes wake nobody.
func (w *Watcher) MustPoll() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.unwatched
}

func (w *Watcher) noteUnwatched() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.unwatched = true
}

// View is a Client whose reads come from the shared watches, where its account
// may see them, and subscribe a Watcher. These read one object:
//
//	            asks the API server    subscribes    sees one without Helm's label
//	Object      no                     yes           no
//	Confirmed   if Object finds none   yes           yes, but is not woken for it
//	Fresh       yes                    yes           yes, but is not woken for it
//	Named       no                     yes           yes, by a watch of its own
//	Look, Get   yes                    no            yes
type View struct {
	*Client
	Watcher *Watcher
}

// View returns a View of what client may read.
func (w *Watcher) View(client *Client) *View { return &View{client, w} }

func (v *View) subscribe(key feedKey, group types.NamespacedName) *feed {
	w := v.Watcher
	f := v.feeds.subscribe(key, group, w)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.read[subscription{f, group}] = true
	return f
}

// read returns a group of objects from its feed. If ask is set, the feed cannot tell and the API server must.
func (v *View) read(ctx context.Context, key feedKey, namespace string, group types.NamespacedName) (found []*Live, ask bool, err error) {
	f := v.subscribe(key, group)
	allowed, err := v.mayList(ctx, key.resource, namespace)
	if err != nil {
		return nil, false, err
	}
	select {
	case <-f.settled:
	case <-ctx.Done():
		return nil, false, ctx.Err()
	}
	found, current := f.read(group)
	if !current {
		v.Watcher.noteUnwatched()
	}
	if !current || !allowed {
		return nil, true, nil
	}
	return found, false, nil
}

func (v *View) readOne(ctx context.Context, ref Ref, key func(Resource) feedKey) (live *Live, ask bool, err error) {
	resource, err := v.Locate(ctx, ref)
	if IsGone(err) {
		v.Watcher.noteUnwatched() // nothing tells of a kind's return
		return nil, false, nil
	} else if err != nil {
		return nil, false, err
	}
	found, ask, err := v.read(ctx, key(resource), ref.Namespace, types.NamespacedName{Namespace: ref.Namespace, Name: ref.Name})
	if len(found) == 0 {
		return nil, ask, err
	}
	return found[0], false, nil
}

func (v *View) readManaged(ctx context.Context, ref Ref) (live *Live, ask bool, err error) {
	return v.readOne(ctx, ref, func(resource Resource) feedKey { return v.feeds.managed(resource, ref.Namespace) })
}

// Follow starts the watches for these objects side by side, ahead of reading them.
func (v *View) Follow(ctx context.Context, refs []Ref) {
	for _, ref := range refs {
		if resource, ok := v.discovery.current.Load().exact[ref.GVK()]; ok && ctx.Err() == nil {
			v.subscribe(v.feeds.managed(resource, ref.Namespace), types.NamespacedName{Namespace: ref.Namespace, Name: ref.Name})
		}
	}
}

// Object returns an object of a release or a hook. It is nil if there is none,
// and may be nil if the object lacks Helm's label.
func (v *View) Object(ctx context.Context, ref Ref) (*Live, error) {
	live, ask, err := v.readManaged(ctx, ref)
	if ask {
		return v.Look(ctx, ref)
	}
	return live, err
}

// Confirmed is Object, but asks the API server before it says that there is none.
func (v *View) Confirmed(ctx context.Context, ref Ref) (*Live, error) {
	live, _, err := v.readManaged(ctx, ref)
	if live == nil && err == nil {
		return v.Look(ctx, ref)
	}
	return live, err
}

// Fresh reads an object from the API server, and subscribes to it as Object does.
func (v *View) Fresh(ctx context.Context, ref Ref) (*Live, error) {
	cached, _, err := v.readManaged(ctx, ref)
	if err != nil {
		return nil, err
	}
	live, err := v.Look(ctx, ref)
	if resource, located := v.Locate(ctx, ref); err == nil && located == nil && live == nil && cached != nil {
		v.feeds.forget(resource, cached)
	}
	return live, err
}

// Named returns any one object, through a watch of its own: for an input, such
// as a Secret with values, that no label marks.
func (v *View) Named(ctx context.Context, ref Ref) (*Live, error) {
	live, ask, err := v.readOne(ctx, ref, func(resource Resource) feedKey {
		return feedKey{resource, Query{Namespace: ref.Namespace, Fields: fields.OneTermEqualSelector("metadata.name", ref.Name).String()}, byName}
	})
	if ask {
		return v.Look(ctx, ref)
	}
	return live, err
}

// Pods returns the Pods that a workload's selector matches.
func (v *View) Pods(ctx context.Context, namespace, selector string) ([]*Live, error) {
	resource, err := v.Resource(ctx, Pod)
	if err != nil {
		return nil, err
	}
	query := Query{Namespace: namespace, Labels: selector}
	found, ask, err := v.read(ctx, feedKey{resource, query, together}, namespace, types.NamespacedName{})
	if ask {
		return v.List(ctx, resource, query)
	}
	return found, err
}

// PodsSoFar is Pods for one who can do without them. It returns only what their watch has told, waits for nothing,
// and starts no watch that would be refused.
func (v *View) PodsSoFar(ctx context.Context, namespace, selector string) []*Live {
	resource, err := v.Resource(ctx, Pod)
	if err != nil {
		return nil
	}
	if allowed, _ := v.mayList(ctx, resource, namespace); !allowed {
		return nil
	}
	if allowed, _ := v.feeds.client.may(ctx, "watch", resource, namespace); !allowed {
		return nil
	}
	found, _ := v.subscribe(feedKey{resource, Query{Namespace: namespace, Labels: selector}, together}, types.NamespacedName{}).read(types.NamespacedName{})
	return found
}

// Notice subscribes to all that a query selects, for one who lists it anew when woken.
func (v *View) Notice(ctx context.Context, resource Resource, query Query) {
	_, _, _ = v.read(ctx, feedKey{resource, query, asNews}, query.Namespace, types.NamespacedName{}) // MustPoll tells if that fails
}

// Records returns the metadata of a release's records, in no order.
func (v *View) Records(ctx context.Context, release Release) ([]*Live, error) {
	resource, err := v.Resource(ctx, Secret)
	if err != nil {
		return nil, err
	}
	found, ask, err := v.read(ctx, v.feeds.records(resource, release.Namespace), release.Namespace, types.NamespacedName(release))
	if ask {
		return v.listRecords(ctx, resource, release)
	}
	return found, err
}

// RefreshRecords reads a release's records from the API server, so that
// Records is at least as new as this moment.
func (v *View) RefreshRecords(ctx context.Context, release Release) error {
	resource, err := v.Resource(ctx, Secret)
	if err != nil {
		return err
	}
	f := v.subscribe(v.feeds.records(resource, release.Namespace), types.NamespacedName(release))
	before, _ := f.read(types.NamespacedName(release))
	now, err := v.listRecords(ctx, resource, release)
	if err != nil {
		return err
	}
	for _, live := range now {
		f.learn(live)
	}
	for _, live := range before {
		if !slices.ContainsFunc(now, func(other *Live) bool { return other.UID == live.UID }) {
			f.forget(live)
		}
	}
	return nil
}

func (v *View) listRecords(ctx context.Context, resource Resource, release Release) ([]*Live, error) {
	selector, err := labels.ValidatedSelectorFromSet(labels.Set{"name": release.Name})
	if err != nil {
		return nil, &BadNameError{release.Name, "is not a release's name"}
	}
	return v.List(ctx, resource, Query{Namespace: release.Namespace, Labels: RecordLabels + "," + selector.String(), Fields: RecordFields})
}
