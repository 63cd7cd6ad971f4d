package plan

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

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// apisEvery is how often a release whose chart asks about APIs looks whether they have changed. No watch tells of all of them.
const apisEvery = 20 * time.Second

// apiQuestion caches whether the chart with this digest reads .Capabilities.APIVersions.
type apiQuestion struct {
	chart string
	asks  bool
}

// FollowsAPIs reports whether the release is to be rendered again when the cluster's APIs change. A command renders anyway.
func (pl *Planner) FollowsAPIs() bool {
	chart := pl.Desired.Chart
	if chart == nil || pl.Desired.IsCommand() || pl.Desired.Suspend || pl.Desired.Deletion != nil {
		return false
	}
	if pl.question.chart != chart.Digest {
		asks := slices.ContainsFunc(templateFiles(chart.Helm), func(file *common.File) bool { return bytes.Contains(file.Data, []byte("APIVersions")) })
		pl.question = apiQuestion{chart.Digest, asks}
	}
	return pl.question.asks
}

// templateFiles returns all that a chart and its subcharts may run as a template.
func templateFiles(chart *chartv2.Chart) []*common.File {
	files := slices.Concat(chart.Templates, chart.Files)
	for _, subchart := range chart.Dependencies() {
		files = append(files, templateFiles(subchart)...)
	}
	return files
}

// NextLook returns when a settled release should look again at what no watch covers, or 0.
func (pl *Planner) NextLook(withLookups bool) time.Duration {
	var next intent.Verdict
	if pl.FollowsAPIs() {
		next.Sooner(apisEvery)
	}
	if every, lookups := pl.Desired.RecheckLookups, pl.head().lookups; withLookups && every > 0 && len(lookups.answers) > 0 {
		next.Sooner(max(time.Until(lookups.checked.Add(every)), time.Second))
	}
	return next.Next
}

// ObserveAPIs notes a digest of the cluster's APIs, if the release follows them.
func (pl *Planner) ObserveAPIs(ctx context.Context) error {
	pl.apis = ""
	if !pl.FollowsAPIs() {
		return nil
	}
	served, err := pl.View.Discover(ctx, apisEvery/2)
	if err == nil {
		pl.apis = digestOfAPIs(served.APIVersions)
	}
	return err
}

func digestOfAPIs(apis []string) string { return intent.Digest([]byte(strings.Join(apis, " "))) }

// withComing returns the APIs that will be served once a plan's CRDs have been applied, sorted as discovery sorts them.
func withComing(served []string, coming *apply.Survey) []string {
	apis := slices.Clone(served)
	for _, crd := range coming.Outlines() {
		apis = append(apis, apply.ServedAPIs(crd)...)
	}
	slices.Sort(apis)
	return withoutKinds(slices.Compact(apis), coming.Ceasing())
}

// presumedAPIs guesses the APIs of groups that have been down since the process started, so that a chart does not drop their objects.
// Such a group is taken to have the kinds that the release has, or that the chart names.
func (pl *Planner) presumedAPIs(served *kube.Discovery) (apis []string) {
	for _, version := range served.Unseen() {
		for _, ref := range pl.knownRefs() {
			if ref.GVK().GroupVersion() == version {
				apis = append(apis, version.String()+"/"+ref.Kind)
			}
		}
		named := regexp.MustCompile(regexp.QuoteMeta(version.String()) + `/[A-Z]\w*`)
		for _, file := range templateFiles(pl.Desired.Chart.Helm) {
			for _, api := range named.FindAll(file.Data, -1) {
				apis = append(apis, string(api))
			}
		}
	}
	return apis
}

func withoutKinds(apis []string, hidden []schema.GroupVersionKind) []string {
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
func (pl *Planner) knownRefs() []kube.Ref {
	if pl.Seen != nil {
		if last := pl.Seen.History.Last((*record.Revision).HasInventory); last != nil {
			return record.Refs(last.Journal.Inventory)
		}
	}
	return pl.Desired.Memo.Inventory
}
