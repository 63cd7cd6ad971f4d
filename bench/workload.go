package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"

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
	releases   int
	// values are JSON, and so fit on one line of YAML.
	values map[revision]string
}

func newWorkload(s settings) (w *workload, err error) {
	w = &workload{releases: s.releases}
	if w.values, err = parseValues(s.values, s.upgradeValues); err != nil {
		return nil, err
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

func parseValues(installYAML, upgradeYAML string) (map[revision]string, error) {
	encoded, merged := map[revision]string{}, map[string]any{}
	for i, text := range []string{installYAML, upgradeYAML} {
		var values map[string]any
		if err := yaml.Unmarshal([]byte(text), &values); err != nil {
			return nil, fmt.Errorf("reading the values %q: %w", text, err)
		}
		maps.Copy(merged, values)
		data, err := json.Marshal(merged)
		if err != nil {
			return nil, err
		}
		encoded[install+revision(i)] = string(data)
	}
	if encoded[install] == encoded[upgrade] {
		return nil, errors.New("-upgrade-values changes nothing")
	}
	return encoded, nil
}

func (w *workload) archiveURL() string {
	return w.repository.URL + "/" + chartrepo.ArchiveFile(w.chart.Name, w.chart.Version)
}

func releaseName(i int) string { return fmt.Sprintf("bench%05d", i) }

// forEachRelease calls do with each release's name, peerWorkers at a time.
func (w *workload) forEachRelease(ctx context.Context, do func(ctx context.Context, name string) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(peerWorkers)
	for i := range w.releases {
		group.Go(func() error { return do(ctx, releaseName(i)) })
	}
	return group.Wait()
}
