package fluxsource

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/windvane-dev/windvane/internal/controller"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/source"
)

// UseProposed is Use for a preview. A source that is new or changed has no artifact yet, and source-controller is seldom
// in a command's reach, so it fetches the chart from where the source would. Failing that, it takes the present artifact
// of a source that stays the same. template, if set, is the spec that a HelmChart would be given.
func (s Source) UseProposed(ctx context.Context, pass *controller.Pass, template *sourcev1.HelmChartSpec) {
	p := &proposed{Source: s, pass: pass, template: template}
	cause := p.fetch(ctx)
	if cause == nil {
		return
	}
	artifact, _ := s.readArtifact(func(into client.Object) error { return p.readUnchanged(ctx, into) })
	if artifact == nil {
		pass.Obstruct(&intent.Obstacle{Message: fmt.Sprintf("%s has no artifact for this spec yet, and %v", s.Key, cause)})
		return
	}
	if address, err := url.Parse(artifact.URL); err == nil && pass.Preview.ArtifactServer != "" {
		artifact.URL = strings.TrimSuffix(pass.Preview.ArtifactServer, "/") + address.RequestURI()
	}
	before := pass.Desired.Obstacle
	s.useArtifact(pass, artifact)
	if obstacle := pass.Desired.Obstacle; obstacle != before && obstacle.Reason == intent.ReasonChartUnavailable {
		obstacle.Message = fmt.Sprintf("%s: %v. Nor can its artifact be had: %s\n"+
			"  to reach source-controller: forward a port to it, and add --source-controller URL", s.Key, cause, obstacle.Message)
	}
	pass.Notice(ReasonNotReady, fmt.Sprintf("The chart is the present artifact of %s, at revision %s.", s.Key, artifact.Revision))
}

// proposed is a source as a preview's files would leave it.
type proposed struct {
	Source
	pass     *controller.Pass
	template *sourcev1.HelmChartSpec
	// registry is the spec of an OCIRepository, once it has been read.
	registry *sourcev1.OCIRepositorySpec
}

func (p *proposed) read(ctx context.Context, key Key, into client.Object) error {
	text, err := p.pass.Preview.Object(ctx, key.Ref())
	if err != nil {
		return err
	} else if text == nil {
		return fmt.Errorf("%s is neither in the files nor in the cluster", key)
	}
	return json.Unmarshal(text, into)
}

// readUnchanged reads the live source, if the files would not make it lead to another chart.
func (p *proposed) readUnchanged(ctx context.Context, into client.Object) error {
	live, err := p.pass.Home.Get(ctx, p.Ref(), into)
	if err != nil {
		return err
	}
	same := live != nil
	switch now := into.(type) {
	case *sourcev1.HelmChart:
		was, wanted := &now.Spec, p.template
		same = same && wanted != nil && was.Chart == wanted.Chart && cmp.Or(was.Version, "*") == cmp.Or(wanted.Version, "*") &&
			was.SourceRef.Kind == wanted.SourceRef.Kind && was.SourceRef.Name == wanted.SourceRef.Name && slices.Equal(was.ValuesFiles, wanted.ValuesFiles)
	case *sourcev1.OCIRepository:
		same = same && p.registry != nil && now.Spec.URL == p.registry.URL && ptr.Equal(now.Spec.Reference, p.registry.Reference)
	}
	if !same {
		return apierrors.NewNotFound(schema.GroupResource{}, p.Name)
	}
	return nil
}

// fetch sets the release's chart without source-controller.
func (p *proposed) fetch(ctx context.Context) error {
	switch {
	case p.Kind == sourcev1.OCIRepositoryKind:
		return p.fetchFromRegistry(ctx)
	case p.Kind != sourcev1.HelmChartKind:
		return errors.New("only its own controller can build its chart")
	case p.template == nil:
		var chart sourcev1.HelmChart
		if err := p.read(ctx, p.Key, &chart); err != nil {
			return err
		}
		p.template = &chart.Spec
	}
	return p.fetchFromRepository(ctx, p.template)
}

