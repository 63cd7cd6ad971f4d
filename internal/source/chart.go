// Package source loads charts, and fetches them from HTTP repositories, OCI registries and Flux artifacts.
package source

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
)

// Chart is a loaded chart. It is immutable and shared between releases.
type Chart struct {
	Helm *chartv2.Chart
	// Digest covers the names and contents of the chart's files, and nothing of how they were packed. Chart.yaml
	// counts by its meaning, since `helm package` rewrites it.
	Digest string

	size int64
}

// WithVersion returns the chart under another version. Templates see the version, so the digest changes too.
func (c *Chart) WithVersion(version string) *Chart {
	if version == c.Helm.Metadata.Version {
		return c
	}
	helm, metadata := *c.Helm, *c.Helm.Metadata
	metadata.Version = version
	helm.Metadata = &metadata
	return &Chart{Helm: &helm, Digest: digestOfParts([]byte(c.Digest), []byte(version)), size: c.size}
}

// MissingDependencies names those that Chart.yaml lists and charts/ lacks.
func (c *Chart) MissingDependencies() (missing []string) {
	for _, declared := range c.Helm.Metadata.Dependencies {
		if !slices.ContainsFunc(c.Helm.Dependencies(), func(sub *chartv2.Chart) bool { return sub.Name() == declared.Name }) {
			missing = append(missing, declared.Name)
		}
	}
	return missing
}

// Size estimates the bytes of memory that the chart holds.
func (c *Chart) Size() int64 { return c.size }

// newChart wraps a chart that nobody else holds.
func newChart(helm *chartv2.Chart) (*Chart, error) {
	chart := &Chart{Helm: helm}
	var subcharts []*Chart
	for _, dependency := range helm.Dependencies() {
		subchart, err := newChart(dependency)
		if err != nil {
			return nil, err
		}
		subcharts = append(subcharts, subchart)
	}
	// Helm's loader gives subcharts in map order.
	slices.SortFunc(subcharts, func(a, b *Chart) int {
		return strings.Compare(a.Helm.Name()+" "+a.Digest, b.Helm.Name()+" "+b.Digest)
	})

	metadata, err := json.Marshal(helm.Metadata)
	if err != nil {
		return nil, fmt.Errorf("reading Chart.yaml of %s: %w", helm.Name(), err)
	}
	values := rawValues(helm)
	parts := [][]byte{metadata, values, helm.Schema}
	files := slices.Concat(helm.Templates, helm.Files)
	slices.SortStableFunc(files, func(a, b *common.File) int { return strings.Compare(a.Name, b.Name) })
	for _, file := range files {
		parts = append(parts, []byte(file.Name), file.Data)
	}
	for i, subchart := range subcharts {
		helm.Dependencies()[i] = subchart.Helm
		parts = append(parts, nil, []byte(subchart.Digest))
		chart.size += subchart.size
	}
	const parsedValuesFactor = 4
	chart.size += parsedValuesFactor * int64(len(values))
	for _, part := range parts {
		chart.size += int64(len(part))
	}
	chart.Digest = digestOfParts(parts...)
	return chart, nil
}

func rawValues(helm *chartv2.Chart) (data []byte) {
	for _, file := range helm.Raw {
		if file.Name == "values.yaml" {
			data = file.Data // as in Helm, the last one counts
		}
	}
	return data
}

const digestPrefix = "sha256:"

// digestOfParts hashes a sequence so that no two sequences run together.
func digestOfParts(parts ...[]byte) string {
	hash := sha256.New()
	for _, part := range parts {
		hash.Write(binary.AppendUvarint(nil, uint64(len(part))))
		hash.Write(part)
	}
	return digestPrefix + hex.EncodeToString(hash.Sum(nil))
}
