package main

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/yaml"

	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
)

// revision is the Helm revision that a phase makes, and the generation of an operator's object then.
type revision int64

const (
	install revision = 1
	upgrade revision = 2
)

// workload is the job that every contender gets.
type workload struct {
	chart      struct{ Name, Version string }
	chartDir   string
	files      chartrepo.Files
	repository *chartrepo.Repository
	extent
	// installValues and upgradeValues are JSON, and so fit on one line of YAML.
	installValues, upgradeValues string
}

// extent is how much a trial does.
type extent struct {
	releases, shards, secrets, clusters int
	idle                                time.Duration
	restart, operations, fleet          bool
}

func newWorkload(s settings) (w *workload, err error) {
	w = &workload{extent: s.extent}
	values := map[string]any{}
	if s.filler > 0 {
		values["settings"] = filler(s.filler)
	}
	if w.installValues, err = overlay(values, s.values); err != nil {
		return nil, err
	}
	if w.upgradeValues, err = overlay(values, s.upgradeValues); err != nil {
		return nil, err
	}
	if w.installValues == w.upgradeValues {
		return nil, errors.New("-upgrade-values changes nothing")
	}
	if w.chartDir, err = filepath.Abs(s.chart); err != nil {
		return nil, err
	}
	if w.files, err = chartrepo.ReadDir(w.chartDir); err != nil {
		return nil, err
	}
	if err := yaml.Unmarshal([]byte(w.files["Chart.yaml"]), &w.chart); err != nil {
		return nil, fmt.Errorf("reading Chart.yaml in %s: %w", s.chart, err)
	}
	if w.chart.Name == "" || w.chart.Version == "" {
		return nil, fmt.Errorf("%s has no Chart.yaml with a name and a version", s.chart)
	}
	w.repository = chartrepo.Start()
	if err := w.repository.Publish(w.chart.Name, w.chart.Version, w.files); err != nil {
		w.repository.Close()
		return nil, err
	}
	return w, nil
}

// overlay replaces top-level values with those of a YAML text, and returns the outcome as JSON.
func overlay(values map[string]any, text string) (string, error) {
	var more map[string]any
	if err := yaml.Unmarshal([]byte(text), &more); err != nil {
		return "", fmt.Errorf("reading the values %q: %w", text, err)
	}
	maps.Copy(values, more)
	encoded, err := json.Marshal(values)
	return string(encoded), err
}

// filler returns about the given KiB of values.
func filler(kibibytes int) map[string]string {
	const entriesPerKiB = 12
	entries := map[string]string{}
	for i := range kibibytes * entriesPerKiB {
		key := fmt.Sprintf("setting-%06d", i)
		entries[key] = fmt.Sprintf("%x", sha256.Sum256([]byte(key)))
	}
	return entries
}

// values go back and forth, so that each revision is a change.
func (w *workload) values(r revision) string {
	if r%2 == install {
		return w.installValues
	}
	return w.upgradeValues
}

// probe names the release that single operations are timed on.
func (w *workload) probe() string { return releaseName(w.releases / 2) }

func (w *workload) archiveURL() string {
	return w.repository.URL + "/" + chartrepo.ArchiveFile(w.chart.Name, w.chart.Version)
}

func releaseName(i int) string { return fmt.Sprintf("bench%05d", i) }

func (w *workload) forEachRelease(ctx context.Context, do func(ctx context.Context, name string) error) error {
	return forEach(ctx, w.releases, do)
}

// forEach calls do with the names of count releases, peerWorkers at a time.
func forEach(ctx context.Context, count int, do func(ctx context.Context, name string) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(peerWorkers)
	for i := range count {
		group.Go(func() error { return do(ctx, releaseName(i)) })
	}
	return group.Wait()
}
