package cli_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/windvane-dev/windvane/internal/sandbox/node"
	"github.com/windvane-dev/windvane/test/harness"
)

// lastRuns returns each hook's phase as a Helm CLI shows it, and checks the times that go with it.
func (p *pipeline) lastRuns(helm func(...string) harness.Command, since time.Time) string {
	p.t.Helper()
	var release struct {
		Hooks []struct {
			Name    string
			LastRun struct {
				Phase       string
				StartedAt   string `json:"started_at"`
				CompletedAt string `json:"completed_at"`
			} `json:"last_run"`
		}
	}
	p.Must(json.Unmarshal([]byte(helm("status", "shop", "-o", "json").Run()), &release))
	var runs []string
	for _, hook := range release.Hooks {
		run := hook.LastRun
		started, _ := time.Parse(time.RFC3339, run.StartedAt)
		completed, _ := time.Parse(time.RFC3339, run.CompletedAt)
		if (run.Phase == "") != started.Before(since) || (run.Phase == "Succeeded" || run.Phase == "Failed") != (!completed.IsZero() && !completed.Before(started)) {
			p.t.Errorf("the last run of %s is %+v", hook.Name, run)
		}
		runs = append(runs, hook.Name+":"+run.Phase)
	}
	return strings.Join(runs, " ")
}

func TestHelmShowsEachHooksLastRun(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, `{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, annotations: {helm.sh/hook: pre-install, helm.sh/hook-weight: "-1"} } }`,
		hookWith("migrate", ""), jobWith("seed", "helm.sh/hook: post-install", ""), jobWith("unused", "helm.sh/hook: pre-upgrade", ""))
	begun := time.Now()
	want := func(runs string) {
		t.Helper()
		p.Must(harness.Equal(p.lastRuns(p.Helm3, begun), runs))
		p.Must(harness.Equal(p.lastRuns(p.Helm4, begun), runs))
	}
	p.Pods.Hold(node.Named("migrate"))
	p.failure(p.deploy("--timeout", "2s"))
	want("settings:Succeeded migrate:Running seed: unused:")

	p.Pods.Release(node.Named("migrate"))
	p.Pods.Finish(node.Named("seed"), 1)
	p.failure(p.deploy())
	want("settings:Succeeded migrate:Succeeded seed:Failed unused:")

	p.Pods.Release(node.Named("seed"))
	p.deploy().Run()
	want("settings:Succeeded migrate:Succeeded seed:Succeeded unused:")
	p.deploy().Run()
	p.WantHistory("shop", "deployed")
}
