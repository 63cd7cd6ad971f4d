package plan

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/render"
)

// capabilitiesAge is how old the API versions that a chart sees may be.
const capabilitiesAge = time.Second

// renderOptions are what differs between the renders of one chart.
type renderOptions struct {
	revision  int
	isUpgrade bool
	// values, if set, stand in for the desired ones.
	values map[string]any
	// coming, if set, holds the CRDs that the chart is to see as if they had been applied.
	coming  *apply.Survey
	hidden  hiding
	reading reading
}

// hiding holds the objects and kinds that a render must not see.
type hiding struct {
	objects sets.Set[kube.ID]
	kinds   []schema.GroupVersionKind
}

// Hooks renders the desired inputs for their hooks alone.
func (pl *Planner) Hooks(ctx context.Context, revision int) ([]*helmrelease.Hook, error) {
	rendered, err := pl.render(ctx, renderOptions{revision: revision, isUpgrade: revision > 1})
	if err != nil {
		return nil, err
	}
	return rendered.Hooks, nil
}

func (pl *Planner) render(ctx context.Context, how renderOptions) (*render.Result, error) {
	served, err := pl.View.Discover(ctx, capabilitiesAge)
	if err != nil {
		return nil, err
	}
	desired, coming := pl.Desired, cmp.Or(how.coming, &apply.Survey{})
	apis, seen := withComing(served.APIVersions, coming), lookups{checked: time.Now(), answers: map[kube.Ref][sha256.Size]byte{}}
	if pl.FollowsAPIs() {
		seen.apis = digestOfAPIs(apis)
	}
	request := render.Request{
		Chart: desired.Chart, Values: desired.Values, Options: desired.Render, PostRenderers: desired.PostRenderers, Nulls: how.reading.nulls,
		Name: desired.Release.Name, Namespace: desired.Release.Namespace, Revision: how.revision, IsUpgrade: how.isUpgrade,
		KubeVersion: served.KubeVersion, APIVersions: withoutKinds(append(apis, pl.presumedAPIs(served)...), how.hidden.kinds),
	}
	request.Options.Helm3Values = desired.FollowsHelm4 == how.reading.otherHelm
	if how.reading.postRendered && request.Options.CommonLabels == nil {
		request.Options.CommonLabels = map[string]string{kube.FluxNameLabel: "any"} // a comparison takes it off again
	}
	if how.values != nil {
		request.Values = how.values
	}
	var mu sync.Mutex
	request.Lookup = func(ctx context.Context, apiVersion, kind, namespace, name string) (map[string]any, error) {
		ref := kube.NewRef(schema.FromAPIVersionAndKind(apiVersion, kind), namespace, name)
		found, sum, err := pl.lookUp(ctx, ref)
		mu.Lock()
		defer mu.Unlock()
		seen.answers[ref] = sum
		if err != nil || how.hidden.objects.Has(ref.ID()) {
			return nil, err
		}
		if ref.Is(kube.Secret) {
			pl.Masker.LearnLookup(found)
		}
		return withMissingCRDs(ref, found, coming)
	}
	result, err := pl.Renderer.Render(ctx, request)
	pl.lookedUp = seen
	return result, err
}

func listOf(kind schema.GroupVersionKind, items []any) map[string]any {
	return map[string]any{"apiVersion": kind.GroupVersion().String(), "kind": kind.Kind + "List", "metadata": map[string]any{}, "items": items}
}

// withMissingCRDs adds to the answer to a lookup what Helm would have created from crds/ before it rendered.
func withMissingCRDs(asked kube.Ref, found map[string]any, coming *apply.Survey) (map[string]any, error) {
	servesAsked := func(crd *apply.Object) bool { return slices.Contains(apply.ServedKinds(crd), asked.GVK()) }
	if found == nil && asked.Name == "" && slices.ContainsFunc(coming.Outlines(), servesAsked) {
		found = listOf(asked.GVK(), []any{})
	}
	for _, missing := range coming.Missing {
		ref := missing.Ref
		if !ref.Is(asked.GVK()) || (asked.Name != "" && asked.Name != ref.Name) || (asked.Namespace != "" && ref.Namespace != "" && asked.Namespace != ref.Namespace) {
			continue
		}
		object, err := missing.Read()
		if err != nil {
			return nil, err
		} else if asked.Name != "" {
			return object.Body, nil
		}
		if items, isList := found["items"].([]any); isList {
			found["items"] = append(items, object.Body)
		}
	}
	return found, nil
}

// lookUp serves the template function with the release's own rights. With no name, it lists.
func (pl *Planner) lookUp(ctx context.Context, ref kube.Ref) (found map[string]any, sum [sha256.Size]byte, err error) {
	resource, err := pl.View.Resource(ctx, ref.GVK())
	switch {
	case kube.IsGone(err):
		return nil, sum, nil
	case err != nil:
	case ref.Name != "":
		_, err = pl.View.Get(ctx, ref, &found)
	default:
		items := []any{}
		err = pl.View.Each(ctx, resource, kube.Query{Namespace: ref.Namespace}, func(text []byte) error {
			item := map[string]any{"apiVersion": resource.Kind.GroupVersion().String(), "kind": ref.Kind}
			items = append(items, item)
			return utiljson.Unmarshal(text, &item)
		})
		found = listOf(resource.Kind, items)
	}
	if err != nil {
		return nil, sum, fmt.Errorf("lookup: %w", err)
	}
	if pl.Desired.RecheckLookups == 0 {
		return found, sum, nil
	}
	text, err := json.Marshal(found)
	return found, sha256.Sum256(text), err
}

// lookups are what a render looked up, as digests of the answers.
type lookups struct {
	checked time.Time
	answers map[kube.Ref][sha256.Size]byte
	// apis is a digest of the APIs that it saw, if the release follows them.
	apis string
}

// lookupsChanged asks again what the head's render asked, which is far less work than rendering.
func (pl *Planner) lookupsChanged(ctx context.Context) (bool, error) {
	for ref, before := range pl.head().lookups.answers {
		if _, now, err := pl.lookUp(ctx, ref); err != nil || now != before {
			return err == nil, err
		}
	}
	pl.head().lookups.checked = time.Now()
	return false, nil
}

// secrets returns the Secrets that were looked up, as many as a journal has room for.
func (l lookups) secrets() []kube.Ref {
	const most = 100
	refs := slices.DeleteFunc(slices.Collect(maps.Keys(l.answers)), func(ref kube.Ref) bool { return !ref.Is(kube.Secret) })
	slices.SortFunc(refs, func(a, b kube.Ref) int { return strings.Compare(a.String(), b.String()) })
	return refs[:min(len(refs), most)]
}
