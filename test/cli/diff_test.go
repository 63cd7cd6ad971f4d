package cli_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/windvane-dev/windvane/internal/sandbox/ociregistry"
	"github.com/windvane-dev/windvane/internal/sandbox/proxy"
	"github.com/windvane-dev/windvane/test/flux/fluxsim"
	"github.com/windvane-dev/windvane/test/harness"
)

// wantDiff runs diff on a file, and checks its exit code and that its output has the texts.
func wantDiff(t *testing.T, s *harness.Scenario, code int, objects string, flags []string, texts ...string) {
	t.Helper()
	command := s.Windvane(append([]string{"diff", s.WriteFile("objects.yaml", objects)}, flags...)...).Cmd
	output, _ := command.CombinedOutput()
	if command.ProcessState.ExitCode() != code || slices.ContainsFunc(texts, func(text string) bool { return !bytes.Contains(output, []byte(text)) }) {
		t.Fatalf("want exit code %d and %q, got %d and:\n%s", code, texts, command.ProcessState.ExitCode(), output)
	}
}

func TestDiffFollowsAReleaseIntoAnotherCluster(t *testing.T) {
	t.Parallel()
	s := suite.Scenario(t)
	s.Publish("shop", "1.0.0", s.ReadChart(chartPath(t)))
	remote := s.NewProxy("")
	s.SaveKubeconfig("staging", remote, nil)
	s.StartController()
	release := func(spec ...string) string {
		return s.ReleaseYAML("shop", "1.0.0", append(spec, "kubeConfig: {secretRef: {name: staging}}")...)
	}
	s.Apply(release())
	s.AwaitReady("shop")

	home := s.NewProxy("")
	wantDiff(t, s.Through(home), 0, release(), nil, "no changes")
	wantDiff(t, s.Through(home), 1, release("values: {tag: v2}"), nil, "+  tag: v2", "in another cluster")
	if asked := home.Requests(proxy.Is("", "deployments", "")); len(asked) > 0 {
		t.Errorf("it looked for the release at home: %v", asked)
	}
}

func TestDiffTriesEachChangedObjectOnce(t *testing.T) {
	t.Parallel()
	s := suite.Scenario(t)
	s.Windvane("deploy", "shop", chartPath(t)).Run()
	p := s.NewProxy("")
	s.Through(p).Windvane("deploy", "shop", chartPath(t), "--set", "tag=v2,migrate=true", "--dry-run").Run()
	asked := slices.DeleteFunc(p.Requests(proxy.Any), func(r proxy.Request) bool { return r.Resource != "deployments" || r.Verb != "patch" })
	if len(asked) != 1 {
		t.Errorf("the dry runs are %v", asked)
	}
}

