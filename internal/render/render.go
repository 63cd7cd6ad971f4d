// Package render turns a chart and values into a manifest, hooks and notes, exactly as Helm does. It renders either
// in this process or in a child process that has limits on time and memory.
package render

import (
	"bytes"
	"context"
	"fmt"

	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"

	"github.com/windvane-dev/windvane/internal/source"
)

// The limits on one render.
const (
	MaxOutputBytes = 32 << 20
	MaxLookups     = 5000
	// MaxMergedValues counts a subchart's values, and the globals, once for each use of the subchart.
	MaxMergedValues = 2_000_000
)

// Renderer renders charts. It is safe for concurrent use.
type Renderer interface {
	Render(ctx context.Context, request Request) (*Result, error)
}

// Request holds the inputs of one render. Nothing in it is mutated.
type Request struct {
	Chart           *source.Chart
	Values          map[string]any
	Name, Namespace string
	Revision        int
	IsUpgrade       bool
	// KubeVersion is the server's gitVersion. If it is empty, Helm's default for `helm template` is used.
	KubeVersion string
	// APIVersions is what the server serves. If it is nil, Helm's default for `helm template` is used.
	APIVersions []string
	// Lookup serves the template function. For what does not exist it returns no object and no error. If it is
	// nil, lookup finds nothing.
	Lookup  func(ctx context.Context, apiVersion, kind, namespace, name string) (map[string]any, error)
	Options Options
	// Nulls is set only to find out whether a record that some Helm made holds these inputs; see ReadingsOf.
	Nulls Nulls
	// PostRenderers run after those of Options. Only the in-process renderer takes them.
	PostRenderers []PostRenderer

	// fetch is the renderer's way to the documents that a schema refers to.
	fetch fetchFunc
}

// PostRenderer rewrites a stream of YAML documents. It has the shape of Helm's.
type PostRenderer interface {
	Run(*bytes.Buffer) (*bytes.Buffer, error)
}

// Options change the output. Their JSON is part of a release's input digest, so every field is omitted when empty.
type Options struct {
	SkipSchema bool        `json:"skipSchema,omitempty"`
	SubNotes   bool        `json:"subNotes,omitempty"`
	Kustomize  []Kustomize `json:"kustomize,omitempty"`
	// EnableDNS lets getHostByName resolve names.
	EnableDNS bool `json:"enableDNS,omitempty"`
	// CommonLabels and CommonAnnotations are set on each object's own metadata, after Kustomize.
	CommonLabels      map[string]string `json:"commonLabels,omitempty"`
	CommonAnnotations map[string]string `json:"commonAnnotations,omitempty"`
	// PostRenderStrategy says how hooks are post-rendered. The default is StrategyCombined.
	PostRenderStrategy string `json:"postRenderStrategy,omitempty"`
	// Helm3Layout trims documents as Helm 3 does, for tools that upgrade whenever a manifest's text differs from their own.
	Helm3Layout bool `json:"helm3Layout,omitempty"`
	// Helm3Values is Helm3Layout only where that changes a value: see KeepsBlankLines.
	Helm3Values bool `json:"helm3Values,omitempty"`
}

// Helm's post-render strategies.
const (
	StrategyCombined = "combined"
	StrategySeparate = "separate"
	StrategyNoHooks  = "nohooks"
)

// Result is a rendered release.
type Result struct {
	Manifest string
	Hooks    []*releasev1.Hook
	Notes    string
	// Warnings say what was left unchecked, a sentence each. They quote no values.
	Warnings []string
	// Metadata and ChartValues are those of the root chart after its dependencies were processed, as Helm stores
	// them in a record. They may be shared: do not mutate them.
	Metadata    *chartv2.Metadata
	ChartValues map[string]any
}

// Error says that the chart or the values are at fault: it holds until an input changes. Any other error from this
// package is passing. Its message can quote values.
type Error struct {
	Message string
}

func (e *Error) Error() string { return e.Message }

func errorf(format string, args ...any) *Error {
	return &Error{Message: fmt.Sprintf(format, args...)}
}
