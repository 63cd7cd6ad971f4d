package chaos

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/windvane-dev/windvane/test/harness"
	"github.com/windvane-dev/windvane/test/sweep/witness"
)

const (
	releaseCount            = 30
	chartName, chartVersion = "shop", "1.0.0"
)

// fleet is the releases, and the replicas that serve them.
type fleet struct {
	*harness.Scenario
	t        *testing.T
	world    *witness.Witness
	releases []*release
	replicas [2]*harness.Controller
}

type release struct {
	name string
	// edits is also the object's generation.
	edits int
}

func (r *release) tag() string { return fmt.Sprint("v", r.edits) }

func newFleet(t *testing.T) *fleet {
	t.Helper()
	f := &fleet{Scenario: suite.Scenario(t), t: t}
	f.Publish(chartName, chartVersion, f.ReadChart("testdata/chart"))
	cluster, err := dynamic.NewForConfig(f.Sandbox.Config())
	f.Must(err)
	var sources []witness.Source
	for _, resource := range []string{"secrets.v1.", "persistentvolumeclaims.v1.", "configmaps.v1.", "pods.v1.", "deployments.v1.apps", "releases.v1alpha1.windvane.dev"} {
		parsed, _ := schema.ParseResourceArg(resource)
		sources = append(sources, witness.Source{Resource: *parsed, Namespace: f.Namespace})
	}
	f.world, err = witness.Start(t.Context(), cluster, sources...)
	f.Must(err)
	for i := range releaseCount {
		f.releases = append(f.releases, &release{name: fmt.Sprintf("shop%02d", i)})
	}
	return f
}

func (f *fleet) start(replica int, options harness.ControllerOptions) {
	options.Args = []string{
		"--leader-elect", "--leader-election-lease-duration=" + lease.String(),
		"--leader-election-renew-deadline=" + (*lease * 9 / 10).String(), "--leader-election-retry-period=100ms",
	}
	f.replicas[replica] = f.StartControllerWith(options)
}

// leader waits until just one replica says that it leads.
func (f *fleet) leader() (leader int) {
	f.t.Helper()
	leads := func(replica *harness.Controller) bool {
		log := replica.Log()
		return strings.LastIndex(log, "Leading") > strings.LastIndex(log, "Standing by")
	}
	f.Eventually("a leader", func() error {
		if leader = slices.IndexFunc(f.replicas[:], leads); leader < 0 || leads(f.replicas[1-leader]) {
			return errors.New("none or both say that they lead")
		}
		return nil
	})
	return leader
}

func (f *fleet) edit(r *release) {
	r.edits++
	f.Apply(f.ReleaseOfYAML(r.name, chartName, chartVersion, "maxHistory: 5", "values: {tag: "+r.tag()+"}"))
}

// checkSettled returns an error unless the release is as its spec says, in status, records and objects.
func (f *fleet) checkSettled(r *release, objects witness.Objects) error {
	owner, deployment := objects["Release/"+r.name], objects["Deployment/"+r.name]
	if owner == nil || deployment == nil || owner.GetGeneration() != int64(r.edits) {
		return fmt.Errorf("%s has not been seen at generation %d with a Deployment", r.name, r.edits)
	}
	if err := witness.Holds(owner, "Ready"); err != nil {
		return err
	}
	if spec := fmt.Sprint(deployment.Object["spec"]); !strings.Contains(spec, "image:shop:"+r.tag()+" ") || objects["ConfigMap/"+r.name+"-"+r.tag()] == nil {
		return fmt.Errorf("the objects of %s are not those of %s: %s", r.name, r.tag(), spec)
	}
	history := f.History(r.name)
	for i, revision := range history {
		status := revision.Info.Status
		if head := i == len(history)-1; head && (status != "deployed" || revision.Values["tag"] != r.tag()) || !head && status != "superseded" && status != "failed" {
			return fmt.Errorf("%s wants %s, and its revision %d is %s with %v", r.name, r.tag(), revision.Version, status, revision.Values)
		}
	}
	return nil
}

func (f *fleet) awaitSettled() {
	f.t.Helper()
	// One by one, since reading every history again and again would slow those that are not done.
	for _, r := range f.releases {
		f.Eventually(r.name+" to settle", func() error { return f.checkSettled(r, f.world.Objects()) })
	}
}
