package source

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"go.yaml.in/yaml/v3"
)

const mib = 1 << 20

// The limits on what a source may bring.
const (
	MaxArchiveBytes  = 32 * mib
	MaxUnpackedBytes = 64 * mib
	MaxChartFiles    = 20_000
	MaxSubchartDepth = 16
	MaxIndexBytes    = 256 * mib
	// MaxListingBytes bounds what is kept of one index, and of all indexes and tag lists together.
	MaxListingBytes = 48 * mib
	MaxYAMLBytes    = 4 * mib
	MaxTags         = 100_000
	// MaxDocumentBytes bounds the documents that are asked for together.
	MaxDocumentBytes = 8 * mib

	maxProvenanceBytes = 1 * mib
	maxManifestBytes   = 4 * mib
	// maxTagPageBytes holds MaxTags of the longest tags: some registries send all in one page.
	maxTagPageBytes = 16 * mib
	// maxIndexedManifests is how far into an image index a chart is looked for.
	maxIndexedManifests = 32
)

func overLimit(what string, limit int64) error {
	return permanentf("%s is larger than the limit of %d MiB", what, limit/mib)
}

// limitedReader fails, where io.LimitedReader would cut its input short.
type limitedReader struct {
	from  io.Reader
	what  string
	limit int64
	read  int64
}

func (r *limitedReader) Read(p []byte) (int, error) {
	n, err := r.from.Read(p)
	if r.read += int64(n); r.read > r.limit {
		return 0, overLimit(r.what, r.limit)
	}
	return n, err
}

// readAll reads at most limit bytes. A declared size that is over the limit is refused without reading.
func readAll(from io.Reader, declared int64, what string, limit int64) ([]byte, error) {
	if declared > limit {
		return nil, overLimit(what, limit)
	}
	return io.ReadAll(&limitedReader{from: from, what: what, limit: limit})
}

// CheckYAMLSize refuses YAML that is over MaxYAMLBytes, as written or with its aliases expanded.
func CheckYAMLSize(name string, text []byte) error {
	if len(text) > MaxYAMLBytes {
		return overLimit(name, MaxYAMLBytes)
	}
	if !bytes.ContainsRune(text, '&') || !bytes.ContainsRune(text, '*') {
		return nil
	}
	decoder, sizes, total := yaml.NewDecoder(bytes.NewReader(text)), map[*yaml.Node]int{}, 0
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return permanentf("%s: %w", name, err)
		}
		if total += expandedSize(&document, sizes); total > MaxYAMLBytes {
			return overLimit(fmt.Sprintf("%s, with its aliases expanded,", name), MaxYAMLBytes)
		}
	}
}

func expandedSize(node *yaml.Node, anchored map[*yaml.Node]int) int {
	if node.Kind == yaml.AliasNode {
		return anchored[node.Alias]
	}
	size := 1 + len(node.Value)
	for _, child := range node.Content {
		size = min(size+expandedSize(child, anchored), MaxYAMLBytes+1)
	}
	if node.Anchor != "" {
		anchored[node] = size
	}
	return size
}
