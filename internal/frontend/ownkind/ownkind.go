// Package ownkind is the front end for an operator's own kinds: each object is
// one release of a fixed chart. The operator package and watches.yaml both
// configure it. It keeps the names that operator-sdk and helm-operator-plugins
// put on objects, so that either can hand a release over, and take it back.
package ownkind

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	crcontroller "sigs.k8s.io/controller-runtime/pkg/controller"

	"github.com/windvane-dev/windvane/internal/controller"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/source"
)

// The finalizers of operator-sdk and of helm-operator-plugins. Each is honoured and removed.
const (
	SDKFinalizer     = sdkPrefix + "uninstall-release"
	PluginsFinalizer = "uninstall-helm-release"
)

// DefaultPeriod is how often an object is looked at when nothing wakes it.
const DefaultPeriod = time.Minute

// ErrBadOption says that Configure has put a safe choice in the place of one that it does not know.
var ErrBadOption = errors.New("bad option")

// Config describes the controller of one kind.
type Config struct {
	Kind  schema.GroupVersionKind
	Chart *source.Chart
	// Name labels logs and metrics. It defaults to operator-sdk's, such as "nginx-controller".
	Name     string
	Workers  int
	Selector labels.Selector
	// CountRemote is that of controller.Options.
	CountRemote bool
	// Finalizer is the one that is added.
	Finalizer string
	// Period is how often to look at what no watch tells of; 0 is never.
	Period time.Duration
	// Unwatched repairs dependents once each Period, and does not follow their health.
	Unwatched bool
	// FollowLookups upgrades a release when what its chart looks up changes the output.
	FollowLookups bool

	// Configure changes the defaults for one object. An error stops all work on
	// it, but ErrBadOption only keeps new revisions from being made.
	Configure func(ctx context.Context, object *unstructured.Unstructured, access *Access, desired *intent.Desired) error
	// Values defaults to the object's spec.
	Values Translator
	// Overrides are laid over the values.
	Overrides map[string]any
	// OverrideEvents are recorded with each install and upgrade.
	OverrideEvents []intent.Event
	Callbacks      Callbacks
}

// Translator makes values of an object, which it must not change.
type Translator func(ctx context.Context, object *unstructured.Unstructured, inputs *Inputs) (map[string]any, error)

// Access says with whose rights a release is run. Both name objects of the
// owner's namespace or, if it has none, the account is of the release's.
type Access struct {
	ServiceAccount   string
	KubeconfigSecret string
}

type frontEnd struct {
	config Config
	// own has the process's rights.
	own *kube.Client
}

// memory is what the front end remembers of an object. Losing it repeats only what may be repeated.
type memory struct {
	// inputs are those of the latest pass.
	inputs *Inputs
	// untranslated is why the latest pass could not tell what is wanted. Step then
	// waits: an error from Translate could end a deletion as if the cluster were lost.
	untranslated *intent.Verdict
	// repaired is when unwatched dependents were last looked at.
	repaired  time.Time
	notes     notes
	callbacks callbackMemory
}

// Serve adds the controller for a kind to the runtime's manager.
func Serve(rt *controller.Runtime, config Config) (crcontroller.Controller, error) {
	name := cmp.Or(config.Name, strings.ToLower(config.Kind.Kind)+"-controller")
	front := &frontEnd{config: config, own: rt.Cluster.As(kube.Account{})}
	return rt.Serve(front, controller.Options{Name: name, Workers: config.Workers, CountRemote: config.CountRemote, Selector: config.Selector})
}

func (f *frontEnd) Kind() schema.GroupVersionKind { return f.config.Kind }

// NewObject is unstructured even for a kind with a Go type, which may lack fields of the status.
func (f *frontEnd) NewObject() client.Object { return NewObject(f.config.Kind) }

// NewObject returns an empty object of a kind.
func NewObject(kind schema.GroupVersionKind) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(kind)
	return object
}

func (f *frontEnd) Finalizers() []string {
	return []string{f.config.Finalizer, SDKFinalizer, PluginsFinalizer}
}

func (f *frontEnd) DeployedVersion(object client.Object) string {
	return savedIn(statusOf(asUnstructured(object))).DeployedVersion
}

func asUnstructured(object client.Object) *unstructured.Unstructured {
	return object.(*unstructured.Unstructured) //nolint:forcetypeassert // it came from NewObject
}