func (p *proposed) fetchFromRepository(ctx context.Context, chart *sourcev1.HelmChartSpec) (err error) {
	if kind := chart.SourceRef.Kind; kind != sourcev1.HelmRepositoryKind {
		return fmt.Errorf("only source-controller can build a chart from a %s", kind)
	} else if len(chart.ValuesFiles) > 0 {
		return errors.New("only source-controller can build a chart with valuesFiles")
	}
	var repository sourcev1.HelmRepository
	if err := p.read(ctx, NewKey(sourcev1.HelmRepositoryKind, p.Namespace, chart.SourceRef.Name), &repository); err != nil {
		return err
	}
	spec := &repository.Spec
	ref := source.Ref{Repo: spec.URL, Name: chart.Chart, Version: chart.Version}
	if ref.Auth, err = p.login(ctx, spec.SecretRef, spec.CertSecretRef); err != nil {
		return err
	}
	ref.Auth.PlainHTTP, ref.Auth.PassCredentials = spec.Insecure, spec.PassCredentials
	p.noteUnverified(chart.Verify != nil)
	p.pass.Desired.Chart, err = p.pass.Preview.Fetcher().Fetch(ctx, ref)
	return err
}

func (p *proposed) fetchFromRegistry(ctx context.Context) (err error) {
	var repository sourcev1.OCIRepository
	if err := p.read(ctx, p.Key, &repository); err != nil {
		return err
	}
	spec, fetcher := &repository.Spec, p.pass.Preview.Fetcher()
	p.registry = spec
	wanted, cut := ptr.Deref(spec.Reference, sourcev1.OCIRepositoryRef{}), strings.LastIndex(spec.URL, "/")
	if wanted.SemverFilter != "" && wanted.Digest == "" {
		return errors.New("only source-controller can pick a tag by semverFilter")
	}
	ref := source.Ref{Repo: spec.URL[:max(cut, 0)], Name: spec.URL[cut+1:], Version: wanted.SemVer}
	if ref.Auth, err = p.login(ctx, spec.SecretRef, spec.CertSecretRef); err != nil {
		return err
	}
	ref.Auth.PlainHTTP = spec.Insecure
	// As in source-controller, a digest beats a range, and a range a tag.
	revision, digest := wanted.Digest, wanted.Digest
	if digest == "" {
		tag := ""
		if wanted.SemVer == "" {
			tag = cmp.Or(wanted.Tag, "latest")
		}
		if tag, digest, err = fetcher.Resolve(ctx, ref, tag); err != nil {
			return err
		}
		revision = tag + "@" + digest
	}
	const anyVersion = ">=0.0.0-0"
	ref.Version, ref.Digest = anyVersion, digest
	p.noteUnverified(spec.Verify != nil)
	p.pass.Desired.Chart, err = fetcher.Fetch(ctx, ref)
	p.trackDigest(p.pass, revision)
	return err
}

func (p *proposed) noteUnverified(wouldBeVerified bool) {
	if wouldBeVerified {
		p.pass.Notice(ReasonNotReady, "The chart's signature was not checked. source-controller will do that.")
	}
}

// login joins the Secrets in which a source keeps its password and its certificates.
func (p *proposed) login(ctx context.Context, secrets ...*meta.LocalObjectReference) (source.Auth, error) {
	joined := map[string][]byte{}
	for _, secret := range secrets {
		if secret == nil {
			continue
		}
		data, err := p.pass.Preview.Inputs(p.Namespace).Data(ctx, kube.Secret, secret.Name)
		if err != nil {
			return source.Auth{}, err
		}
		maps.Copy(joined, data)
	}
	if len(joined) == 0 {
		return source.Auth{}, nil
	}
	return source.AuthFromSecret(joined)
}
