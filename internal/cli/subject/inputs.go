package subject

import (
	"context"
	"strings"
	"sync"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/chartutil"
	"github.com/go-logr/logr"
	"github.com/opencontainers/go-digest"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/windvane-dev/windvane/internal/controller"
	"github.com/windvane-dev/windvane/internal/frontend/fluxsource"
	"github.com/windvane-dev/windvane/internal/kube"
)

// Versions returns the resourceVersion of an object, or "" if there is none.
type Versions func(context.Context, kube.Ref) (string, error)

// LiveVersions asks the API server about each object.
func LiveVersions(c *kube.Client) Versions {
	return func(ctx context.Context, ref kube.Ref) (string, error) {
		live, err := c.Metadata(ctx, ref)
		if live == nil {
			return "", err
		}
		return live.ResourceVersion, nil
	}
}

// ListedVersions serves the inputs of so many releases of a namespace, or with "" of all. For more than a few, it lists each kind once.
func ListedVersions(c *kube.Client, namespace string, releases int) Versions {
	const few = 20
	if releases <= few {
		return LiveVersions(c)
	}
	var listings sync.Map
	return func(ctx context.Context, ref kube.Ref) (string, error) {
		if namespace != "" && ref.Namespace != namespace {
			return LiveVersions(c)(ctx, ref)
		}
		listing, _ := listings.LoadOrStore(ref.GroupKind(), sync.OnceValues(func() (map[kube.Ref]string, error) { return listVersions(ctx, c, ref.GVK(), namespace) }))
		versions, err := listing.(func() (map[kube.Ref]string, error))() //nolint:forcetypeassert // it holds nothing else
		return versions[ref], err
	}
}

func listVersions(ctx context.Context, c *kube.Client, kind schema.GroupVersionKind, namespace string) (map[kube.Ref]string, error) {
	resource, err := c.Resource(ctx, kind)
	if kube.IsGone(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	query := kube.Query{Namespace: namespace}
	if kind == kube.Secret {
		query.Fields = strings.Replace(kube.RecordFields, "=", "!=", 1)
	}
	found, err := c.List(ctx, resource, query)
	if err != nil {
		return nil, err
	}
	versions := make(map[kube.Ref]string, len(found))
	for _, live := range found {
		versions[kube.NewRef(kind, live.Namespace, live.Name)] = live.ResourceVersion
	}
	return versions, nil
}

// UnseenInput names an input that has changed since the object's status was written, which its generation does not
// tell. It is empty if there is none, as far as the inputs may be read.
func (o *Object) UnseenInput(ctx context.Context, c *kube.Client, versions Versions) (string, error) {
	switch {
	case !o.Reported() || o.Suspended():
		return "", nil
	case o.Ref.Group == fluxGroup:
		return o.unseenFluxValues(ctx, c)
	case !o.Ref.Is(ReleaseKind()):
		return "", nil
	}
	for _, input := range o.Status.ObservedInputs {
		ref := kube.NewRef(kube.Secret.GroupVersion().WithKind(input.Kind), o.Ref.Namespace, input.Name)
		if !ref.Is(kube.Secret) && !ref.Is(kube.ConfigMap) {
			ref = fluxsource.NewKey(input.Kind, o.Ref.Namespace, input.Name).Ref()
		}
		switch version, err := versions(ctx, ref); {
		case apierrors.IsForbidden(err):
		case err != nil:
			return "", err
		case version != input.ResourceVersion:
			return ref.String(), nil
		}
	}
	return "", nil
}

// unseenFluxValues goes by the digest of the values, which a HelmRelease is sure to have noted only while it is Ready.
func (o *Object) unseenFluxValues(ctx context.Context, c *kube.Client) (string, error) {
	var spec helmv2.HelmReleaseSpec
	noted := digest.Digest(o.Status.LastAttemptedConfigDigest)
	if noted == "" || !controller.IsReady(o.Status.Conditions, o.Metadata.Generation) {
		return "", nil
	}
	malformed := runtime.DefaultUnstructuredConverter.FromUnstructured(o.Spec, &spec) != nil
	if malformed || len(spec.ValuesFrom) == 0 || (spec.Upgrade != nil && spec.Upgrade.PreserveValues) {
		return "", nil //nolint:nilerr // the controller reports a malformed spec
	}
	reader, inline := &valuesReader{from: c}, helmv2.HelmRelease{Spec: spec}.GetValues()
	values, unusable := chartutil.ChartValuesFromReferences(ctx, logr.Discard(), reader, o.Ref.Namespace, inline, spec.ValuesFrom...)
	switch {
	case apierrors.IsForbidden(reader.err):
		return "", nil
	case reader.err != nil:
		return "", reader.err
	case unusable == nil && chartutil.VerifyValues(noted, values):
		return "", nil
	}
	return "what valuesFrom names", nil
}

// valuesReader serves Flux's library, which only ever calls Get.
type valuesReader struct {
	client.Client
	from *kube.Client
	err  error
}

func (r *valuesReader) Get(ctx context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	kind := kube.ConfigMap
	if _, isSecret := into.(*corev1.Secret); isSecret {
		kind = kube.Secret
	}
	live, err := r.from.Get(ctx, kube.NewRef(kind, key.Namespace, key.Name), into)
	if err != nil {
		r.err = err
	} else if live == nil {
		return apierrors.NewNotFound(schema.GroupResource{}, key.Name)
	}
	return err
}
