package kube

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
)

const (
	// missAge is how long ago discovery may have ended when it says that a kind is not served.
	missAge = 100 * time.Millisecond
	// versionAge is how long the server's version is remembered.
	versionAge = time.Minute
)

// Resource is how the API server serves a kind.
type Resource struct {
	Kind       schema.GroupVersionKind
	Name       string // the plural, as in a URL
	Namespaced bool
	Creatable  bool // false while the kind's CRD is being deleted
}

// Discovery is what an API server served at one moment. It is immutable.
type Discovery struct {
	// KubeVersion is the server's gitVersion.
	KubeVersion string
	// APIVersions lists each group/version and group/version/Kind, as Helm's Capabilities do.
	APIVersions []string

	taken, versionTaken time.Time
	took                time.Duration
	lists               map[schema.GroupVersion]*metav1.APIResourceList
	failed              map[schema.GroupVersion]error
	exact               map[schema.GroupVersionKind]Resource
	preferred           map[schema.GroupKind]Resource
}

// Kinds returns every kind that is served.
func (d *Discovery) Kinds() []Resource { return slices.Collect(maps.Values(d.preferred)) }

// HasStatus reports whether a kind has a status subresource. Without one, whoever may write an object may write its status.
func (c *Cluster) HasStatus(resource Resource) bool {
	list := c.discovery.current.Load().lists[resource.Kind.GroupVersion()]
	return list != nil && slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == resource.Name+"/status" })
}

type discoverer struct {
	client  *discovery.DiscoveryClient
	current atomic.Pointer[Discovery]
	turn    chan struct{} // a lock that a cancelled caller can stop waiting for
	// invalidated is when this process last changed what is served, in Unix nanoseconds.
	invalidated atomic.Int64
}

func newDiscoverer(client *discovery.DiscoveryClient) *discoverer {
	d := &discoverer{client: client, turn: make(chan struct{}, 1)}
	d.current.Store(&Discovery{})
	return d
}

// Discover returns what the API server serves, as of at most maxAge ago.
func (c *Cluster) Discover(ctx context.Context, maxAge time.Duration) (*Discovery, error) {
	d := c.discovery
	notBefore := max(time.Now().Add(-maxAge).UnixNano(), d.invalidated.Load())
	fresh := func(known *Discovery) bool { return known.exact != nil && known.taken.UnixNano() >= notBefore }
	if known := d.current.Load(); fresh(known) {
		return known, nil
	}
	select {
	case d.turn <- struct{}{}:
		defer func() { <-d.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	known := d.current.Load()
	if fresh(known) {
		return known, nil
	}
	next, err := d.read(ctx, known)
	if err != nil {
		return nil, fmt.Errorf("discovering the cluster's APIs: %w", err)
	}
	d.current.Store(next)
	return next, nil
}

// discoverAfterMiss counts missAge from the end of the last discovery. From its start, a distant
// API server's answer would be too old on arrival, and each object of a missing kind would ask again.
func (c *Cluster) discoverAfterMiss(ctx context.Context) (*Discovery, error) {
	return c.Discover(ctx, c.discovery.current.Load().took+missAge)
}

func (d *discoverer) read(ctx context.Context, known *Discovery) (*Discovery, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	next := &Discovery{taken: time.Now(), KubeVersion: known.KubeVersion, versionTaken: known.versionTaken}
	if time.Since(next.versionTaken) > versionAge {
		info, err := d.client.ServerVersionWithContext(ctx)
		if err != nil {
			return nil, err
		}
		next.KubeVersion, next.versionTaken = info.GitVersion, next.taken
	}
	groups, lists, err := discovery.ServerGroupsAndResourcesWithContext(ctx, d.client)
	failed, partial := discovery.GroupDiscoveryFailedErrorGroups(err)
	if err != nil && !partial {
		return nil, err
	}
	next.failed = failed
	next.lists = make(map[schema.GroupVersion]*metav1.APIResourceList, len(lists))
	for _, list := range lists {
		if gv, err := schema.ParseGroupVersion(list.GroupVersion); err == nil {
			next.lists[gv] = list
		}
	}
	// An aggregated API that is down has not been removed: a chart must not
	// render, and then prune, as if it had.
	for gv := range failed {
		next.lists[gv] = known.lists[gv]
	}
	next.index(groups)
	next.took = time.Since(next.taken)
	return next, nil
}

func (d *Discovery) index(groups []*metav1.APIGroup) {
	preferredVersion := make(map[string]string, len(groups))
	for _, group := range groups {
		preferredVersion[group.Name] = group.PreferredVersion.Version
	}
	d.exact, d.preferred = map[schema.GroupVersionKind]Resource{}, map[schema.GroupKind]Resource{}
	for gv, list := range d.lists {
		d.APIVersions = append(d.APIVersions, gv.String())
		if list == nil {
			continue
		}
		for _, served := range list.APIResources {
			d.APIVersions = append(d.APIVersions, gv.String()+"/"+served.Kind)
			if strings.Contains(served.Name, "/") {
				continue
			}
			resource := Resource{gv.WithKind(served.Kind), served.Name, served.Namespaced, slices.Contains(served.Verbs, "create")}
			d.exact[resource.Kind] = resource
			if _, known := d.preferred[resource.Kind.GroupKind()]; !known || gv.Version == preferredVersion[gv.Group] {
				d.preferred[resource.Kind.GroupKind()] = resource
			}
		}
	}
	slices.Sort(d.APIVersions)
	d.APIVersions = slices.Compact(d.APIVersions)
}

// Resource returns how exactly this version of a kind is served.
func (c *Cluster) Resource(ctx context.Context, kind schema.GroupVersionKind) (Resource, error) {
	return c.find(ctx, kind, func(d *Discovery) (Resource, bool) {
		resource, ok := d.exact[kind]
		return resource, ok
	})
}

// Locate returns how the object is served: in its own version or, if that has
// been removed, in another.
func (c *Cluster) Locate(ctx context.Context, ref Ref) (Resource, error) {
	return c.find(ctx, ref.GVK(), func(d *Discovery) (Resource, bool) {
		resource, ok := d.exact[ref.GVK()]
		if !ok {
			resource, ok = d.preferred[ref.GroupKind()]
		}
		return resource, ok
	})
}

// IsNamespaced reports whether an object lives in a namespace. One of a kind that is not served is taken to.
func (c *Cluster) IsNamespaced(ctx context.Context, ref Ref) (bool, error) {
	resource, err := c.Locate(ctx, ref)
	if IsGone(err) {
		return true, nil
	}
	return resource.Namespaced, err
}

func (c *Cluster) find(ctx context.Context, kind schema.GroupVersionKind, look func(*Discovery) (Resource, bool)) (Resource, error) {
	if resource, ok := look(c.discovery.current.Load()); ok {
		return resource, nil
	}
	d, err := c.discoverAfterMiss(ctx)
	if err != nil {
		return Resource{}, err
	}
	if resource, ok := look(d); ok {
		return resource, nil
	}
	if cause := d.failed[kind.GroupVersion()]; cause != nil {
		return Resource{}, fmt.Errorf("the API %s is unavailable: %s", kind.GroupVersion(), cause.Error())
	}
	return Resource{}, &NotServedError{kind}
}
