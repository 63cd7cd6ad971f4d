package production

import (
	"debug/buildinfo"
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/prometheus/procfs"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/windvane-dev/windvane/api/v1alpha1"
	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
	"github.com/windvane-dev/windvane/test/harness"
)

const mebibyte = 1 << 20

// peakMemory returns the most that the controller itself has held, in MiB.
func (s *scenario) peakMemory(c *harness.Controller) int {
	s.t.Helper()
	if runtime.GOOS != "linux" {
		s.t.Skip("memory is read from /proc")
	}
	process, err := procfs.NewProc(c.PID())
	s.Must(err)
	status, err := process.NewStatus()
	s.Must(err)
	// The binary's own pages come and go with the page cache.
	return int((status.VmHWM - status.RssFile) / mebibyte)
}

func (s *scenario) wantMemoryBelow(c *harness.Controller, limit int) {
	s.t.Helper()
	peak := s.peakMemory(c)
	if s.t.Logf("peak memory: %d MiB", peak); peak >= limit && !s.detectsRaces() {
		s.t.Errorf("want less than %d MiB", limit)
	}
}

// detectsRaces reports whether the binary was built with -race, which multiplies its memory.
func (s *scenario) detectsRaces() bool {
	s.t.Helper()
	info, err := buildinfo.ReadFile(s.Windvane().Cmd.Path)
	s.Must(err)
	return slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

func TestUnrelatedSecretsCostNoMemory(t *testing.T) {
	t.Parallel()
	const secrets, size = 5000, 10 << 10
	s := newScenario(t)
	c := s.StartController()
	s.publishApp("shop", chartrepo.Files{"templates/secret.yaml": "{apiVersion: v1, kind: Secret, metadata: {name: made}}"})
	s.secret("given", "values.yaml", "message: before")
	s.Apply(s.ReleaseYAML("shop", "1.0.0", fromSecret))
	s.AwaitReady("shop")
	limit := s.peakMemory(c) + secrets*size/mebibyte/3

	var group errgroup.Group
	group.SetLimit(8)
	for i := range secrets {
		group.Go(func() error {
			secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("unrelated-", i)}, Data: map[string][]byte{"blob": make([]byte, size)}}
			_, err := s.Sandbox.Client.CoreV1().Secrets(s.Namespace).Create(t.Context(), secret, metav1.CreateOptions{})
			return err
		})
	}
	s.Must(group.Wait())
	for _, message := range []string{"beside them", "after a restart"} {
		s.secret("given", "values.yaml", "message: "+message)
		s.awaitData("shop", "message", message)
		s.wantMemoryBelow(c, limit)
		c.Kill()
		c = s.StartController()
	}
}

// checkAnyMessage returns an error unless some Release's status holds the text.
func (s *scenario) checkAnyMessage(text string) error {
	var releases v1alpha1.ReleaseList
	s.Must(s.Client.List(s.t.Context(), &releases, client.InNamespace(s.Namespace)))
	var conditions []metav1.Condition
	for _, release := range releases.Items {
		conditions = append(conditions, release.Status.Conditions...)
	}
	return holdsAll(fmt.Sprint(conditions), text)
}

func TestAChartThatHangsOrEatsMemoryFailsAloneAcrossRestarts(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.Patience *= 3
	s.publishApp("loop", chartrepo.Files{"templates/loop.yaml": "{{ $l := until 9999 }}{{ range $l }}{{ range $l }}{{ range $l }}{{ end }}{{ end }}{{ end }}"})
	s.publishApp("greedy", chartrepo.Files{"templates/greedy.yaml": `{{ $s := "x" }}{{ range until 40 }}{{ $s = cat $s $s }}{{ end }}`})
	s.publishApp("schema", chartrepo.Files{"values.schema.json": `{"$ref": "file:///dev/zero"}`})
	for _, name := range []string{"loop", "greedy", "schema"} {
		s.Apply(s.ReleaseYAML(name, "1.0.0"))
	}
	// More releases than there are workers or render processes, as when a range brings a bad version to a fleet.
	const fleet = 20
	for i := range fleet {
		s.Apply(s.ReleaseOfYAML(fmt.Sprint("loop-", i), "loop", "1.0.0", fmt.Sprintf("values: {message: m%d}", i)))
	}
	c := s.StartController()
	s.Eventually("a render to hang", func() error { return s.checkAnyMessage("taking long to render") })
	s.app("healthy")
	s.AwaitReady("healthy")
	if s.checkAnyMessage("processor time") == nil {
		t.Error("the healthy release waited for a bad chart to reach its limit")
	}
	s.AwaitStalled("greedy", "RenderFailed", "512 MiB")
	s.AwaitStalled("schema", "RenderFailed", "/dev/zero")
	c.Kill()

	for i := range fleet {
		s.Delete(fmt.Sprint("loop-", i), harness.Release())
	}
	c = s.StartController()
	s.app("healthy", "values: {message: again}")
	s.AwaitReady("healthy")
	s.AwaitStalled("loop", "RenderFailed", "processor time")
	s.AwaitStalled("greedy", "RenderFailed", "512 MiB")
	s.WantHistory("loop")
	s.wantMemoryBelow(c, 64)
}

func TestInputPastALimitIsRefusedByName(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.publishApp("unpacked", chartrepo.Files{"big.txt": strings.Repeat("0", 65*mebibyte)})
	s.publishApp("output", chartrepo.Files{"templates/big.yaml": `# {{ repeat 34000000 "x" }}`})
	aliases := []byte("a0: &a0 [x, x, x, x, x, x, x, x]\n")
	for i := range 10 {
		aliases = fmt.Appendf(aliases, "a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 8))
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/packed/index.yaml" {
			fmt.Fprint(w, "{apiVersion: v1, entries: {app: [{version: 1.0.0, urls: [app.tgz]}]}}")
			return
		}
		w.Header().Set("Content-Length", strconv.Itoa(300*mebibyte))
	}))
	t.Cleanup(server.Close)
	c := s.StartController()

	s.Apply(s.ReleaseYAML("unpacked", "1.0.0") + s.ReleaseYAML("output", "1.0.0"))
	s.app("aliases", fmt.Sprintf("values: %q", aliases))
	for _, name := range []string{"packed", "index"} {
		s.Apply(releaseYAML("name: "+name, fmt.Sprintf("repo: '%s/%s', name: app", server.URL, name)))
	}
	for name, limit := range map[string]string{"packed": "32 MiB", "unpacked": "64 MiB", "index": "256 MiB", "aliases": "4 MiB", "output": "32 MiB"} {
		s.AwaitStalled(name, "limit", limit)
		s.WantHistory(name)
	}
	s.wantMemoryBelow(c, 160)
}
