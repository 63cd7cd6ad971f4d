// Package released_test has the present binary carry on from what released ones have stored. testdata/README.md describes the samples.
package released_test

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/windvane-dev/windvane/internal/sandbox/node"
	"github.com/windvane-dev/windvane/internal/sandbox/proxy"
	"github.com/windvane-dev/windvane/test/harness"
)

var (
	suite    harness.Suite
	recordAs = flag.String("record", "", "write the samples of the binary under test into this new directory of testdata/samples")
)

func TestMain(m *testing.M) { os.Exit(suite.Run(m)) }

// moment is a point at which a binary is killed, and what must follow from there.
type moment struct {
	name string
	// reach takes a shop whose revision 1 is deployed to the moment.
	reach func(*shop)
	// goal is what the killed process was about.
	goal goal
	// starts names the hooks that have yet to start.
	starts []string
	// cutAt, if set, picks the request at which the process loses the API server, before or after it has been served.
	cutAt    proxy.Match
	cutAfter bool
}

type goal uint8

const (
	upgrade goal = iota
	// retriedUpgrade has failed, and goes on only when someone asks.
	retriedUpgrade
	rollback
	uninstall
)

func isWrite(verb, resource string) proxy.Match {
	return func(r proxy.Request) bool { return proxy.Writes(r) && proxy.Is(verb, resource, "")(r) }
}

var moments = []moment{
	{name: "deployed", reach: func(s *shop) { s.begin(); s.awaitEnd() }},
	{name: "hook-created", cutAt: isWrite("create", "jobs"), cutAfter: true, starts: []string{"migrate", "announce"}},
	{name: "hook-held", cutAt: isWrite("patch", "jobs"), starts: []string{"migrate", "announce"}},
	{name: "hook-running", reach: func(s *shop) { s.beginUntil("migrate") }, starts: []string{"announce"}},
	{name: "applying", cutAt: isWrite("patch", "deployments"), starts: []string{"announce"}},
	{name: "waiting", reach: (*shop).beginUntilWaiting, starts: []string{"announce"}},
	{name: "hook-failed", goal: retriedUpgrade, reach: func(s *shop) { s.failMigration(); s.begin(); s.awaitEnd() }, starts: []string{"migrate", "announce"}},
	{name: "rolling-back", goal: rollback, reach: func(s *shop) { s.failMigration(); s.beginUntil("undo") }},
	{name: "uninstalling", goal: uninstall, reach: func(s *shop) { s.beginUntil("backup") }},
}

// eachSample runs a test for each moment, once with a Release and once with commands.
func eachSample(t *testing.T, version string, test func(s *shop, file string)) {
	t.Helper()
	for _, m := range moments {
		for _, by := range []string{"release", "command"} {
			name := by + "-" + m.name
			t.Run(version+"/"+name, func(t *testing.T) {
				t.Parallel()
				s := &shop{Scenario: suite.ScenarioIn(t, name+"-"+version), t: t, moment: m, byCommand: by == "command"}
				s.Publish("shop", "1.0.0", s.ReadChart("testdata/shop"))
				test(s, filepath.Join("testdata", "samples", version, name+".jsonl"))
			})
		}
	}
}

func TestWhatAReleasedVersionStoredIsCarriedOn(t *testing.T) {
	t.Parallel()
	if *recordAs != "" {
		t.Skip("the samples are being recorded")
	}
	versions, err := os.ReadDir("testdata/samples")
	if err != nil || len(versions) == 0 {
		t.Fatalf("no samples: %v", err)
	}
	for _, version := range versions {
		eachSample(t, version.Name(), (*shop).carryOn)
	}
}

func (s *shop) carryOn(file string) {
	s.Pods.Hold(node.Named("web"))
	s.restore(file)
	started, records := s.Pods.StartsByName(), s.History("shop")
	before := s.uids()

	s.proxy = s.NewProxy("")
	if s.byCommand {
		s.begin()
	} else {
		s.process = s.StartControllerWith(harness.ControllerOptions{Proxy: s.proxy}).Process
	}
	if s.name != "deployed" && s.goal != retriedUpgrade {
		s.Eventually("the operation to be resumed", func() error { return harness.Equal(strings.Contains(s.process.Log(), "Resumed the "), true) })
	}
	for _, name := range append(hooks, "web") {
		s.Pods.Release(node.Named(name))
	}
	if s.goal == retriedUpgrade && !s.byCommand {
		s.AwaitStalled("shop", "HookFailed", "not run again unasked")
		s.WantStarts("migrate", started["migrate"])
		s.Windvane("retry", "shop").Run()
		s.AwaitReady("shop")
	}
	s.awaitEnd()
	if s.name == "deployed" && !s.byCommand { // the status that was restored says Ready too, so a repair must show that it has looked
		s.Patch("web", &appsv1.Deployment{}, `{"spec":{"template":{"spec":{"containers":[{"name":"main","image":"edited"}]}}}}`)
		s.Eventually("the repair", func() error { return harness.Equal(s.image(), "shop:v2") })
	}

	for _, name := range hooks {
		if slices.Contains(s.starts, name) {
			started[name]++
		}
		s.WantStarts(name, started[name])
	}
	if s.goal == uninstall {
		s.WantHistory("shop")
		s.AwaitGone("web", &appsv1.Deployment{})
		s.AwaitGone("settings", &corev1.ConfigMap{})
		return
	}
	s.Must(harness.Equal(s.uids(), before))
	s.wantDeployed(records[len(records)-1])
}

// wantDeployed checks that the sample's last revision is the one in effect, as it was rendered then.
func (s *shop) wantDeployed(last harness.Revision) {
	tag, history := "v2", []string{"superseded", "deployed"}
	if s.goal == rollback {
		tag, history = "v1", []string{"superseded", "failed", "deployed"}
	}
	s.WantHistory("shop", history...)
	s.Must(harness.Equal(s.UID(harness.RecordName("shop", len(history)), &corev1.Secret{}), last.Secret.UID))
	var settings corev1.ConfigMap
	s.Get("settings", &settings)
	if !strings.Contains(last.Manifest, "nonce: "+settings.Data["nonce"]) || settings.Data["tag"] != tag {
		s.t.Errorf("the settings are %v, and not those of the record:\n%s", settings.Data, last.Manifest)
	}
	s.Must(harness.Equal(s.image(), "shop:"+tag))
	s.Must(harness.Equal(s.Exists("legacy", &corev1.ConfigMap{}), tag == "v1"))
	// Digests that the present binary read otherwise would show as writes.
	if again := s.proxy.Requests(isWrite("", "configmaps")); len(again) > 0 && slices.Contains([]string{"deployed", "waiting"}, s.name) {
		s.t.Errorf("what had been applied was written again: %v", again)
	}
}
