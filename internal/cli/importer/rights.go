package importer

import (
	"context"

	"github.com/windvane-dev/windvane/internal/cli/rbac"
	"github.com/windvane-dev/windvane/internal/kube"
)

// addRights gives a Release an account of its own, with the least rights for what is deployed and for its next upgrade.
func (im *importer) addRights(ctx context.Context, d *draft) (err error) {
	spec := &d.Release.Spec
	if spec.ServiceAccountName != "" || spec.KubeConfig != nil {
		return nil
	}
	spec.ServiceAccountName = d.Name + "-deployer"
	needs := rbac.New(im.client, rbac.Options{
		Release: d.release, Account: kube.Account{Namespace: d.Namespace, Name: spec.ServiceAccountName}, Tests: spec.Tests != "", Diagnostics: true,
	})
	for _, from := range spec.ValuesFrom {
		needs.AddInput(from.Kind, from.Name)
	}
	if login := spec.Chart.SecretRef; login != nil {
		needs.AddInput(kube.Secret.Kind, login.Name)
	}
	if ref := spec.ChartRef; ref != nil {
		needs.AddInput(ref.Kind, ref.Name)
	}
	for _, dependency := range spec.DependsOn {
		if dependency.Namespace != "" && dependency.Namespace != d.Namespace {
			needs.AddDependency(dependency.Namespace, dependency.Name)
		}
	}
	if d.inputs == nil {
		d.note("Without its chart, the rights cover what is deployed, and not the chart's CRDs and lookups.")
	} else if err := needs.AddChart(ctx, d.inputs.Chart, d.inputs.Values); err != nil { // its text may quote a secret of valuesFrom
		d.note("The chart does not render as an install, so the rights cover only what is deployed.")
	}
	if needs.AddRevision(ctx, d.deployed.Manifest, d.deployed.Hooks) != nil {
		d.obstruct("The rights do not cover what is deployed, since its manifest cannot be read.")
	}
	if needs.ReachesOut() {
		d.note("Its account gets rights outside its namespace. They follow from what was deployed there, so read them before you apply them.")
	}
	d.Rights, err = needs.Manifest()
	d.Notes = append(d.Notes, needs.Warnings()...)
	return err
}
