package cli_test

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"maps"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/windvane-dev/windvane/internal/sandbox/ociregistry"
	"github.com/windvane-dev/windvane/test/harness"
)

var allLines = flag.Bool("all-lines", false, "play every line of testdata/pipeline-lines.txt, and not a sample")

// TestPipelinesLinesDoAsWithHelm runs each line twice with each tool: first with -o json, and then as it is with another tag.
// The exit codes and the cluster must be Helm 3's, and the output Helm 4's.
func TestPipelinesLinesDoAsWithHelm(t *testing.T) {
	t.Parallel()
	text, err := os.ReadFile("testdata/pipeline-lines.txt")
	table, tableErr := os.ReadFile("../../docs/pipelines.md")
	if err := errors.Join(err, tableErr); err != nil {
		t.Fatal(err)
	}
	for i, line := range lines(string(text)) {
		if strings.HasPrefix(line, "#") || (!*allLines && i%10 != 1) {
			continue
		}
		t.Run(fmt.Sprint(i+1), func(t *testing.T) {
			t.Parallel()
			line, row, _ := strings.Cut(line, " # ")
			ours := play(t, line, (*harness.Scenario).WindvaneHelm)
			helm3, helm4 := play(t, line, (*harness.Scenario).Helm3), play(t, line, (*harness.Scenario).Helm4)
			t.Logf("exit codes %v, Helm 3 %v, Helm 4 %v: %s", ours.codes, helm3.codes, helm4.codes, line)
			if !slices.Equal(helm3.codes, ours.codes) {
				t.Errorf("the exit codes are not Helm 3's:\n%s", ours.errors)
			}
			if diff := cmp.Diff(helm3.cluster, ours.cluster); diff != "" && row == "" {
				t.Errorf("the cluster (-Helm 3 +Windvane):\n%s", diff)
			} else if row != "" && (diff == "" || !strings.Contains(string(table), "\n| "+row+" |")) {
				t.Errorf("it does not differ, or the table has no row %q", row)
			}
			for run, code := range helm4.codes { // Helm 4 refuses some of what Helm 3 takes
				if diff := cmp.Diff(helm4.outputs[run], ours.outputs[run]); diff != "" && code == 0 {
					t.Errorf("the output of run %d (-Helm 4 +Windvane):\n%s", run+1, diff)
				}
			}
		})
	}
}

// played is what came of a line.
type played struct {
	codes            []int
	outputs, cluster []string
	errors           string
}

func play(t *testing.T, line string, tool func(*harness.Scenario, ...string) harness.Command) (p played) {
	t.Helper()
	s := suite.Scenario(t)
	namespace := s.Namespace
	if strings.Contains(line, "--create-namespace") {
		namespace += "-new"
	}
	environment := append(preparePipeline(t, s, line), "NS="+namespace, "HELM="+tool(s).Cmd.Path)
	line = strings.NewReplacer(" upgrade ", " upgrade $OUTPUT ", " install ", " install $OUTPUT ").Replace(strings.TrimPrefix(line, "(existing) "))
	line = strings.Replace(line, "helm ", `"$HELM" `, 1)
	for _, variables := range [][]string{{"TAG=v3", "OUTPUT=--output=json"}, {"TAG=v4"}} {
		run := s.Program("/bin/sh", "-c", line+" >stdout")
		run.Cmd.Env = slices.Concat(run.Cmd.Env, environment, variables)
		_, err := run.Try()
		code := 0
		if exit, failed := errors.AsType[*exec.ExitError](err); failed {
			code, p.errors = exit.ExitCode(), p.errors+err.Error()+"\n"
		} else {
			s.Must(err)
		}
		output, err := os.ReadFile(filepath.Join(run.Cmd.Dir, "stdout"))
		s.Must(err)
		p.codes, p.outputs = append(p.codes, code), append(p.outputs, normalised(withoutChosenDifferences(string(output), line), namespace))
		if strings.Contains(line, "--generate-name") {
			break // whether the second name is another depends on the clock
		}
	}
	for _, object := range clusterOf(t, s, namespace) {
		p.cluster = append(p.cluster, normalised(object, namespace))
	}
	return p
}

