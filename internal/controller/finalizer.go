package controller

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/windvane-dev/windvane/internal/kube"
)

// discoveryLag is how long discovery may take to show that a CRD is being deleted.
const discoveryLag = 2 * time.Second

func (p *Pass) ref() kube.Ref {
	return kube.NewRef(p.loop.front.Kind(), p.Object.GetNamespace(), p.Object.GetName())
}

// own acts with the process's rights: the object's finalizers, status and events are the controller's affair.
func (p *Pass) own() *kube.Client { return p.loop.Cluster.As(kube.Account{}) }

// fieldManager writes to the owning objects.
const fieldManager = "windvane"

// patchOperation is one of a JSON patch.
type patchOperation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

// setFinalizers fails if they have changed meanwhile, but not for any other edit of the object.
func (p *Pass) setFinalizers(ctx context.Context, finalizers []string) error {
	resourceVersion, err := p.own().Amend(ctx, p.ref(), kube.Write{Patch: types.JSONPatchType, Manager: fieldManager, Body: []patchOperation{
		{"test", "/metadata/uid", p.Object.GetUID()},
		{"test", "/metadata/finalizers", p.Object.GetFinalizers()},
		{"add", "/metadata/finalizers", finalizers},
	}})
	if apierrors.IsNotFound(err) && p.Desired.Deletion != nil {
		return nil
	} else if err != nil {
		return fmt.Errorf("setting the finalizers: %w", err)
	}
	p.wrote(copyOf(p.Object), resourceVersion)
	p.Object.SetFinalizers(finalizers)
	return nil
}

func copyOf(object client.Object) client.Object {
	return object.DeepCopyObject().(client.Object) // a copy has its original's type
}

// wrote uses object in place of the cached one until the cache has caught up with a write.
func (p *Pass) wrote(object client.Object, resourceVersion string) {
	object.SetResourceVersion(resourceVersion)
	p.Object, p.state.written = object, object
}

// guardDeletion turns a deletion into orphaning where nobody meant to uninstall
// the release: under `kubectl delete --cascade=orphan`, and when the object is
// only going because its CRD is.
func (p *Pass) guardDeletion(ctx context.Context) error {
	deletion := p.Desired.Deletion
	if _, asked := p.loop.orphaning.Load(p.Object.GetUID()); asked || isOrphaning(p.Object) {
		p.state.orphaned = true
	}
	if !p.state.orphaned && !p.state.definitionChecked && !deletion.Orphan {
		going, err := p.definitionIsGoing(ctx)
		if err != nil {
			return err
		}
		p.state.orphaned, p.state.definitionChecked = going, true
	}
	deletion.Orphan = deletion.Orphan || p.state.orphaned
	return nil
}

func isOrphaning(object client.Object) bool {
	return slices.Contains(object.GetFinalizers(), metav1.FinalizerOrphanDependents)
}

func (p *Pass) definitionIsGoing(ctx context.Context) (bool, error) {
	ref := p.ref()
	resource, err := p.own().Locate(ctx, ref)
	if err != nil || !ref.IsCustom() {
		return false, err
	}
	going, err := p.loop.definition.isGoing(ctx, p.own(), kube.NewRef(kube.CRD, "", resource.Name+"."+ref.Group))
	if !apierrors.IsForbidden(err) {
		return going, err
	}
	// Most operators may not read CRDs. Discovery drops the create verb of one that is being deleted.
	if left := discoveryLag - time.Since(p.state.generationSince); left > 0 {
		return false, &kube.Wait{For: "discovery to show whether the object's CRD is being deleted", Poll: left}
	}
	if _, err := p.own().Discover(ctx, discoveryLag/4); err != nil {
		return false, err
	}
	resource, err = p.own().Locate(ctx, ref)
	return !resource.Creatable, err
}

// definitionCheck lets deletions that come together share one read of their kind's CRD.
type definitionCheck struct {
	mu sync.Mutex
	// begun is when the read was sent that has found going.
	begun time.Time
	going bool
}

// isGoing answers from a read that was sent after the call, and so after the object's deletion.
func (c *definitionCheck) isGoing(ctx context.Context, client *kube.Client, crd kube.Ref) (bool, error) {
	asked := time.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.begun.After(asked) {
		return c.going, nil
	}
	begun := time.Now()
	meta, err := client.Metadata(ctx, crd)
	if err != nil {
		return false, err
	}
	c.begun, c.going = begun, meta != nil && meta.DeletionTimestamp != nil
	return c.going, nil
}
