package source

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
)

// budget measures a chart as a stream, before Helm's loader takes it into memory. Helm gives each nested archive
// a limit of its own; here they share one.
type budget struct {
	bytes  int64
	files  int
	parsed int64
}

// maxParsedBytes bounds the YAML that loading parses over all subcharts. Parsed, it takes many times its size.
const maxParsedBytes = 4 * MaxYAMLBytes

func (b *budget) spend(size int64) error {
	if b.files++; b.files > MaxChartFiles {
		return fmt.Errorf("the chart has more than the limit of %d files", MaxChartFiles)
	}
	if size > MaxUnpackedBytes-b.bytes {
		return overLimit("the unpacked chart", MaxUnpackedBytes)
	}
	b.bytes += size
	return nil
}

func (b *budget) spendArchive(packed io.Reader, depth int) error {
	unzipped, err := gzip.NewReader(packed)
	if err != nil {
		return fmt.Errorf("not a gzipped tar archive: %w", err)
	}
	// Headers and padding are no file's content, so the stream has a bound of its own.
	const overheadPerFile = 2048
	entries := tar.NewReader(&limitedReader{
		from: unzipped, what: "the chart's tar stream", limit: MaxUnpackedBytes + MaxChartFiles*overheadPerFile,
	})
	for {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := b.spend(header.Size + int64(len(header.Name))); err != nil {
			return err
		}
		_, name, _ := strings.Cut(strings.ReplaceAll(header.Name, `\`, "/"), "/")
		if header.FileInfo().IsDir() {
			continue
		}
		if err := b.inspect(path.Clean(name), entries, depth); err != nil {
			return err
		}
	}
}

// inspect looks inside the files that Helm's loader unpacks or parses.
func (b *budget) inspect(name string, content io.Reader, depth int) error {
	for rest := name; ; depth++ {
		if depth > MaxSubchartDepth {
			return fmt.Errorf("subcharts are nested deeper than the limit of %d", MaxSubchartDepth)
		}
		inCharts, ok := strings.CutPrefix(rest, "charts/")
		if !ok {
			return b.inspectYAML(name, rest, content)
		}
		subchart, inSubchart, _ := strings.Cut(inCharts, "/")
		if strings.IndexAny(subchart, "_.") == 0 {
			return nil
		}
		if path.Ext(inCharts) == ".tgz" && inSubchart == "" {
			if err := b.spendArchive(content, depth+1); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			return nil
		}
		rest = inSubchart
	}
}

func (b *budget) inspectYAML(name, nameInChart string, content io.Reader) error {
	switch nameInChart {
	case "Chart.yaml", "Chart.lock", "values.yaml", "requirements.yaml", "requirements.lock":
	default:
		return nil
	}
	text, err := readAll(content, 0, name, MaxYAMLBytes)
	if err != nil {
		return err
	}
	if b.parsed += int64(len(text)); b.parsed > maxParsedBytes {
		return overLimit("the sum of the chart's values and metadata files", maxParsedBytes)
	}
	return CheckYAMLSize(name, text)
}
