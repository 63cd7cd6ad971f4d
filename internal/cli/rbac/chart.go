package rbac

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/redact"
	"github.com/windvane-dev/windvane/internal/render"
	"github.com/windvane-dev/windvane/internal/source"
)

// messageLimit bounds a template's error.
const messageLimit = 1800

// AddChart adds the rights for a chart's CRDs, for what it looks up, and for all that it renders in an install and in upgrades.
func (n *Needs) AddChart(ctx context.Context, chart *source.Chart, values map[string]any) error {
	r := &rendering{Needs: n, request: render.Request{Chart: chart, Values: values, Name: n.Release.Name, Namespace: n.Release.Namespace}}
	if err := r.addAll(ctx); err != nil {
		return errors.New(r.secrets.Message(err.Error(), messageLimit))
	}
	if others := kindsNamedIn(chart.Helm).Difference(n.kinds); n.AnyRelease && others.Len() > 0 {
		n.warn("With other values the chart may make more kinds, which the rights do not cover: %s.", strings.Join(sets.List(others), ", "))
	}
	return nil
}

var kindLine = regexp.MustCompile(`(?m)^kind: *"?([A-Z]\w*)`)

func kindsNamedIn(chart *chartv2.Chart) sets.Set[string] {
	kinds := sets.New[string]()
	for _, file := range chart.Templates {
		for _, match := range kindLine.FindAllSubmatch(file.Data, -1) {
			if !strings.HasPrefix(file.Name, "templates/tests/") {
				kinds.Insert(string(match[1]))
			}
		}
	}
	for _, subchart := range chart.Dependencies() {
		kinds = kinds.Union(kindsNamedIn(subchart))
	}
	return kinds.Delete("List")
}

// rendering takes a chart through its first revisions.
type rendering struct {
	*Needs
	request render.Request
	// installed are the objects of the install, which an upgrade may look up.
	installed []*member
	secrets   redact.Set
	// mu is held by a lookup.
	mu sync.Mutex
}

func (r *rendering) addAll(ctx context.Context) (err error) {
	r.secrets.AddLikely(r.request.Values)
	r.request.Lookup, r.request.APIVersions = r.lookUp, builtInAPIs()
	if r.client != nil {
		served, err := r.client.Discover(ctx, time.Minute)
		if err != nil {
			return err
		}
		r.request.KubeVersion, r.request.APIVersions = served.KubeVersion, slices.Clone(served.APIVersions)
	}
	if err := r.addCRDs(ctx); err != nil {
		return err
	}
	if r.installed, err = r.render(ctx, 1); err != nil {
		return err
	}
	for _, m := range r.installed {
		r.request.APIVersions = append(r.request.APIVersions, apply.ServedAPIs(m.Object)...)
	}
	upgraded, err := r.render(ctx, 2)
	if err != nil {
		r.warn("The chart does not render as an upgrade, so only its install is covered.")
		return r.addMembers(r.installed)
	}
	again, err := r.render(ctx, 3)
	if err != nil {
		return err
	}
	// A name may hold the revision's number, or be random.
	for _, m := range upgraded {
		m.unnamed = m.unnamed || !slices.ContainsFunc(again, func(other *member) bool { return other.Ref == m.Ref })
	}
	return errors.Join(r.addMembers(r.installed), r.addMembers(upgraded))
}

// addCRDs is for the crds/ directories, whose objects are never deleted or watched.
func (r *rendering) addCRDs(ctx context.Context) error {
	files, err := render.CRDs(r.request.Chart, r.request.Values)
	if err != nil {
		return err
	}
	for _, file := range files {
		members, err := r.membersOf(ctx, string(file.Data), nil)
		if err != nil {
			return fmt.Errorf("%s: %w", file.Name, err)
		}
		for _, m := range members {
			r.request.APIVersions = append(r.request.APIVersions, apply.ServedAPIs(m.Object)...)
			all := right{namespace: m.Ref.Namespace, group: m.resource.Kind.Group, resource: m.resource.Name}
			r.allow(all, "create")
			all.name = m.Ref.Name
			r.allow(all, "get", "patch")
		}
	}
	return nil
}

func (r *rendering) render(ctx context.Context, revision int) ([]*member, error) {
	r.request.Revision, r.request.IsUpgrade = revision, revision > 1
	result, err := render.Interruptible(render.NewInProcess()).Render(ctx, r.request)
	if err != nil {
		return nil, err
	}
	return r.membersOf(ctx, result.Manifest, result.Hooks)
}

// lookUp notes the right that a template's lookup needs, and answers as the cluster would.
func (r *rendering) lookUp(ctx context.Context, apiVersion, kind, namespace, name string) (found map[string]any, _ error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	ref := kube.NewRef(schema.FromAPIVersionAndKind(apiVersion, kind), namespace, name)
	resource, err := r.resourceOf(ctx, ref)
	if err != nil {
		return nil, err
	} else if !resource.Namespaced {
		ref.Namespace = ""
	}
	needed := right{namespace: ref.Namespace, group: resource.Kind.Group, resource: resource.Name}
	if name == "" {
		r.allow(needed, "list")
		return map[string]any{"items": []any{}}, nil
	} else if !r.AnyRelease {
		needed.name = name
	}
	r.allow(needed, "get")
	if i := slices.IndexFunc(r.installed, func(m *member) bool { return m.Ref.ID() == ref.ID() }); i >= 0 {
		found = r.installed[i].Clone().Body
	} else if r.client != nil {
		_, err = r.client.Get(ctx, ref, &found)
	}
	if ref.Is(kube.Secret) {
		r.secrets.Add(redact.SecretData(found)...)
	}
	if apierrors.IsForbidden(err) {
		r.warn("The chart looks up %s, which you may not read. It is taken not to exist.", ref)
		return nil, nil
	}
	return found, err
}
