package engine

import (
	"bytes"
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	"helm.sh/helm/v4/pkg/chart/common"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// apisEvery is how often a release whose chart asks about APIs looks whether they have changed. No watch tells of all of them.
const apisEvery = 20 * time.Second

// apiQuestion remembers whether a chart asks about the cluster's APIs.
type apiQuestion struct {
	chart string
	asks  bool
}

// followsAPIs reports whether the release is to be rendered again when the cluster's APIs change. A command renders anyway.
func (s *step) followsAPIs() bool {
	chart := s.desired.Chart
	if chart == nil || s.desired.isCommand() || s.desired.Suspend || s.desired.Deletion != nil {
		return false
	}
	if s.question.chart != chart.Digest {
		asks := slices.ContainsFunc(templateFiles(chart.Helm), func(file *common.File) bool { return bytes.Contains(file.Data, []byte("APIVersions")) })
		s.question = apiQuestion{chart.Digest, asks}
	}
	return s.question.asks
}

// templateFiles returns all that a chart and its subcharts may run as a template.
func templateFiles(chart *chartv2.Chart) []*common.File {
	files := slices.Concat(chart.Templates, chart.Files)
	for _, subchart := range chart.Dependencies() {
		files = append(files, templateFiles(subchart)...)
	}
	return files
}

// observeAPIs notes a digest of the cluster's APIs, if the release follows them.
func (s *step) observeAPIs(ctx context.Context) error {
	if !s.followsAPIs() {
		return nil
	}
	served, err := s.view.Discover(ctx, apisEvery/2)
	if err == nil {
		s.apis = digestOfAPIs(served)
	}
	return err
}

func digestOfAPIs(served *kube.Discovery) string {
	return digest([]byte(strings.Join(served.APIVersions, " ")))
}

// apisToRenderWith returns the APIs that are served, without those of hidden. An API that has been down since the
// process started has not been removed: it is taken to have the kinds that the release has, or that the chart names.
func (s *step) apisToRenderWith(served *kube.Discovery, hidden []schema.GroupVersionKind) []string {
	apis := slices.Clone(served.APIVersions)
	for _, version := range served.Unseen() {
		for _, ref := range s.knownRefs() {
			if ref.GVK().GroupVersion() == version {
				apis = append(apis, version.String()+"/"+ref.Kind)
			}
		}
		named := regexp.MustCompile(regexp.QuoteMeta(version.String()) + `/[A-Z]\w*`)
		for _, file := range templateFiles(s.desired.Chart.Helm) {
			for _, api := range named.FindAll(file.Data, -1) {
				apis = append(apis, string(api))
			}
		}
	}
	for _, kind := range s.comingKinds {
		apis = append(apis, kind.GroupVersion().String(), kind.GroupVersion().String()+"/"+kind.Kind)
	}
	for _, kind := range hidden {
		version := kind.GroupVersion().String()
		apis = slices.DeleteFunc(apis, func(api string) bool { return api == version+"/"+kind.Kind || api == version+"/Scale" })
		if !slices.ContainsFunc(apis, func(api string) bool { return strings.HasPrefix(api, version+"/") }) {
			apis = slices.DeleteFunc(apis, func(api string) bool { return api == version })
		}
	}
	return apis
}

// knownRefs returns the release's objects, as far as they are known without a request.
func (s *step) knownRefs() []kube.Ref {
	if s.seen != nil {
		if last := s.seen.history.Last((*record.Revision).HasInventory); last != nil {
			return record.Refs(last.Journal.Inventory)
		}
	}
	return s.desired.Memo.Inventory
}
