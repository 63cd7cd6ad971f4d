package importer

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/windvane-dev/windvane/api/v1alpha1"
	"github.com/windvane-dev/windvane/internal/cli/subject"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// candidate is a Helm release, a HelmRelease, or both.
type candidate struct {
	// object names the Release that is to be, and release its Helm release.
	object, release kube.Release
	// history is in the storage namespace. A Release looks only at ownHistory, in the release's namespace.
	history, ownHistory record.History
	helmRelease         *helmv2.HelmRelease
	// managedBy names what has taken the release up already.
	managedBy string
}

// census holds the records and objects that bear on the import.
type census struct {
	histories    map[kube.Release]record.History
	helmReleases []*helmv2.HelmRelease
	// owners are the Releases, by their Helm release, and names the names that are taken.
	owners map[kube.Release]kube.Release
	names  map[kube.Release]bool
}

func (im *importer) find(ctx context.Context) ([]*candidate, error) {
	c := &census{histories: map[kube.Release]record.History{}, owners: map[kube.Release]kube.Release{}, names: map[kube.Release]bool{}}
	plain, err := subject.Releases(ctx, im.client, kube.Release{Namespace: im.Namespace})
	if err != nil {
		return nil, err
	}
	for _, s := range plain {
		c.histories[s.Release] = s.History
	}
	if err := im.readObjects(ctx, c); err != nil {
		return nil, err
	}
	found, covered, err := im.helmReleaseCandidates(ctx, c)
	if err != nil {
		return nil, err
	}
	for _, s := range plain {
		if !covered[s.Release] && im.wants(s.Release) && len(s.History.Installed()) > 0 {
			found = append(found, &candidate{object: s.Release, release: s.Release, history: s.History, ownHistory: s.History})
		}
	}
	if len(found) == 0 && im.Name != "" {
		return nil, fmt.Errorf("there is no Helm release or HelmRelease %q in namespace %s", im.Name, im.Namespace)
	}
	for _, one := range found {
		if one.managedBy = c.manager(one); one.managedBy == "" {
			one.object = c.freeName(one.object)
		}
	}
	return found, nil
}

func (im *importer) wants(name kube.Release) bool {
	return (im.Namespace == "" || im.Namespace == name.Namespace) && (im.Name == "" || im.Name == name.Name)
}

func (im *importer) readObjects(ctx context.Context, c *census) error {
	err := im.eachObject(ctx, subject.ReleaseKind().GroupKind(), func(text []byte) error {
		object := &subject.Object{}
		err := json.Unmarshal(text, object)
		name := kube.Release{Namespace: object.Metadata.Namespace, Name: object.Metadata.Name}
		object.Ref, c.names[name] = kube.NewRef(v1alpha1.GroupVersion.WithKind("Release"), name.Namespace, name.Name), true
		if !object.Remote() {
			c.owners[object.Release()] = name
		}
		return err
	})
	if err != nil {
		return err
	}
	return im.eachObject(ctx, helmv2.GroupVersion.WithKind(helmv2.HelmReleaseKind).GroupKind(), func(text []byte) error {
		hr := &helmv2.HelmRelease{}
		c.helmReleases = append(c.helmReleases, hr)
		if err := json.Unmarshal(text, hr); err != nil {
			return fmt.Errorf("HelmRelease %s/%s: %w", hr.Namespace, hr.Name, err)
		}
		return nil
	})
}

// eachObject visits a kind's objects in all namespaces, since one may manage a release in another, or else those that may be read.
func (im *importer) eachObject(ctx context.Context, kind schema.GroupKind, visit func([]byte) error) error {
	served, err := im.client.Discover(ctx, time.Minute)
	if err != nil {
		return err
	}
	kinds := served.Kinds()
	i := slices.IndexFunc(kinds, func(r kube.Resource) bool { return r.Kind.GroupKind() == kind })
	if i < 0 {
		return nil
	}
	err = im.client.Each(ctx, kinds[i], kube.Query{}, visit)
	if apierrors.IsForbidden(err) && im.Namespace != "" {
		err = im.client.Each(ctx, kinds[i], kube.Query{Namespace: im.Namespace}, visit)
	}
	if apierrors.IsForbidden(err) {
		return nil // the records still show a claim, or Flux's labels
	}
	return err
}

// helmReleaseCandidates also returns the Helm releases that belong to any HelmRelease.
func (im *importer) helmReleaseCandidates(ctx context.Context, c *census) (found []*candidate, covered map[kube.Release]bool, err error) {
	covered = map[kube.Release]bool{}
	for _, hr := range c.helmReleases {
		name := record.ReleaseName(hr.GetReleaseName())
		one := &candidate{
			object: kube.Release{Namespace: hr.Namespace, Name: hr.Name}, release: kube.Release{Namespace: hr.GetReleaseNamespace(), Name: name}, helmRelease: hr,
		}
		storage, local := kube.Release{Namespace: hr.GetStorageNamespace(), Name: name}, hr.Spec.KubeConfig == nil
		if local {
			covered[storage], covered[one.release] = true, true
		}
		if !im.wants(one.object) && (!local || !im.wants(storage) && !im.wants(one.release)) {
			continue
		}
		if found = append(found, one); !local {
			continue
		}
		if one.history, err = im.historyOf(ctx, c, storage); err != nil {
			return nil, nil, err
		}
		if one.ownHistory, err = im.historyOf(ctx, c, one.release); err != nil {
			return nil, nil, err
		}
	}
	return found, covered, nil
}

func (im *importer) historyOf(ctx context.Context, c *census, release kube.Release) (record.History, error) {
	if im.Namespace == "" || im.Namespace == release.Namespace {
		return c.histories[release], nil
	}
	return subject.History(ctx, im.client, release)
}

// manager names what manages a release, other than its HelmRelease.
func (c *census) manager(one *candidate) string {
	remote := one.helmRelease != nil && one.helmRelease.Spec.KubeConfig != nil
	if owner, owned := c.owners[one.release]; (owned && !remote) || (remote && c.names[one.object]) {
		if remote {
			owner = one.object
		}
		return "Release " + owner.String()
	}
	claim, head := one.ownHistory.Claim(), one.ownHistory.Head()
	switch {
	case !claim.IsZero() && (one.helmRelease == nil || claim.Group != helmv2.GroupVersion.Group):
		return claim.String()
	case head != nil && len(head.Live.Owners) > 0:
		return "the operator's object that owns its records"
	}
	return ""
}

// freeName keeps a Release from replacing one that is about another Helm release.
func (c *census) freeName(wanted kube.Release) kube.Release {
	name := wanted
	for i := 2; c.names[name]; i++ {
		name.Name = fmt.Sprintf("%s-%d", wanted.Name, i)
	}
	c.names[name] = true
	return name
}
