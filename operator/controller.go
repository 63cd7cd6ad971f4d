package operator

import (
	"context"
	"io/fs"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

// Controller describes the controller of one kind. T is a pointer to the kind's
// Go type, or *unstructured.Unstructured. Only Chart is required.
//
// Its functions get a copy of the object. They are called for several objects
// at once, but never twice at once for the same one.
type Controller[T client.Object] struct {
	// Kind is needed only if T is unstructured, or is not in the manager's scheme.
	Kind schema.GroupVersionKind

	// Chart is the path of a chart's directory or archive: in Files or, if that is nil, on disk.
	Chart string
	// Files is usually an embed.FS. Embed with the all: prefix, or Go leaves out _helpers.tpl.
	Files fs.FS

	// Values translates an object into the chart's values: anything that encodes
	// as a JSON object. Without it, the values are the object's spec.
	//
	// It is called on every reconciliation, and must give the same values for the
	// same inputs, since different values are a new revision. A change to anything
	// that it gets from the reader calls it again. The data of the Secrets that it
	// reads there is masked in status, events and logs, as is each [Secret].
	// An error, or [Wait], leaves what is deployed as it is.
	Values func(ctx context.Context, object T, reader client.Reader) (any, error)
	// Overrides are set over the values, as by `helm --set-string`.
	Overrides map[string]string
	// PostRender rewrites the rendered objects and hooks, a stream of YAML
	// documents. It runs for each new revision, and once after a restart or a
	// change of the spec: a different output is an upgrade.
	PostRender func(ctx context.Context, object T, manifests []byte) ([]byte, error)

	// Options hold for every object, unless OptionsFor changes them.
	Options    Options
	OptionsFor func(object T, options *Options)

	// Before runs when an install or upgrade is about to begin, before the chart is
	// rendered. It runs at least once for each revision, and again until that is
	// recorded: never for one that is resumed, retried or taken over.
	Before Callback[T]
	// After runs when a revision is deployed, also one that is taken over, and the
	// object is not Ready until it has succeeded. It runs once for each revision,
	// or again if the process ends before the status has noted that.
	After Callback[T]
	// BeforeUninstall runs at least once before an uninstall begins, and not after.
	BeforeUninstall Callback[T]
	// AfterUninstall runs at least once before a deleted object is let go, even if
	// nothing was installed. Neither of the two runs for a release that is orphaned.
	AfterUninstall Callback[T]

	// Selector limits the controller to the objects that it matches. Others are never touched.
	Selector labels.Selector
	// Watches are further causes of reconciliation. None is needed for a release's
	// objects, nor for what Values and the callbacks get from their reader.
	Watches []source.Source
	// Period is how often an object is reconciled when nothing wakes it. The
	// default is a minute, and a negative one is never.
	Period time.Duration
	// FollowLookups upgrades a release, within Period, when something that its
	// chart reads with `lookup` changes the output.
	FollowLookups bool
	// SkipDependentWatches repairs drift only once each Period, and leaves health out of Ready.
	SkipDependentWatches bool
	// Namespaced watches each namespace in use, and not the whole cluster: for an
	// operator that has Roles, and no ClusterRole.
	Namespaced bool

	// Name labels logs and metrics. The default is such as "shop-controller".
	Name string
	// Workers is how many objects are worked on at once; one that waits does not count. The default is 16,
	// beside any number that work on other clusters. If it is set, those count too.
	Workers int
}
