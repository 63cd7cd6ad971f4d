// Package importer writes Release objects for the Helm releases and HelmReleases that a cluster has. Each
// is put through the controller's own translation and planning, to learn whether applying it would change
// anything. Nothing is written to the cluster.
package importer

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/windvane-dev/windvane/api/v1alpha1"
	"github.com/windvane-dev/windvane/internal/bound"
	"github.com/windvane-dev/windvane/internal/cli/helmargs"
	"github.com/windvane-dev/windvane/internal/controller"
	"github.com/windvane-dev/windvane/internal/engine"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
	"github.com/windvane-dev/windvane/internal/redact"
)

// Options say what to import, and how.
type Options struct {
	// Namespace and Name choose the releases. Either may be empty, for all.
	Namespace, Name string
	// Repositories are searched in order for the chart of a Helm release.
	Repositories []helmargs.Repository
	// ServiceAccount is named in each Release, unless a HelmRelease names its own.
	ServiceAccount string
	// RBAC adds, for each Release that names no account, one with the least rights for what is deployed.
	RBAC bool
	// ArtifactServer is that of controller.Previewer.
	ArtifactServer string
	// Progress is told how many releases are done.
	Progress func(done, total int)
}

// Entry is what becomes of one release.
type Entry struct {
	Namespace, Name string
	// Release is nil if the release is left out.
	Release *v1alpha1.Release
	// Sources are those that its chartRef needs, and that may not exist yet.
	Sources []*Source
	// Rights is the manifest of its account and roles, if those are asked for.
	Rights []byte
	// Secret holds the secret values, if there are any.
	Secret *corev1.Secret
	// Records are those that have to be copied to the release's namespace first.
	Records []*corev1.Secret
	// FormerRecords names those that have been copied, and that nothing will need once the HelmRelease is gone.
	FormerRecords kube.Release
	// FromFlux says that a HelmRelease of this name has to be retired.
	FromFlux bool
	// Obstacles say why it cannot be taken over as it runs. The Release is then suspended.
	Obstacles []string
	// Notes say what else a person should know.
	Notes []string
}

func (e *Entry) obstruct(format string, args ...any) {
	e.Obstacles = append(e.Obstacles, fmt.Sprintf(format, args...))
}

func (e *Entry) note(format string, args ...any) {
	e.Notes = append(e.Notes, fmt.Sprintf(format, args...))
}

// Result is all that was found, in order of namespace and name.
type Result struct {
	Entries []*Entry
	// Warnings are about no one release.
	Warnings []string
}

type importer struct {
	Options
	client    *kube.Client
	engine    *engine.Engine
	proposal  *proposal
	previewer *controller.Previewer
	shelf     *shelf
}

// Import reads the releases, and returns what would take them over.
func Import(ctx context.Context, client *kube.Client, e *engine.Engine, options Options) (*Result, error) {
	im := &importer{Options: options, client: client, engine: e, proposal: &proposal{client: client}}
	im.previewer = controller.NewPreviewer(ctx, client.Cluster, im.proposal)
	im.previewer.ArtifactServer = options.ArtifactServer
	im.shelf = newShelf(ctx, im.previewer.Fetcher(), options.Repositories)
	found, err := im.find(ctx)
	if err != nil {
		return nil, err
	}
	var done atomic.Int32
	entries, err := bound.Map(found, func(c *candidate) (*Entry, error) {
		defer func() { im.Progress(int(done.Add(1)), len(found)) }()
		return im.importOne(ctx, c), ctx.Err()
	})
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(entries, func(a, b *Entry) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return &Result{Entries: entries, Warnings: im.shelf.warnings()}, nil
}

// draft is an Entry in the making.
type draft struct {
	*Entry
	*candidate
	// deployed is what the release's record holds. It is empty if there is none.
	deployed *record.Content
	// origin is set if the Release has a chartRef.
	origin *origin
	// inputs are the chart and the merged values of the last check, if it got that far.
	inputs *intent.Desired
	// values are still to be parted into the Release and its Secret.
	values map[string]any
	// valuesFrom come before that Secret.
	valuesFrom []v1alpha1.ValuesSource
	// fromSecrets, if set, holds values that were read from Secrets, and must stay in one.
	fromSecrets *redact.Set
}

func (im *importer) importOne(ctx context.Context, c *candidate) *Entry {
	d := &draft{Entry: &Entry{Namespace: c.object.Namespace, Name: c.object.Name}, candidate: c}
	if c.managedBy != "" {
		d.note("It is left out, since %s manages it.", c.managedBy)
		return d.Entry
	}
	var err error
	if d.deployed, err = im.readDeployed(ctx, c); err != nil {
		d.obstruct("It is left out: %v.", err)
		return d.Entry
	}
	d.Release = &v1alpha1.Release{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "Release"},
		ObjectMeta: metav1.ObjectMeta{Namespace: c.object.Namespace, Name: c.object.Name},
		Spec:       v1alpha1.ReleaseSpec{Adopt: true, ServiceAccountName: im.ServiceAccount},
	}
	if c.object != c.release && c.helmRelease == nil {
		d.Release.Spec.ReleaseName = c.release.Name
	}
	if c.helmRelease != nil {
		err = im.fromHelmRelease(ctx, d)
	} else {
		err = im.fromRecord(ctx, d)
	}
	if err == nil && im.RBAC {
		err = im.addRights(ctx, d)
	}
	if err != nil {
		d.Release, d.Secret, d.Records = nil, nil, nil
		d.obstruct("It is left out: %v.", err)
		return d.Entry
	}
	d.Release.Spec.Suspend = len(d.Obstacles) > 0
	return d.Entry
}

// readDeployed reads the revision that runs or, if none does, the highest.
func (im *importer) readDeployed(ctx context.Context, c *candidate) (*record.Content, error) {
	revision := cmp.Or(c.history.LastDeployed(), c.history.Head())
	if revision == nil {
		return &record.Content{}, nil
	}
	secret, err := im.readRecord(ctx, revision)
	if err != nil {
		return nil, err
	}
	return record.DecodeExactContent(secret.Data["release"])
}

func (im *importer) readRecord(ctx context.Context, revision *record.Revision) (*corev1.Secret, error) {
	var secret corev1.Secret
	live, err := im.client.Get(ctx, kube.NewRef(kube.Secret, revision.Live.Namespace, revision.Live.Name), &secret)
	if live == nil && err == nil {
		err = fmt.Errorf("the record of revision %d has just been deleted", revision.Number)
	}
	return &secret, err
}