// preparePipeline makes the files, repositories and release that a line names, and returns its variables.
func preparePipeline(t *testing.T, s *harness.Scenario, line string) []string {
	t.Helper()
	migration, err := os.ReadFile("testdata/shop/templates/migrate.yaml")
	s.Must(err)
	s.Helm3("create", "app").Run()
	s.WriteFile("app/templates/migrate.yaml", strings.Replace(string(migration), "if .Values.migrate", "if true", 1))
	s.WriteFile("prod.yaml", "replicaCount: 2\npodLabels: {stage: prod}\n")
	s.WriteFile("more.yaml", "podLabels: {stage: canary}\n")
	s.WriteFile("umbrella/Chart.yaml", "apiVersion: v2\nname: umbrella\nversion: 1.0.0\ndependencies: [{name: app, version: 1.0.0, repository: '"+s.Charts.URL+"'}]\n")
	script := s.WriteFile("render.sh", "#!/bin/sh\nsed s/IfNotPresent/Always/\n")
	s.Must(os.Chmod(script, 0o700))
	for _, name := range []string{"app", "web"} { // Helm 3 prefers a directory of that name even to --repo
		s.Publish(name, "1.0.0", s.ReadChart(filepath.Join(filepath.Dir(script), "app")))
	}
	variables := []string{"REPO=" + s.Charts.URL}
	if strings.Contains(line, "acme/") {
		s.Helm3("repo", "add", "acme", s.Charts.URL).Run()
	}
	if strings.Contains(line, "$CONTEXT") {
		variables = append(variables, "CONTEXT="+strings.TrimSpace(s.Kubectl("config", "current-context").Run()))
	}
	if strings.Contains(line, ".tgz") || strings.Contains(line, "$OCI") {
		registry := httptest.NewServer(ociregistry.New(t.Context()))
		t.Cleanup(registry.Close)
		charts := "oci://" + registry.Listener.Addr().String() + "/charts"
		s.Helm3("package", "app", "--version", "1.0.0").Run()
		s.Helm3("push", "app-1.0.0.tgz", charts, "--plain-http").Run()
		variables = append(variables, "OCI="+charts)
	}
	if strings.HasPrefix(line, "(existing)") {
		s.Helm3("install", "app", "./app", "--set", "image.tag=v1").Run()
		s.Helm3("upgrade", "app", "./app", "--set", "image.tag=v2", "--no-hooks").Run()
	}
	return variables
}

// varying matches what differs between two runs of one tool: times, ports, generated names and digests of those.
var varying = regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:.]+Z|LAST DEPLOYED: .*|127\.0\.0\.1:\d+|\b\d{10}\b|sha256:\w+`)

// normalised also drops blank lines, in which releases of Helm differ.
func normalised(text, namespace string) string {
	text = varying.ReplaceAllString(strings.ReplaceAll(text, namespace, "NS"), "*")
	return strings.Join(lines(strings.ReplaceAll(text, `\n`, "\n")), "\n")
}

// withoutChosenDifferences drops what the rows "Standard output" and "-o json" name, and lays JSON out.
func withoutChosenDifferences(output, line string) string {
	output = strings.ReplaceAll(output, `,"delete_policies":["before-hook-creation"]`, "")
	output = regexp.MustCompile(`(?m)^(Pulled:|Digest:|Getting updates|\.\.\.Successfully|Saving \d|Downloading|Deleting outdated).*\n`).ReplaceAllString(output, "")
	var release map[string]any
	if json.Unmarshal([]byte(output), &release) != nil {
		return output
	}
	delete(release, "apply_method")
	if strings.Contains(line, "--reuse-values") {
		unstructured.RemoveNestedField(release, "chart", "values")
	}
	text, _ := json.MarshalIndent(release, "", " ")
	return string(text)
}

// clusterOf describes a namespace's objects and records, less Windvane's marks and what the API server assigns.
func clusterOf(t *testing.T, s *harness.Scenario, namespace string) (objects []string) {
	t.Helper()
	for _, kind := range [][2]string{{"apps/v1", "Deployment"}, {"batch/v1", "Job"}, {"v1", "Service"}, {"v1", "ServiceAccount"}, {"v1", "Secret"}} {
		list := &unstructured.UnstructuredList{Object: map[string]any{"apiVersion": kind[0], "kind": kind[1] + "List"}}
		s.Must(s.Client.List(t.Context(), list, client.InNamespace(namespace)))
		for _, object := range list.Items {
			annotations := object.GetAnnotations()
			maps.DeleteFunc(annotations, func(key, _ string) bool { return !strings.Contains(key, "helm.sh/") })
			unstructured.RemoveNestedField(object.Object, "spec", "clusterIP")
			unstructured.RemoveNestedField(object.Object, "spec", "clusterIPs")
			details := []any{object.GetLabels(), fmt.Sprint(annotations), object.Object["spec"]}
			if kind[1] == "Job" || kind[1] == "Secret" { // a hook, which Windvane labels, or a record
				details = []any{object.GetLabels()["status"]}
			}
			text, err := json.MarshalIndent(details, "", " ")
			s.Must(err)
			objects = append(objects, kind[1]+" "+object.GetName()+" "+string(text))
		}
	}
	return append(objects, fmt.Sprint("migrations: ", s.Pods.Starts("app-migrate")))
}