func TestDiffTakesHelmReleases(t *testing.T) {
	t.Parallel()
	s := suite.Scenario(t)
	s.Apply(fluxsim.CRDs())
	s.Publish("shop", "1.0.0", s.ReadChart(chartPath(t)))
	s.Publish("shop", "1.1.0", s.ReadChart(chartPath(t)))
	registry := httptest.NewServer(ociregistry.New(t.Context()))
	defer registry.Close()
	address := "oci://" + strings.TrimPrefix(registry.URL, "http://") + "/charts"
	archives := t.TempDir()
	s.Helm4("pull", s.ChartURL("shop", "1.0.0"), "-d", archives).Run()
	pushed := s.Helm4("push", archives+"/shop-1.0.0.tgz", address, "--plain-http").Cmd
	output, err := pushed.CombinedOutput()
	s.Must(err)
	_, digest, _ := strings.Cut(strings.TrimSpace(string(output)), "Digest: ")

	const source = "---\n{apiVersion: source.toolkit.fluxcd.io/v1, kind: %s, metadata: {name: charts}, spec: {interval: 1h, %s}}\n"
	fromRepository := func(version string) string {
		return fluxsim.HelmReleaseYAML("web", "chart: {spec: {chart: shop, version: "+version+", sourceRef: {kind: HelmRepository, name: charts}}}")
	}
	repository := fmt.Sprintf(source, "HelmRepository", "url: '"+s.Charts.URL+"'")
	fromRegistry := fmt.Sprintf(source, "OCIRepository", "url: '"+address+"/shop', ref: {semver: 1.x}") +
		fluxsim.HelmReleaseYAML("oci", "chartRef: {kind: OCIRepository, name: charts}")
	fromGit := func(path string, spec ...string) string {
		return fluxsim.HelmReleaseYAML("git", append(spec, "chart: {spec: {chart: "+path+", sourceRef: {kind: GitRepository, name: charts}}}")...)
	}
	wantDiff(t, s, 2, repository+fromRepository("1.0.0")+fromRegistry+fromGit("./shop"), nil,
		"web: would install", "oci: would install", "only source-controller can build a chart from a GitRepository")

	s.Eventually("the kinds to be served", func() error {
		return s.TryApply(repository + fromRepository("1.0.0") + fromRegistry + fromGit("./shop"))
	})
	s.StartController("--flux")
	artifact := fluxsim.Published(s, "shop", "1.0.0")
	fluxsim.Fulfil(t.Context(), s, "HelmChart", s.Namespace+"-web", artifact)
	fluxsim.Fulfil(t.Context(), s, "HelmChart", s.Namespace+"-git", artifact)
	fluxsim.Fulfil(t.Context(), s, "OCIRepository", "charts", fluxsim.Artifact{URL: artifact.URL, Digest: artifact.Digest, Revision: "1.0.0@" + digest})
	for _, name := range []string{"web", "oci", "git"} {
		s.AwaitHistory(name, "deployed")
	}
	wantDiff(t, s, 0, fromRepository("1.0.0")+fromRegistry+fromGit("./shop"), nil, "3 unchanged")
	wantDiff(t, s, 1, fromRepository("1.1.0"), nil, "web: would upgrade")
	wantDiff(t, s, 2, fromGit("./other"), nil, "has no artifact for this spec yet")

	artifact.URL = strings.Replace(artifact.URL, s.Charts.URL, "http://127.0.0.1:1", 1)
	fluxsim.Fulfil(t.Context(), s, "HelmChart", s.Namespace+"-git", artifact)
	wantDiff(t, s, 2, fromGit("./shop"), nil, "add --source-controller URL")
	wantDiff(t, s, 1, fromGit("./shop", "values: {tag: v2}"), []string{"--source-controller", s.Charts.URL}, "+  tag: v2", "the present artifact")
}

func TestJSONHasAnOutcomeOnEveryExit(t *testing.T) {
	t.Parallel()
	s := suite.Scenario(t)
	want := func(output []byte, state, message string) {
		t.Helper()
		var outcome struct{ State, Message string }
		if err := json.Unmarshal(output, &outcome); err != nil || outcome.State != state || !strings.Contains(outcome.Message, message) {
			t.Errorf("want %s and %q, got %v:\n%s", state, message, err, output)
		}
	}
	for message, args := range map[string][]string{
		"unknown flag": {"deploy", "--misspelt", "shop", "chart"}, "accepts 2 arg": {"deploy"}, "nowhere": {"deploy", "shop", "./nowhere"},
		"not found": {"status", "shop", "-ndemo"}, "kubeconfig": {"doctor", "--kubeconfig", "nowhere"}, "no such file": {"diff", "./nowhere"},
	} {
		output, err := s.Windvane(append(args, "-o", "json")...).Cmd.Output()
		if want(output, "Error", message); err == nil {
			t.Errorf("%q succeeded", args)
		}
	}
	for _, name := range []string{"deploy", "diff"} {
		p := s.NewProxy("")
		held := p.On(proxy.Is("", "deployments", ""), proxy.Hold())
		command, output := s.Through(p).Windvane(name, "shop", chartPath(t), "-ojson").Cmd, &bytes.Buffer{}
		command.Stdout = output
		s.Must(command.Start())
		s.AwaitHit(held)
		s.Must(command.Process.Signal(syscall.SIGTERM))
		if command.Wait() == nil {
			t.Errorf("%s succeeded", name)
		}
		want(output.Bytes(), "Interrupted", "")
	}

	// The second signal comes while the command tidies up after the first.
	p := s.NewProxy("")
	working, tidying := p.On(proxy.Is("", "deployments", ""), proxy.Hold()), p.On(proxy.Is("delete", "leases", ""), proxy.Hold())
	command, output := s.Through(p).Windvane("deploy", "other", chartPath(t), "--output=json").Cmd, &bytes.Buffer{}
	command.Stdout = output
	s.Must(command.Start())
	for _, rule := range []*proxy.Rule{working, tidying} {
		s.AwaitHit(rule)
		s.Must(command.Process.Signal(os.Interrupt))
	}
	if command.Wait() == nil {
		t.Error("deploy succeeded")
	}
	want(output.Bytes(), "Interrupted", "second signal")
}
