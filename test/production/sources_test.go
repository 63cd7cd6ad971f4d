package production

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
	"github.com/windvane-dev/windvane/internal/sandbox/node"
	"github.com/windvane-dev/windvane/test/harness"
)

func TestASourceOpensToThePasswordAndCAInASecret(t *testing.T) {
	t.Parallel()
	eachSource(t, func(s *scenario, source *privateSource) {
		source.publish("1.0.0", nil)
		c := s.startObserved("--log-level=debug")
		s.secret("login", "username", username, "password", password)
		s.Apply(releaseYAML("name: shop", source.chart("1.0.0")))
		s.awaitNotReady("shop", "ChartUnavailable", "certificate")
		s.secret("login", source.login(password+"-wrong")...)
		s.awaitNotReady("shop", "ChartUnavailable", "401")
		s.wantNoMarker(c, "shop")

		s.secret("login", source.login(password+"\n")...)
		s.AwaitReady("shop")
		s.WantHistory("shop", "deployed")
	})
}

func TestADigestPinsTheChart(t *testing.T) {
	t.Parallel()
	eachSource(t, func(s *scenario, source *privateSource) {
		first, second := source.publish("1.0.0", nil), source.publish("1.1.0", nil)
		s.StartController()
		s.Apply(releaseYAML("name: shop", source.chart("1.0.0")+", digest: '"+first+"'"))
		s.AwaitReady("shop")

		s.Apply(releaseYAML("name: shop", source.chart("1.1.0")+", digest: '"+first+"'"))
		s.AwaitStalled("shop", "ChartUnavailable")
		s.WantHistory("shop", "deployed")

		s.Apply(releaseYAML("name: shop", source.chart("1.1.0")+", digest: '"+second+"'"))
		s.AwaitReady("shop")
		s.wantData("shop", "version", "1.1.0")
	})
}

func TestOnlyAChartSignedByAKeyInTheSecretIsInstalled(t *testing.T) {
	t.Parallel()
	eachSource(t, func(s *scenario, source *privateSource) {
		ann, bob, eve := s.newSigner("ann"), s.newSigner("bob"), s.newSigner("eve")
		source.publish("1.0.0", nil)
		source.publish("1.1.0", eve)
		source.publish("1.2.0", bob)
		s.StartController()
		verified := func(version string) {
			s.Apply(releaseYAML("name: shop", source.chart(version)+", verify: {secretRef: {name: keys}}"))
		}
		s.secret("keys", "ann.asc", ann.armoured, "bob.asc", strings.ReplaceAll(bob.armoured, "\n", "\r\n"))
		// The cache then holds the chart, unverified.
		s.Apply(releaseYAML("name: unverified", source.chart("1.1.0")))
		s.AwaitReady("unverified")
		for _, version := range []string{"1.0.0", "1.1.0"} {
			verified(version)
			s.AwaitStalled("shop", "ChartUnavailable", "provenance")
		}
		s.WantHistory("shop")
		verified("1.2.0")
		s.AwaitReady("shop")

		s.secret("keys", "ann.asc", ann.armoured, "eve.gpg", eve.binary)
		verified("1.1.0")
		s.AwaitReady("shop")
		s.wantData("shop", "version", "1.1.0")
	})
}

func TestARangeIsLookedAtAgainOnItsInterval(t *testing.T) {
	t.Parallel()
	eachSource(t, func(s *scenario, source *privateSource) {
		source.publish("1.0.0", nil)
		s.StartController()
		s.Apply(releaseYAML("name: shop", source.chart("1.x")+", interval: 1s"))
		s.AwaitReady("shop")

		source.publish("2.0.0", nil)
		source.publish("1.1.0", nil)
		s.awaitData("shop", "version", "1.1.0")
		s.AwaitHistory("shop", "superseded", "deployed")

		source.down.Store(true)
		s.awaitEvent("shop ChartUnavailable", "503")
		s.AwaitReady("shop")
		s.WantHistory("shop", "superseded", "deployed")
	})
}

func TestASourceThatIsDownDisturbsNoRunningOrResumingRelease(t *testing.T) {
	t.Parallel()
	eachSource(t, func(s *scenario, source *privateSource) {
		source.publish("1.0.0", nil)
		c := s.StartController()
		s.Pods.Hold(node.Named("resumed-migrate"))
		s.Apply(releaseYAML("name: running", source.chart("1.x")) + releaseYAML("name: resumed", source.chart("1.x"), "values: {tag: v1, migrate: true}"))
		s.AwaitReady("running")
		s.AwaitStarts("resumed-migrate", 1)
		c.Kill()

		source.down.Store(true)
		c = s.StartController()
		s.Eventually("a request to the source", func() error { return harness.Equal(source.refused.Load() > 0, true) })
		s.Pods.Release(node.Named("resumed-migrate"))
		s.AwaitReady("resumed")
		s.WantStarts("resumed-migrate", 1)
		s.WantHistory("resumed", "deployed")
		s.editMessage("running", "edited")
		s.awaitData("running", "message", "hello")
		s.wantNoStatusWrite(c, "running")

		s.Apply(releaseYAML("name: running", source.chart("1.x"), "values: {message: new}"))
		s.awaitNotReady("running", "ChartUnavailable", "503")
		source.down.Store(false)
		s.AwaitReady("running")
		s.WantHistory("running", "superseded", "deployed")
	})
}

func TestALargeIndexIsReadOnceForAllItsReleases(t *testing.T) {
	t.Parallel()
	const releases = 20
	s := newScenario(t)
	var index strings.Builder
	index.WriteString("apiVersion: v1\nentries:\n")
	for i := 0; index.Len() < 50<<20; i++ {
		fmt.Fprintf(&index, "  chart-%d:\n  - description: %s\n    urls:\n    - chart.tgz\n    version: 1.0.0\n", i, strings.Repeat("word ", 400))
	}
	index.WriteString("  app:\n  - urls:\n    - app-1.0.0.tgz\n    version: 1.0.0\n")
	var reads atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/"+chartrepo.IndexFile {
			s.Charts.ServeHTTP(w, r)
			return
		}
		reads.Add(1)
		fmt.Fprint(w, index.String())
	}))
	t.Cleanup(server.Close)
	s.StartController()

	for i := range releases {
		s.Apply(releaseYAML(fmt.Sprintf("name: shop-%d", i), fmt.Sprintf("repo: %q, name: app, version: '<1.%d'", server.URL, i+1)))
	}
	for i := range releases {
		s.AwaitReady(fmt.Sprintf("shop-%d", i))
	}
	s.Must(harness.Equal(reads.Load(), 1))
	s.Must(harness.Equal(s.Charts.Downloads(chartrepo.ArchiveFile("app", "1.0.0")), 1))
}

func TestASchemasRemoteReferenceIsWaitedForAndEnforced(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"type": "integer"}`) }))
	defer server.Close()
	s.Publish("shop", "1.0.0", chartrepo.Files{"values.schema.json": `{"properties": {"port": {"$ref": "` + server.URL + `/port.json"}}}`})
	s.StartController()
	s.Apply(s.ReleaseYAML("shop", "1.0.0", "values: {port: http}"))
	s.AwaitStalled("shop", "RenderFailed", "/port")
	s.WantHistory("shop")
	s.Apply(s.ReleaseYAML("shop", "1.0.0", "values: {port: 80}"))
	s.AwaitReady("shop")
}
