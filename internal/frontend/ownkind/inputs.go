package ownkind

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/windvane-dev/windvane/internal/controller"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/redact"
)

// maxMessage fits a condition and an event.
const maxMessage = 1800

// Inputs reads the cluster for an author's code during one pass, with the
// release's rights, and notes the secrets that it sees. It is safe for concurrent use.
type Inputs struct {
	view    *kube.View
	release kube.Release

	mu sync.Mutex
	// earlier is what the pass before read, and read what this one has.
	earlier, read map[kube.Ref]*readObject
	secrets       []string
}

type readObject struct {
	resourceVersion string
	body            map[string]any
}

func newInputs(pass *controller.Pass) *Inputs {
	remembered := controller.Remember[memory](pass)
	inputs := &Inputs{view: pass.Home, release: pass.Desired.Release, read: map[kube.Ref]*readObject{}}
	if remembered.inputs != nil {
		inputs.earlier = remembered.inputs.read
	}
	remembered.inputs = inputs
	return inputs
}

// Get returns an object, which must not be changed. A change to it, or its creation, wakes the release.
func (in *Inputs) Get(ctx context.Context, kind schema.GroupVersionKind, namespace, name string) (map[string]any, error) {
	resource, err := in.view.Resource(ctx, kind)
	if err != nil {
		return nil, err
	} else if !resource.Namespaced {
		namespace = ""
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	ref := kube.NewRef(kind, namespace, name)
	live, err := in.view.Named(ctx, ref)
	known := in.earlier[ref]
	if live != nil && (known == nil || !kube.NotNewer(live.ResourceVersion, known.resourceVersion)) {
		known = &readObject{}
		if live, err = in.view.Get(ctx, ref, &known.body); live != nil {
			known.resourceVersion = live.ResourceVersion
		}
	}
	if err != nil {
		return nil, err
	} else if live == nil {
		return nil, apierrors.NewNotFound(schema.GroupResource{Group: kind.Group, Resource: resource.Name}, name)
	}
	in.read[ref] = known
	in.learn(kind, known.body)
	return known.body, nil
}

// List returns the objects that a query selects, as they are now. Nothing watches them.
func (in *Inputs) List(ctx context.Context, kind schema.GroupVersionKind, query kube.Query) ([]any, error) {
	resource, err := in.view.Resource(ctx, kind)
	if err != nil {
		return nil, err
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	items := []any{}
	err = in.view.Each(ctx, resource, query, func(text []byte) error {
		item := map[string]any{"apiVersion": kind.GroupVersion().String(), "kind": kind.Kind}
		err := utiljson.Unmarshal(text, &item)
		in.learn(kind, item)
		items = append(items, item)
		return err
	})
	return items, err
}

func (in *Inputs) learn(kind schema.GroupVersionKind, body map[string]any) {
	if kind.GroupKind() == kube.Secret.GroupKind() {
		in.secrets = append(in.secrets, redact.SecretData(body)...)
	}
}

// Hide masks values wherever the release is spoken of.
func (in *Inputs) Hide(secrets ...string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.secrets = append(in.secrets, secrets...)
}

func (in *Inputs) secretValues() []string {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.Clone(in.secrets)
}

// WaitError is an author's request to be asked again. It is no failure.
type WaitError struct {
	For   string
	Again time.Duration
}

func (e *WaitError) Error() string { return "waiting for " + e.For }

// verdict says how a release stands after an error of the author's code.
func (in *Inputs) verdict(reason, doing string, err error, retry time.Duration) intent.Verdict {
	verdict := intent.Verdict{Condition: intent.Stalled, Reason: reason, Message: doing + " failed: " + err.Error() + ".", Next: retry}
	if wait, ok := errors.AsType[*WaitError](err); ok {
		verdict = intent.Verdict{Condition: intent.Working, Reason: intent.ReasonProgressing, Message: "Waiting for " + wait.For + ".", Next: max(wait.Again, shortestPause)}
	}
	var secrets redact.Set
	secrets.Add(in.secretValues()...)
	secrets.Allow(in.release.Name, in.release.Namespace)
	verdict.Message = secrets.Message(verdict.Message, maxMessage)
	return verdict
}

func obstacleOf(verdict intent.Verdict) *intent.Obstacle {
	return &intent.Obstacle{Reason: verdict.Reason, Message: verdict.Message, Stalled: verdict.Condition == intent.Stalled, Retry: verdict.Next}
}
