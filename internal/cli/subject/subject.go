// Package subject finds what a command's argument names: a Helm release, the
// object that manages it, or both. The object may be of any kind.
package subject

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// ErrNotFound says that an argument names nothing.
var ErrNotFound = errors.New("not found")

// Subject is a Helm release and the object that manages it.
type Subject struct {
	Release kube.Release
	// History is empty if nothing has been installed.
	History record.History
	// Object is nil if none manages the release, or it may not be read.
	Object *Object
}

const (
	// helmPrefix makes an argument name a Helm release, and no object.
	helmPrefix   = "helm/"
	helmReleases = "helmreleases." + fluxGroup
)

// Find takes NAME, which is a Release, a Helm release or else a HelmRelease, helm/NAME, or KIND[.GROUP]/NAME.
func Find(ctx context.Context, client *kube.Client, namespace, argument string) (*Subject, error) {
	if name, found := strings.CutPrefix(argument, helmPrefix); found {
		return OfRelease(ctx, client, kube.Release{Namespace: namespace, Name: name})
	} else if kind, name, found := strings.Cut(argument, "/"); found {
		return findOfKind(ctx, client, kind, namespace, name)
	}
	namesake := kube.Release{Namespace: namespace, Name: argument}
	object, refused := Read(ctx, client, kube.NewRef(ReleaseKind(), namespace, argument))
	if object != nil {
		if err := refuseAmbiguity(ctx, client, object, namesake); err != nil {
			return nil, err
		}
		return ofObject(ctx, client, object)
	} else if refused != nil && !apierrors.IsForbidden(refused) {
		return nil, refused
	}
	s, err := OfRelease(ctx, client, namesake)
	if !errors.Is(err, ErrNotFound) {
		return s, err
	}
	if s, absent := findOfKind(ctx, client, helmReleases, namespace, argument); absent == nil {
		return s, nil
	}
	return nil, cmp.Or(refused, err)
}

// OfRelease finds a Helm release, and the object that claims it.
func OfRelease(ctx context.Context, client *kube.Client, release kube.Release) (*Subject, error) {
	s := &Subject{Release: release}
	err := s.readHistory(ctx, client)
	if err == nil && len(s.History) == 0 {
		err = fmt.Errorf("release %q %w in namespace %s", release.Name, ErrNotFound, release.Namespace)
	}
	if err == nil {
		s.Object, err = claimant(ctx, client, s.History.Claim())
	}
	return s, err
}

// refuseAmbiguity fails if a Helm release has the object's name, and is not the object's.
func refuseAmbiguity(ctx context.Context, client *kube.Client, object *Object, namesake kube.Release) error {
	if possible := chartutil.ValidateReleaseName(namesake.Name) == nil; !possible || (object.Release() == namesake && !object.Remote()) {
		return nil
	}
	switch history, err := History(ctx, client, namesake); {
	case apierrors.IsForbidden(err):
		return nil // then only the object can be meant
	case len(history) == 0 || history.Claim() == object.Owner():
		return err
	}
	own := object.Release().String()
	if object.Remote() {
		own = "in another cluster"
	}
	return fmt.Errorf("%q is ambiguous: say %s for the Release, whose Helm release is %s, or %s for Helm release %s",
		namesake.Name, object, own, helmPrefix+namesake.Name, namesake)
}

// findKind takes KIND[.GROUP], as a kind, a plural or a short name.
func findKind(ctx context.Context, client *kube.Client, kind string) (kube.Resource, error) {
	shortNames := map[string]string{"hr": helmReleases, "wvr": ReleaseKind().GroupKind().String()}
	wanted := schema.ParseGroupResource(strings.ToLower(cmp.Or(shortNames[kind], kind)))
	resources, err := servedKinds(ctx, client, func(r kube.Resource) bool {
		return (strings.EqualFold(r.Kind.Kind, wanted.Resource) || r.Name == wanted.Resource) && (wanted.Group == "" || r.Kind.Group == wanted.Group)
	})
	switch {
	case err != nil:
		return kube.Resource{}, err
	case len(resources) == 0:
		return kube.Resource{}, fmt.Errorf("the cluster has no kind %q", kind)
	case len(resources) > 1:
		return kube.Resource{}, fmt.Errorf("several API groups have a kind %q: add the group, as in %s.%s", kind, kind, resources[0].Kind.Group)
	}
	return resources[0], nil
}

// kindArgument is the shortest name of the object's kind that findKind is sure to know.
func (o *Object) kindArgument() string {
	switch {
	case o.Ref.Is(ReleaseKind()):
		return "wvr"
	case o.Ref.Group == fluxGroup:
		return "hr"
	}
	return strings.ToLower(o.Ref.GroupKind().String())
}

func findOfKind(ctx context.Context, client *kube.Client, kind, namespace, name string) (*Subject, error) {
	resource, err := findKind(ctx, client, kind)
	if err != nil {
		return nil, err
	} else if !resource.Namespaced {
		namespace = ""
	}
	ref := kube.NewRef(resource.Kind, namespace, name)
	object, err := Read(ctx, client, ref)
	if object == nil {
		return nil, cmp.Or(err, fmt.Errorf("%s %w", ref, ErrNotFound))
	}
	return ofObject(ctx, client, object)
}

