package importer

import (
	"cmp"
	"context"
	"errors"
	"maps"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/windvane-dev/windvane/api/v1alpha1"
	"github.com/windvane-dev/windvane/internal/frontend/flux"
	"github.com/windvane-dev/windvane/internal/frontend/fluxsource"
	"github.com/windvane-dev/windvane/internal/kube"
)

// carryChart gives the Release the HelmRelease's chart: from its repository where that needs nothing of Flux.
func (im *importer) carryChart(ctx context.Context, d *draft) error {
	hr := d.helmRelease
	if hr.HasChartRef() == hr.HasChartTemplate() {
		return errors.New("it must have exactly one of spec.chart and spec.chartRef")
	}
	var from origin
	from.key, from.template = flux.ChartSource(hr)
	template := from.template
	if template == nil || template.SourceRef.Kind != sourcev1.HelmRepositoryKind || len(template.ValuesFiles) > 0 || template.Verify != nil {
		return im.useChartRef(ctx, d, from)
	}
	var repository sourcev1.HelmRepository
	if err := im.readSource(ctx, fluxsource.NewKey(sourcev1.HelmRepositoryKind, from.key.Namespace, template.SourceRef.Name), &repository); err != nil {
		return err
	}
	if spec := &repository.Spec; spec.Insecure || spec.PassCredentials || cmp.Or(spec.Provider, sourcev1.GenericOCIProvider) != sourcev1.GenericOCIProvider {
		return im.useChartRef(ctx, d, from)
	}
	return im.useHelmRepository(ctx, d, &repository, &hr.Spec.Chart.Spec)
}

func (im *importer) useHelmRepository(ctx context.Context, d *draft, from *sourcev1.HelmRepository, template *helmv2.HelmChartTemplateSpec) error {
	r := &repository{}
	r.URL = from.Spec.URL
	r.takeLoginFromURL()
	if r.Unusable != nil {
		d.obstruct("The URL of HelmRepository %s/%s is not copied whole: %v.", from.Namespace, from.Name, r.Unusable)
	}
	chart := &d.Release.Spec.Chart
	*chart = v1alpha1.Chart{Repo: r.URL, Name: template.Chart, Version: template.Version, Interval: template.Interval}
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
