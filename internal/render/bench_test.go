package render

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/windvane-dev/windvane/internal/source"
)

func eachBenchmarkChart(b *testing.B, run func(*testing.B, *source.Chart)) {
	for _, path := range append(extraCharts(), "testdata/shop") {
		chart, err := source.LoadPath(path)
		if err != nil {
			b.Fatal(err)
		}
		b.Run(filepath.Base(path), func(b *testing.B) {
			b.ReportAllocs()
			run(b, chart)
		})
	}
}

// benchmarkRender gives each render a name of its own, as a fleet of releases has.
func benchmarkRender(b *testing.B, renderer Renderer, options Options) {
	eachBenchmarkChart(b, func(b *testing.B, chart *source.Chart) {
		request := requestFor(chart, map[string]any{"replicaCount": 2.0})
		request.Options = options
		mustRender(b, renderer, request)
		for i := 0; b.Loop(); i++ {
			request.Name = fmt.Sprint("release-", i)
			mustRender(b, renderer, request)
		}
	})
}

func BenchmarkInProcess(b *testing.B) { benchmarkRender(b, NewInProcess(), Options{}) }
func BenchmarkIsolated(b *testing.B)  { benchmarkRender(b, isolated(b, IsolatedOptions{}), Options{}) }

func BenchmarkCommonLabels(b *testing.B) {
	benchmarkRender(b, NewInProcess(), Options{CommonLabels: map[string]string{"team": "checkout"}})
}

func BenchmarkCRDs(b *testing.B) {
	eachBenchmarkChart(b, func(b *testing.B, chart *source.Chart) {
		for b.Loop() {
			if _, err := CRDs(chart, nil); err != nil {
				b.Fatal(err)
			}
		}
	})
}

func BenchmarkChildStart(b *testing.B) {
	request := notesRequest(b, "started")
	for b.Loop() {
		renderer := NewIsolated(IsolatedOptions{})
		mustRender(b, renderer, request)
		renderer.Close()
	}
}
