package importer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/windvane-dev/windvane/api/v1alpha1"
	"github.com/windvane-dev/windvane/internal/kube"
)

// carryChart gives the Release the HelmRelease's chart. It reports whether there is a way to name that.
func (im *importer) carryChart(ctx context.Context, d *draft) (known bool, err error) {
	hr := d.helmRelease
	if hr.Spec.Chart == nil {
		return false, errors.New("it has no spec.chart")
	}
	template := &hr.Spec.Chart.Spec
	d.Release.Spec.Chart = v1alpha1.Chart{Repo: unknownRepo, Name: template.Chart, Version: template.Version}
	namespace := hr.Spec.Chart.GetNamespace(hr.Namespace)
	if template.SourceRef.Kind != sourcev1.HelmRepositoryKind {
		return false, nil
	}
	var repository sourcev1.HelmRepository
	if err := im.readSource(ctx, sourcev1.HelmRepositoryKind, namespace, template.SourceRef.Name, &repository); err != nil {
		return false, err
	}
	return true, im.useHelmRepository(ctx, d, &repository, template)
}

func (im *importer) readSource(ctx context.Context, kind, namespace, name string, into any) error {
	ref := kube.NewRef(sourcev1.GroupVersion.WithKind(kind), namespace, name)
	live, err := im.client.Get(ctx, ref, into)
	if live == nil && err == nil {
		return fmt.Errorf("its source, %s, does not exist", ref)
	}
	return err
}

// useHelmRepository names the repository itself, so that the Release needs nothing of Flux.
func (im *importer) useHelmRepository(ctx context.Context, d *draft, from *sourcev1.HelmRepository, template *helmv2.HelmChartTemplateSpec) error {
	r := &repository{}
	r.URL = from.Spec.URL
	r.takeLoginFromURL()
	if r.Unusable != nil {
		d.obstruct("The URL of HelmRepository %s/%s is not copied whole: %v.", from.Namespace, from.Name, r.Unusable)
	}
	chart := &d.Release.Spec.Chart
	chart.Repo, chart.Interval = r.URL, template.Interval
	login, secrets := r.login(), 0
	name := r.loginName()
	for _, ref := range []*meta.LocalObjectReference{from.Spec.SecretRef, from.Spec.CertSecretRef} {
		if ref == nil {
			continue
		}
		var secret corev1.Secret
		if _, err := im.client.Get(ctx, kube.NewRef(kube.Secret, from.Namespace, ref.Name), &secret); err != nil {
			return err
		}
		maps.Copy(login, secret.Data)
		secrets++
	}
	switch {
	case secrets == 1 && from.Namespace == d.Namespace && r.Auth.Username == "":
		chart.SecretRef = &v1alpha1.Reference{Name: cmp.Or(from.Spec.SecretRef, from.Spec.CertSecretRef).Name}
	case len(login) > 0:
		chart.SecretRef = &v1alpha1.Reference{Name: name}
		im.proposal.addSecret(newSecret(d.Namespace, name, login))
		d.note("The repository needs a login: create the Secret %s, with what HelmRepository %s/%s uses.", name, from.Namespace, from.Name)
	}
	return nil
}
