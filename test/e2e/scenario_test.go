//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
	"github.com/windvane-dev/windvane/test/harness"
)

const patience = 5 * time.Minute

// scenario is a test's namespace. It is removed afterwards, with the cluster-scoped objects that are named after it.
type scenario struct {
	*harness.Scenario
	t *testing.T
	// owners are the kinds whose objects have a finalizer that only the scenario's own controller would remove.
	owners []string
}

func newScenario(t *testing.T) *scenario {
	t.Helper()
	s := &scenario{Scenario: suite.Scenario(t), t: t, owners: []string{"releases.windvane.dev"}}
	s.Patience = patience
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), patience)
		defer cancel()
		if t.Failed() {
			s.describe(ctx)
		}
		if err := s.remove(ctx); err != nil {
			t.Error(err)
		}
	})
	return s
}

// kubectl works during clean-up, when the test's own context has ended.
func (s *scenario) kubectl(ctx context.Context, args ...string) (string, error) {
	return s.Sandbox.Kubectl(ctx, "", append(args, "--namespace", s.Namespace)...)
}

func (s *scenario) describe(ctx context.Context) {
	commands := [][]string{{"get", strings.Join(s.owners, ",") + ",jobs,pods", "--output=wide"}, {"events"}}
	pods, _ := s.kubectl(ctx, "get", "pods", "--output=name") // the first command shows the error
	for pod := range strings.FieldsSeq(pods) {
		commands = append(commands, []string{"logs", pod, "--all-containers", "--tail=40"})
	}
	for _, args := range commands {
		output, err := s.kubectl(ctx, args...)
		if err != nil {
			output += err.Error()
		}
		s.t.Logf("kubectl %s:\n%s", strings.Join(args, " "), output)
	}
}

func (s *scenario) remove(ctx context.Context) error {
	var errs []error
	run := func(args ...string) []string {
		output, err := s.kubectl(ctx, args...)
		errs = append(errs, err)
		return strings.Fields(output)
	}
	doomed := []string{"namespace/" + s.Namespace}
	for _, object := range run("get", "clusterroles,clusterrolebindings,validatingwebhookconfigurations", "--output=name") {
		if _, name, _ := strings.Cut(object, "/"); strings.HasPrefix(name+":", s.Namespace+":") {
			doomed = append(doomed, object)
		}
	}
	owners := run("get", strings.Join(s.owners, ","), "--output=name")
	run(slices.Concat([]string{"delete", "--wait=false", "--ignore-not-found"}, doomed, owners)...)
	for _, owner := range owners {
		_, _ = s.kubectl(ctx, "patch", owner, "--type=merge", `--patch={"metadata": {"finalizers": null}}`) // it may be gone
	}
	return errors.Join(errs...)
}

// installCRDs installs kinds that the scenario's controller will serve.
func (s *scenario) installCRDs(manifest string, owners ...string) {
	s.t.Helper()
	s.Must(s.Sandbox.InstallCRDs(s.t.Context(), manifest))
	s.owners = append(s.owners, owners...)
}

// serveCharts moves what has been published into the cluster: as an image, which a Pod serves as a repository.
// A registry that a node can pull from is often one that Pods cannot reach.
func (s *scenario) serveCharts() {
	s.t.Helper()
	files := fstest.MapFS{}
	copyFile := func(name string) []byte {
		reply := httptest.NewRecorder()
		s.Charts.ServeHTTP(reply, httptest.NewRequestWithContext(s.t.Context(), http.MethodGet, "/"+name, nil))
		files["charts/"+name] = &fstest.MapFile{Data: reply.Body.Bytes(), Mode: 0o644}
		return reply.Body.Bytes()
	}
	for _, archive := range regexp.MustCompile(`\S+\.tgz`).FindAll(copyFile(chartrepo.IndexFile), -1) {
		copyFile(string(archive))
	}
	s.Must(pushOnBusybox(s.t.Context(), "charts:"+s.Namespace, files, "httpd", "-f", "-p", "8080", "-h", "/charts"))
	s.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: charts}, spec: {terminationGracePeriodSeconds: 0, containers: [
  {name: httpd, image: "%s/charts:%s", readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 2}}]}}`, images, s.Namespace))
	var pod corev1.Pod
	s.AwaitCondition("charts", &pod, "Ready", metav1.ConditionTrue)
	s.Charts.URL = "http://" + net.JoinHostPort(pod.Status.PodIP, "8080")
}

// pods returns those with a label, given as key and value.
func (s *scenario) pods(key, value string) []corev1.Pod {
	s.t.Helper()
	var pods corev1.PodList
	s.Must(s.Client.List(s.t.Context(), &pods, client.InNamespace(s.Namespace), client.MatchingLabels{key: value}))
	return pods.Items
}

// podUIDs changes if one of the Pods is replaced, or another is added.
func (s *scenario) podUIDs(key, value string) string {
	s.t.Helper()
	var uids []types.UID
	for _, pod := range s.pods(key, value) {
		uids = append(uids, pod.UID)
	}
	if len(uids) == 0 {
		s.t.Fatalf("no Pod has the label %s=%s", key, value)
	}
	return fmt.Sprint(uids)
}

// awaitEvent waits for one in the namespace with this reason, and the text in its message.
func (s *scenario) awaitEvent(reason, text string) {
	s.t.Helper()
	s.Eventually("an event "+reason+" with "+text, func() error {
		var events corev1.EventList
		s.Must(s.Client.List(s.t.Context(), &events, client.InNamespace(s.Namespace), client.MatchingFields{"reason": reason}))
		return harness.Equal(slices.ContainsFunc(events.Items, func(e corev1.Event) bool { return strings.Contains(e.Message, text) }), true)
	})
}
