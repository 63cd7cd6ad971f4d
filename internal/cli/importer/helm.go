package importer

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/windvane-dev/windvane/api/v1alpha1"
	"github.com/windvane-dev/windvane/internal/kube"
)

// unknownRepo stands where no repository was found. The API server refuses it.
const unknownRepo = "UNKNOWN"

// fromRecord makes the Release for a release that Helm's command line, or a program like it, has installed.
func (im *importer) fromRecord(ctx context.Context, d *draft) error {
	name := d.deployed.ChartName()
	if name.Name == "" {
		return errors.New("its record names no chart")
	}
	if strings.Contains(d.deployed.Manifest, kube.FluxNameLabel+":") {
		d.note("Flux made it, and its HelmRelease was not found. If that exists, suspend it before you apply this.")
	}
	d.values = d.deployed.Config
	found := im.shelf.search(ctx, name)
	if len(found) == 0 {
		d.Release.Spec.Chart = v1alpha1.Chart{Repo: unknownRepo, Name: name.Name, Version: name.Version}
		d.obstruct("The repository of the chart %s %s is unknown: name it with --repo, or with helm repo add.", name.Name, name.Version)
		return d.placeValues()
	}
	// Two repositories may have different charts under one name and version.
	for _, r := range found {
		im.useRepository(d, r)
		if o, err := im.checkRecordedValues(ctx, d); err != nil {
			return err
		} else if o.changesNothing() || len(found) == 1 {
			d.report(o, r)
			return nil
		}
	}
	im.useRepository(d, found[0])
	o, err := im.checkRecordedValues(ctx, d)
	d.note("%d repositories have this chart and version, and none gives what is deployed. This is the first.", len(found))
	d.report(o, found[0])
	return err
}

func (im *importer) useRepository(d *draft, r *repository) {
	name := d.deployed.ChartName()
	d.Release.Spec.Chart = v1alpha1.Chart{Repo: r.URL, Name: name.Name, Version: name.Version}
	if login := r.login(); len(login) > 0 {
		d.Release.Spec.Chart.SecretRef = &v1alpha1.Reference{Name: r.loginName()}
		im.proposal.addSecret(newSecret(d.Namespace, r.loginName(), login))
	}
}

// report adds the outcome of the check. A person's own login is not copied into the cluster for them.
func (d *draft) report(o outcome, r *repository) {
	if login := r.login(); len(login) > 0 {
		d.note("The repository needs a login: create the Secret %s, with the keys %s.", r.loginName(), strings.Join(slices.Sorted(maps.Keys(login)), ", "))
	}
	o.explain(d.Entry)
}
