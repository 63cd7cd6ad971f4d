package subject

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// Fleet is each object that manages a release, and each Helm release that none manages.
type Fleet struct {
	Subjects []*Subject
	// Kinds are those of the objects that were listed.
	Kinds []kube.Resource
	// Gaps say what may not be read, and so is missing.
	Gaps []string
	// LacksRecords says that Helm's records are among that.
	LacksRecords bool
}

// ReadFleet reads a namespace, or with "" all. An operator's own kind is found by the
// claims on records. moreKinds, as KIND[.GROUP], names those that no readable record shows.
func ReadFleet(ctx context.Context, client *kube.Client, namespace string, moreKinds []string) (*Fleet, error) {
	f := &Fleet{}
	var denied error
	if f.Subjects, denied = Releases(ctx, client, kube.Release{Namespace: namespace}); apierrors.IsForbidden(denied) {
		f.LacksRecords = true
		f.Gaps = append(f.Gaps, "You may not list Secrets, so releases that no Release or HelmRelease manages are missing.")
	} else if denied != nil {
		return nil, denied
	}
	claimed, unclaimed := map[record.Owner]*Subject{}, map[kube.Release]*Subject{}
	for _, s := range f.Subjects {
		if claim := s.History.Claim(); claim.IsZero() {
			unclaimed[s.Release] = s
		} else {
			claimed[claim] = s
		}
	}
	kinds, err := ownerKinds(ctx, client, slices.Collect(maps.Keys(claimed)), namespace, moreKinds)
	if err != nil {
		return nil, err
	}
	for kind, asked := range kinds {
		objects, err := f.list(ctx, client, kind)
		if err != nil {
			return nil, err
		}
		for _, object := range objects {
			s := claimed[object.Owner()]
			if s == nil && object.Ref.Group == fluxGroup && !object.Remote() {
				s = unclaimed[object.Release()] // helm-controller claims none
			}
			if s != nil && s.Object == nil {
				s.Object = object
			} else if kind.Namespace == namespace && (asked || object.checkServed() == nil) {
				f.Subjects = append(f.Subjects, &Subject{Release: object.Release(), Object: object})
			}
		}
	}
	if denied != nil && len(f.Kinds) == 0 {
		return nil, denied
	}
	slices.Sort(f.Gaps)
	f.Gaps = slices.Compact(f.Gaps)
	return f, nil
}

func (f *Fleet) list(ctx context.Context, client *kube.Client, kind record.Owner) ([]*Object, error) {
	resources, err := servedKinds(ctx, client, isKindOf(kind))
	if len(resources) == 0 {
		return nil, err
	}
	objects, err := listObjects(ctx, client, resources[0], kind.Namespace)
	if apierrors.IsForbidden(err) {
		f.Gaps = append(f.Gaps, fmt.Sprintf("You may not list %s.%s, so only their Helm releases are shown.", resources[0].Name, resources[0].Kind.Group))
		return nil, nil
	}
	f.Kinds = append(f.Kinds, resources[0])
	return objects, err
}

// ownerKinds returns the kinds that may manage releases, each with the namespace to list it in and no name, and whether it was asked for.
func ownerKinds(ctx context.Context, client *kube.Client, claims []record.Owner, namespace string, more []string) (map[record.Owner]bool, error) {
	kinds := map[record.Owner]bool{
		record.NewOwner(ReleaseKind().GroupKind(), namespace, ""):                               false,
		record.NewOwner(schema.GroupKind{Group: fluxGroup, Kind: "HelmRelease"}, namespace, ""): false,
	}
	for _, claim := range claims {
		claim.Name = ""
		if namespace == "" {
			claim.Namespace = ""
		}
		kinds[claim] = false
	}
	for _, name := range more {
		resource, err := findKind(ctx, client, name)
		if err != nil {
			return nil, err
		}
		kinds[record.NewOwner(resource.Kind.GroupKind(), namespace, "")] = true
	}
	return kinds, nil
}

// Labels are the object's or, with none, those of the Helm release.
func (s *Subject) Labels() labels.Set {
	if s.Object != nil {
		return s.Object.Metadata.Labels
	}
	return s.History.Head().Live.Record.Labels
}

// Argument is how a command names a subject.
type Argument struct {
	// Name is NAME, helm/NAME or KIND/NAME.
	Name string `json:"name"`
	// Namespace is empty for a cluster-scoped object.
	Namespace string `json:"namespace"`
}

// Arguments returns, for each subject, the shortest argument with which Find comes to it.
func (f *Fleet) Arguments() map[*Subject]Argument {
	ownObjects, helmReleases := map[kube.Release]*Subject{}, map[kube.Release]*Subject{}
	for _, s := range f.Subjects {
		if len(s.History) > 0 {
			helmReleases[s.Release] = s
		}
		if s.Object != nil && s.Object.Ref.Is(ReleaseKind()) {
			ownObjects[kube.Release{Namespace: s.Object.Ref.Namespace, Name: s.Object.Ref.Name}] = s
		}
	}
	arguments := make(map[*Subject]Argument, len(f.Subjects))
	for _, s := range f.Subjects {
		name, prefix := s.Release, helmPrefix
		if o := s.Object; o != nil {
			name = kube.Release{Namespace: o.Ref.Namespace, Name: o.Ref.Name}
			prefix = o.kindArgument() + "/"
		}
		// Flux's objects always have their prefix, since helm-controller leaves no claim that leads to them.
		isPlain := cmp.Or(ownObjects[name], helmReleases[name]) == s && cmp.Or(helmReleases[name], s) == s
		if isPlain && (s.Object == nil || s.Object.Ref.Group != fluxGroup) {
			prefix = ""
		}
		arguments[s] = Argument{Name: prefix + name.Name, Namespace: name.Namespace}
	}
	return arguments
}
