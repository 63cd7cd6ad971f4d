package render

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"text/template"

	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/common/util"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/engine"

	"github.com/windvane-dev/windvane/internal/source"
	"github.com/windvane-dev/windvane/internal/source/lru"
)

// preparedBytes bounds the charts that a renderer keeps.
const preparedBytes = 24 << 20

// prepared is a chart with what is worked out once for all its renders.
type prepared struct {
	chart   *source.Chart
	schemas schemas
}

type inProcess struct {
	charts    *lru.Cache[string, *prepared]
	documents *source.Documents
}

// NewInProcess returns a Renderer that runs templates in the calling goroutine. Helm's engine cannot be stopped,
// so it is for charts that the program's own user chose.
func NewInProcess() Renderer { return newInProcess() }

func newInProcess() *inProcess {
	return &inProcess{charts: lru.New[string, *prepared](preparedBytes), documents: source.NewDocuments()}
}

func (r *inProcess) Render(ctx context.Context, request Request) (*Result, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	p, ok := r.charts.Get(request.Chart.Digest)
	if !ok {
		p = r.prepare(request.Chart.Digest, request.Chart)
	}
	request.fetch = r.documents.Fetch
	return p.render(ctx, request)
}

func (r *inProcess) prepare(digest string, chart *source.Chart) *prepared {
	p := &prepared{chart: chart}
	r.charts.Add(digest, p, chart.Size())
	return p
}

// render falls back on Helm 4's reading of nulls for a chart that works only with that, such as one whose schema
// refuses its own null default.
func (p *prepared) render(ctx context.Context, request Request) (*Result, error) {
	result, err := p.renderOnce(ctx, request)
	if _, bad := errors.AsType[*Error](err); bad && request.Nulls == NullsAsHelm3 && hasNullDefault(p.chart.Helm) {
		request.Nulls = NullsAsHelm4
		second, secondErr := p.renderOnce(ctx, request)
		if _, bad := errors.AsType[*Error](secondErr); !bad {
			return second, secondErr
		}
	}
	return result, err
}

func (p *prepared) renderOnce(ctx context.Context, request Request) (*Result, error) {
	chart, top, err := p.scope(request)
	if err != nil {
		return nil, err
	}
	var warnings []string
	if !request.Options.SkipSchema {
		if warnings, err = p.schemas.validate(ctx, chart, top["Values"].(common.Values), request.fetch); err != nil {
			return nil, err
		}
	}
	files, err := runTemplates(ctx, chart, top, request)
	if err != nil {
		return nil, err
	}
	result := &Result{Notes: takeNotes(files, chart.Name(), request.Options.SubNotes), Metadata: chart.Metadata, ChartValues: chart.Values}
	if files, err = postRender(files, request); err != nil {
		return nil, err
	}
	sort := sortManifests
	if options := request.Options; options.Helm3Layout || (options.Helm3Values && slices.ContainsFunc(slices.Collect(maps.Values(files)), KeepsBlankLines)) {
		sort = sortAsHelm3
	}
	hooks, manifests, err := sort(files)
	if err != nil {
		return nil, err
	}
	result.Hooks, result.Manifest, result.Warnings = hooks, joinManifests(manifests), warnings
	return result, nil
}

// scope checks the request, and returns the chart to render with the object that its templates see.
func (p *prepared) scope(request Request) (*chartv2.Chart, common.Values, error) {
	if err := chartutil.ValidateReleaseName(request.Name); err != nil {
		return nil, nil, errorf("release name %q: %v", request.Name, err)
	}
	if err := checkDepth(request.Values); err != nil {
		return nil, nil, err
	}
	if err := checkInstallable(p.chart.Helm); err != nil {
		return nil, nil, err
	}
	capabilities, err := capabilitiesFor(request)
	if err != nil {
		return nil, nil, err
	}
	chart := copyStructure(p.chart.Helm)
	if err := processDependencies(chart, request.Values, request.Nulls); err != nil {
		return nil, nil, err
	}
	release := common.ReleaseOptions{
		Name: request.Name, Namespace: request.Namespace, Revision: request.Revision,
		IsInstall: !request.IsUpgrade, IsUpgrade: request.IsUpgrade,
	}
	values, err := request.Nulls.Coalesce(chart, request.Values)
	if err != nil {
		return nil, nil, errorf("merging values: %v", err)
	}
	top, err := util.ToRenderValuesWithSchemaValidation(&chartv2.Chart{Metadata: chart.Metadata}, nil, release, capabilities, true)
	if err != nil {
		return nil, nil, errorf("%v", err)
	}
	top["Values"] = common.Values(values)
	return chart, top, checkKubeVersion(chart, capabilities)
}

func runTemplates(ctx context.Context, chart *chartv2.Chart, top common.Values, request Request) (map[string]string, error) {
	// Helm's engine flattens an error to text, so a failed lookup is kept here.
	var lookupErr error
	lookups := 0
	lookup := func(apiVersion, kind, namespace, name string) (object map[string]any, err error) {
		if lookups++; lookups > MaxLookups {
			return nil, fmt.Errorf("the chart makes more than the limit of %d lookups", MaxLookups)
		}
		if request.Lookup != nil {
			if object, err = request.Lookup(ctx, apiVersion, kind, namespace, name); err != nil {
				lookupErr = lookupError(lookupCall{apiVersion, kind, namespace, name}, err)
			}
		}
		if object == nil {
			object = map[string]any{}
		}
		return object, err
	}
	files, err := engine.Engine{EnableDNS: request.Options.EnableDNS, CustomTemplateFuncs: template.FuncMap{"lookup": lookup}}.RenderWithContext(ctx, chart, top)
	if lookupErr != nil {
		return nil, lookupErr
	}
	if err != nil {
		return nil, errorf("%v", err)
	}
	return files, checkOutputSize(files)
}

// lookupCall holds the arguments of the template function lookup.
type lookupCall struct{ APIVersion, Kind, Namespace, Name string }

func lookupError(call lookupCall, err error) error {
	return fmt.Errorf("lookup %q %q %q %q: %w", call.APIVersion, call.Kind, call.Namespace, call.Name, err)
}

func checkOutputSize(files map[string]string) error {
	total := 0
	for _, text := range files {
		total += len(text)
	}
	if total > MaxOutputBytes {
		return errorf("the rendered chart is larger than the limit of %d MiB", MaxOutputBytes>>20)
	}
	return nil
}

// takeNotes removes the notes from files. Helm joins subcharts' notes in random order; here the root's come first.
func takeNotes(files map[string]string, chartName string, subNotes bool) string {
	const notesFile = "NOTES.txt"
	root := path.Join(chartName, "templates", notesFile)
	notes := files[root]
	delete(files, root)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if !strings.HasSuffix(name, notesFile) {
			continue
		}
		if subNotes && notes != "" {
			notes += "\n"
		}
		if subNotes {
			notes += files[name]
		}
		delete(files, name)
	}
	return notes
}
