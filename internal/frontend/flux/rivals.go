package flux

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/windvane-dev/windvane/internal/controller"
	"github.com/windvane-dev/windvane/internal/engine/intent"
)

const (
	releaseIndex = "release"
	// rivalPoll finds that a rival has gone.
	rivalPoll = 15 * time.Second
)

// rivals finds objects that name one release but file its records in different namespaces.
// The claim on a record cannot keep those apart, and each would take the other's objects for its own.
type rivals struct {
	cache cache.Cache

	mu      sync.Mutex
	indexed bool
}

// naming returns the objects whose release, in this cluster, has the given namespace and name.
func (r *rivals) naming(ctx context.Context, release string) ([]helmv2.HelmRelease, error) {
	if err := r.index(ctx); err != nil {
		return nil, err
	}
	var list helmv2.HelmReleaseList
	err := r.cache.List(ctx, &list, client.MatchingFields{releaseIndex: release}, client.UnsafeDisableDeepCopy)
	return list.Items, err
}

// index is put off until first use: it needs the API server, and the process must start without.
func (r *rivals) index(ctx context.Context) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.indexed {
		return nil
	}
	err := r.cache.IndexField(ctx, &helmv2.HelmRelease{}, releaseIndex, func(object client.Object) []string {
		if hr := asHelmRelease(object); hr.Spec.KubeConfig == nil {
			return []string{presentPlace(hr).release.String()}
		}
		return nil
	})
	r.indexed = err == nil
	return err
}

// yieldToRivals keeps an object that has no release yet from starting one that another has, or asked for first.
func (f *frontEnd) yieldToRivals(ctx context.Context, pass *controller.Pass) {
	hr := asHelmRelease(pass.Object)
	if _, has := recordedPlace(hr); has || hr.Spec.KubeConfig != nil {
		return
	}
	wanted := wantedPlace(hr)
	others, err := f.rivals.naming(ctx, wanted.release.String())
	if err != nil {
		pass.Obstruct(&intent.Obstacle{Reason: intent.ReasonRetrying, Message: "Looking for other objects that name the release: " + err.Error() + ".", Retry: retryPause})
	}
	for i := range others {
		other := &others[i]
		// A tenant must not be able to hold up a namespace that it has no rights in.
		mayBlock := other.Namespace == hr.Namespace || cmp.Or(other.Spec.ServiceAccountName, f.DefaultServiceAccount) == ""
		if mayBlock && presentPlace(other).storage != wanted.storage && comesFirst(other, hr) {
			message := fmt.Sprintf("Helm release %s is managed by HelmRelease %s.", wanted.release, client.ObjectKeyFromObject(other))
			pass.Obstruct(&intent.Obstacle{Reason: intent.ReasonClaimed, Message: message, Stalled: true, Retry: rivalPoll})
		}
	}
}

func comesFirst(other, hr *helmv2.HelmRelease) bool {
	_, has := recordedPlace(other)
	return has || cmp.Or(other.CreationTimestamp.Compare(hr.CreationTimestamp.Time), cmp.Compare(other.UID, hr.UID)) < 0
}