func servedKinds(ctx context.Context, client *kube.Client, match func(kube.Resource) bool) ([]kube.Resource, error) {
	served, err := client.Discover(ctx, discoveryAge)
	if err != nil {
		return nil, err
	}
	kinds := slices.DeleteFunc(served.Kinds(), func(r kube.Resource) bool { return !match(r) })
	slices.SortFunc(kinds, func(a, b kube.Resource) int { return cmp.Compare(a.Kind.Group, b.Kind.Group) })
	return kinds, nil
}

// ofObject finds an object's release. Whoever may change the object need not be allowed to read records.
func ofObject(ctx context.Context, client *kube.Client, object *Object) (*Subject, error) {
	s := &Subject{Release: object.Release(), Object: object}
	var err error
	if object.Ref.Is(ReleaseKind()) {
		err = s.readHistory(ctx, client)
		if object.Remote() && s.History.Claim() != object.Owner() {
			s.History = nil // a namesake in this cluster
		}
	} else {
		var all []*Subject
		all, err = Releases(ctx, client, kube.Release{Namespace: s.Release.Namespace})
		if i := slices.IndexFunc(all, func(other *Subject) bool { return other.History.Claim() == object.Owner() }); i >= 0 {
			s.Release, s.History = all[i].Release, all[i].History
		}
	}
	if apierrors.IsForbidden(err) {
		err = nil
	}
	return s, err
}

func (s *Subject) readHistory(ctx context.Context, client *kube.Client) (err error) {
	s.History, err = History(ctx, client, s.Release)
	return err
}

// History reads a release's records from the API server.
func History(ctx context.Context, client *kube.Client, release kube.Release) (record.History, error) {
	if err := chartutil.ValidateReleaseName(release.Name); err != nil {
		return nil, fmt.Errorf("%q: %w", release.Name, err)
	}
	found, err := Releases(ctx, client, release)
	if len(found) == 0 {
		return nil, err
	}
	return found[0].History, nil
}

// RecordsQuery selects a release's records. An empty name or namespace stands for all; a name must be valid.
func RecordsQuery(release kube.Release) kube.Query {
	query := kube.Query{Namespace: release.Namespace, Labels: kube.RecordLabels, Fields: kube.RecordFields}
	if release.Name != "" {
		query.Labels += ",name=" + release.Name
	}
	return query
}

// Releases returns the Helm releases that RecordsQuery selects, in order and without their objects.
func Releases(ctx context.Context, client *kube.Client, scope kube.Release) ([]*Subject, error) {
	secrets, err := client.Resource(ctx, kube.Secret)
	if err != nil {
		return nil, err
	}
	records, err := client.List(ctx, secrets, RecordsQuery(scope))
	if err != nil {
		return nil, fmt.Errorf("reading Helm's records: %w", err)
	}
	grouped := map[kube.Release][]*kube.Live{}
	for _, live := range records {
		release := kube.Release{Namespace: live.Namespace, Name: live.Record.Labels["name"]}
		grouped[release] = append(grouped[release], live)
	}
	var subjects []*Subject
	for release, records := range grouped {
		if history := record.NewHistory(records); len(history) > 0 {
			subjects = append(subjects, &Subject{Release: release, History: history})
		}
	}
	sortByName(subjects)
	return subjects, nil
}

func sortByName(subjects []*Subject) {
	slices.SortStableFunc(subjects, func(a, b *Subject) int {
		return cmp.Or(cmp.Compare(a.Release.Namespace, b.Release.Namespace), cmp.Compare(a.Release.Name, b.Release.Name))
	})
}

// Again reads the subject anew. It returns nil if its object has gone or, with no object, its records.
func (s *Subject) Again(ctx context.Context, client *kube.Client) (*Subject, error) {
	if s.Object != nil {
		object, err := Read(ctx, client, s.Object.Ref)
		if object == nil {
			return nil, err
		}
		return ofObject(ctx, client, object)
	}
	now := &Subject{Release: s.Release}
	err := now.readHistory(ctx, client)
	if len(now.History) == 0 {
		return nil, err
	}
	return now, nil
}

func claimant(ctx context.Context, client *kube.Client, claim record.Owner) (*Object, error) {
	if claim.IsZero() {
		return nil, nil
	}
	objects, err := objectsLike(ctx, client, claim)
	if i := slices.IndexFunc(objects, func(o *Object) bool { return o.Owner() == claim }); i >= 0 {
		return objects[i], nil
	}
	return nil, err
}

// objectsLike returns the objects of an owner's kind and namespace ("" for all), as far as they may be read.
func objectsLike(ctx context.Context, client *kube.Client, owner record.Owner) ([]*Object, error) {
	resources, err := servedKinds(ctx, client, isKindOf(owner))
	if len(resources) == 0 {
		return nil, err
	}
	objects, err := listObjects(ctx, client, resources[0], owner.Namespace)
	if apierrors.IsForbidden(err) {
		return nil, nil
	}
	return objects, err
}

func isKindOf(owner record.Owner) func(kube.Resource) bool {
	return func(r kube.Resource) bool {
		like := record.NewOwner(r.Kind.GroupKind(), "", "")
		return like.Group == owner.Group && like.Kind == owner.Kind
	}
}

func listObjects(ctx context.Context, client *kube.Client, resource kube.Resource, namespace string) (objects []*Object, err error) {
	err = client.Each(ctx, resource, kube.Query{Namespace: namespace}, func(text []byte) error {
		object := &Object{}
		err := json.Unmarshal(text, object)
		object.Ref = kube.NewRef(resource.Kind, object.Metadata.Namespace, object.Metadata.Name)
		objects = append(objects, object)
		return err
	})
	return objects, err
}
