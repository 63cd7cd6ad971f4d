package engine

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/render"
)

// capabilitiesAge is how old the API versions that a chart sees may be.
const capabilitiesAge = time.Second

func (s *step) render(ctx context.Context, revision int, isUpgrade bool) (*render.Result, error) {
	return s.renderWithout(ctx, revision, isUpgrade, hiding{})
}

// hiding is what a render is not to see.
type hiding struct {
	objects sets.Set[kube.ID]
	kinds   []schema.GroupVersionKind
}

// renderWithout renders as if the hidden objects and kinds did not exist.
func (s *step) renderWithout(ctx context.Context, revision int, isUpgrade bool, hidden hiding) (*render.Result, error) {
	served, err := s.view.Discover(ctx, capabilitiesAge)
	if err != nil {
		return nil, err
	}
	desired, seen := s.desired, lookups{checked: time.Now(), answers: map[kube.Ref][sha256.Size]byte{}}
	if s.followsAPIs() {
		seen.apis = digestOfAPIs(served)
	}
	options := desired.Render
	options.Helm3Values = desired.FollowsHelm4 == s.reading.otherHelm
	var mu sync.Mutex
	result, err := s.engine.renderer.Render(ctx, render.Request{
		Chart: desired.Chart, Values: desired.Values, Options: options, PostRenderers: desired.PostRenderers, Nulls: s.reading.nulls,
		Name: desired.Release.Name, Namespace: desired.Release.Namespace, Revision: revision, IsUpgrade: isUpgrade,
		KubeVersion: served.KubeVersion, APIVersions: s.apisToRenderWith(served, hidden.kinds),
		Lookup: func(ctx context.Context, apiVersion, kind, namespace, name string) (map[string]any, error) {
			ref := kube.NewRef(schema.FromAPIVersionAndKind(apiVersion, kind), namespace, name)
			found, sum, err := s.lookUp(ctx, ref)
			mu.Lock()
			defer mu.Unlock()
			seen.answers[ref] = sum
			if hidden.objects.Has(ref.ID()) {
				return nil, err
			}
			if ref.Is(kube.Secret) {
				s.secrets.learnLookup(found)
			}
			return found, err
		},
	})
	s.lookedUp = seen
	return result, err
}

// lookUp serves the template function with the release's own rights. With no name, it lists.
func (s *step) lookUp(ctx context.Context, ref kube.Ref) (found map[string]any, sum [sha256.Size]byte, err error) {
	resource, err := s.view.Resource(ctx, ref.GVK())
	switch {
	case kube.IsGone(err):
		return nil, sum, nil
	case err != nil:
	case ref.Name != "":
		_, err = s.view.Get(ctx, ref, &found)
	default:
		items := []any{}
		err = s.view.Each(ctx, resource, kube.Query{Namespace: ref.Namespace}, func(text []byte) error {
			item := map[string]any{"apiVersion": resource.Kind.GroupVersion().String(), "kind": ref.Kind}
			items = append(items, item)
			return utiljson.Unmarshal(text, &item)
		})
		found = map[string]any{"apiVersion": resource.Kind.GroupVersion().String(), "kind": ref.Kind + "List", "metadata": map[string]any{}, "items": items}
	}
	if err != nil {
		return nil, sum, fmt.Errorf("lookup: %w", err)
	}
	if s.desired.RecheckLookups == 0 {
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
func (s *step) lookupsChanged(ctx context.Context) (bool, error) {
	for ref, before := range s.head.lookups.answers {
		if _, now, err := s.lookUp(ctx, ref); err != nil || now != before {
			return err == nil, err
		}
	}
	s.head.lookups.checked = time.Now()
	return false, nil
}

// secrets returns the Secrets that were looked up, as many as a journal has room for.
func (l lookups) secrets() []kube.Ref {
	const most = 100
	refs := slices.DeleteFunc(slices.Collect(maps.Keys(l.answers)), func(ref kube.Ref) bool { return !ref.Is(kube.Secret) })
	slices.SortFunc(refs, func(a, b kube.Ref) int { return strings.Compare(a.String(), b.String()) })
	return refs[:min(len(refs), most)]
}
