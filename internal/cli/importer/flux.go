package importer

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"

	"github.com/windvane-dev/windvane/api/v1alpha1"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// fromHelmRelease makes the Release that carries on what a HelmRelease asks for.
func (im *importer) fromHelmRelease(ctx context.Context, d *draft) error {
	hr := d.helmRelease
	d.FromFlux, d.Release.Labels = true, maps.Clone(hr.Labels)
	maps.DeleteFunc(d.Release.Labels, func(key, _ string) bool { return strings.Contains(key, "fluxcd.io/") })
	if hr.Name != d.Name {
		return errors.New("a Release of this name exists, and is about another Helm release")
	}
	d.carrySpec()
	if err := d.carryValues(); err != nil {
		return err
	}
	if err := im.copyRecords(ctx, d); err != nil {
		return err
	}
	if err := im.carryChart(ctx, d); err != nil {
		return err
	}
	o, err := im.check(ctx, d)
	if err == nil && !o.changesNothing() && readsValuesOtherwise(hr) && d.deployed.Manifest != "" {
		o, err = im.tryRecordedValues(ctx, d, o)
	}
	o.explain(d.Entry)
	return err
}

func (d *draft) carryValues() error {
	spec := &d.helmRelease.Spec
	for _, from := range spec.ValuesFrom {
		d.valuesFrom = append(d.valuesFrom, v1alpha1.ValuesSource{
			Kind: from.Kind, Reference: v1alpha1.Reference{Name: from.Name}, Key: from.ValuesKey, TargetPath: from.TargetPath, Optional: from.Optional,
		})
	}
	if spec.Values == nil {
		return nil
	}
	decoder := json.NewDecoder(bytes.NewReader(spec.Values.Raw))
	decoder.UseNumber()
	if decoder.Decode(&d.values) != nil {
		return errors.New("spec.values is not an object")
	}
	return nil
}

// readsValuesOtherwise reports whether the same sources can give Flux other values than a Release: Flux
// reads the text at a target path as --set does, and may keep the values of earlier revisions.
func readsValuesOtherwise(hr *helmv2.HelmRelease) bool {
	return hr.GetUpgrade().PreserveValues || slices.ContainsFunc(hr.Spec.ValuesFrom, func(from helmv2.ValuesReference) bool { return from.TargetPath != "" })
}

// tryRecordedValues takes the values that Flux has merged in place of their sources, if that spares the revision.
func (im *importer) tryRecordedValues(ctx context.Context, d *draft, fromSources outcome) (outcome, error) {
	values, valuesFrom := d.values, d.valuesFrom
	d.valuesFrom = nil
	if fromSources.diff != nil {
		d.fromSecrets = fromSources.diff.Secrets
		if o, err := im.checkRecordedValues(ctx, d); err != nil || o.changesNothing() {
			d.note("Its values are those of the deployed revision, and no longer follow valuesFrom: a Release would merge those otherwise.")
			return o, err
		}
	}
	d.values, d.valuesFrom, d.fromSecrets = values, valuesFrom, nil
	return fromSources, d.placeValues()
}

// copyRecords is for a HelmRelease that keeps its records outside the release's namespace, as a Release cannot.
func (im *importer) copyRecords(ctx context.Context, d *draft) error {
	storage := d.helmRelease.GetStorageNamespace()
	if storage == d.release.Namespace {
		return nil
	} else if d.helmRelease.Spec.KubeConfig != nil {
		d.obstruct("In the other cluster, its records have to be copied from namespace %s to %s first.", storage, d.release.Namespace)
		return nil
	}
	for _, revision := range d.history {
		if d.ownHistory.Numbered(revision.Number) != nil {
			continue
		}
		original, err := im.readRecord(ctx, revision)
		if err != nil {
			return err
		}
		duplicate := newSecret(d.release.Namespace, original.Name, original.Data)
		duplicate.Type, duplicate.Labels, duplicate.Annotations = original.Type, original.Labels, original.Annotations
		// The HelmRelease would clear only the claim on its own records.
		maps.DeleteFunc(duplicate.Labels, func(key, _ string) bool { return record.IsClaimLabel(key) })
		d.Records = append(d.Records, duplicate)
	}
	if len(d.Records) == 0 {
		d.FormerRecords = kube.Release{Namespace: storage, Name: d.release.Name}
	} else {
		d.obstruct("Its records are in namespace %s, and a Release looks for them in %s: copy them, and import it again.", storage, d.release.Namespace)
	}
	return nil
}
