package cli_test

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/windvane-dev/windvane/internal/sandbox/proxy"
	"github.com/windvane-dev/windvane/test/harness"
)

var manyReleases = flag.Int("releases", 51, "how many releases of 10 revisions TestDoctorReadsByPages makes")

type doctorReport struct {
	Examined int
	Backup   string
	Releases []struct {
		Findings []struct {
			Kind   string
			Blocks bool
		}
	}
}

// examine returns the report, the kinds of its findings, and whether any blocks Helm.
func examine(s *harness.Scenario, wantSuccess bool, args ...string) (report doctorReport, kinds string, blocks bool) {
	output, err := s.Windvane(append([]string{"doctor", "-o", "json", "--history-max", "4"}, args...)...).Try()
	if (err == nil) != wantSuccess {
		s.Must(fmt.Errorf("doctor %v ended with %w:\n%s", args, err, output))
	}
	s.Must(json.Unmarshal([]byte(output), &report))
	for _, release := range report.Releases {
		for _, finding := range release.Findings {
			kinds, blocks = strings.TrimSpace(kinds+" "+finding.Kind), blocks || finding.Blocks
		}
	}
	return report, kinds, blocks
}

const removedAPIs = `---
apiVersion: policy/v1beta1
kind: PodSecurityPolicy
metadata: {name: shop}
---
apiVersion: policy/v1beta1
kind: PodDisruptionBudget
metadata: {name: shop}
spec: {minAvailable: 1}
`

func TestHelmUpgradesAfterDoctorHasFixed(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ before, manifest, found, after string }{
		"stale rollback":   {"superseded deployed pending-rollback", "", "StalePending", "superseded deployed failed"},
		"several deployed": {"deployed deployed pending-upgrade deployed", "", "StalePending SeveralDeployed SeveralDeployed", "superseded superseded failed deployed"},
		"all superseded":   {"superseded superseded", "", "NoDeployedRevision", "superseded deployed"},
		"unknown":          {"superseded unknown", "", "NoDeployedRevision", "superseded failed"},
		"uninstalling":     {"superseded uninstalling", "", "StrandedUninstall", "superseded failed"},
		"corrupt":          {"superseded corrupt", "", "CorruptRecord NoDeployedRevision", "deployed"},
		"removed APIs":     {"deployed pending-upgrade", removedAPIs, "StalePending RemovedAPI", "deployed failed"},
		"corrupt, removed": {"superseded corrupt", removedAPIs, "CorruptRecord NoDeployedRevision RemovedAPI", "deployed"},
		"runaway":          {"superseded superseded superseded superseded deployed failed", "", "RunawayRevisions", "superseded superseded deployed failed"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := suite.Scenario(t)
			s.Helm3("install", "shop", chartPath(t)).Run()
			record := s.Fields("shop")
			record["manifest"] = fmt.Sprint(record["manifest"], c.manifest)
			s.Delete(harness.RecordName("shop", 1), &corev1.Secret{})
			for i, status := range strings.Fields(c.before) {
				s.Must(s.Client.Create(t.Context(), s.ForgeRecord(record, "shop", i+1, status)))
			}

			p := s.NewProxy("")
			_, found, blocks := examine(s.Through(p), false)
			s.Must(harness.Equal(found, c.found))
			s.Must(harness.Equal(len(p.Requests(proxy.Writes)), 0))
			if blocks {
				wantFailure(t, s.Helm3("upgrade", "shop", chartPath(t)), "UPGRADE FAILED")
			}

			report, _, _ := examine(s.Through(p), true, "--fix")
			s.WantHistory("shop", strings.Fields(c.after)...)
			saved, err := os.ReadFile(report.Backup)
			s.Must(err)
			for _, write := range p.Requests(proxy.Writes) {
				if write.Resource != "secrets" || !bytes.Contains(saved, []byte("name: "+write.Name+"\n")) {
					t.Errorf("%s is not to a record that was saved", write)
				}
			}
			info, err := os.Stat(report.Backup)
			s.Must(err)
			s.Must(harness.Equal(info.Mode(), 0o600))

			s.Helm3("upgrade", "shop", chartPath(t), "--set", "tag=v2", "--history-max", "4").Run()
			s.Helm4("upgrade", "shop", chartPath(t), "--set", "tag=v3", "--history-max", "4").Run()
			examine(s, true)
		})
	}
}

func TestDoctorLeavesWhatItCannotMend(t *testing.T) {
	t.Parallel()
	s := suite.Scenario(t)
	noise := make([]byte, 700<<10)
	rand.Read(noise)
	s.Must(s.Client.Create(t.Context(), s.ForgeRecord(harness.Fields{"config": map[string]any{"blob": noise}}, "large", 1, "deployed")))
	s.Must(s.Client.Create(t.Context(), s.ForgeRecord(nil, "lost", 1, harness.Corrupt)))
	s.Must(s.Client.Create(t.Context(), s.ForgeRecord(nil, "never", 1, "failed")))
	s.Must(s.Client.Create(t.Context(), s.ForgeRecord(nil, "removed", 1, "uninstalled")))

	report, found, _ := examine(s, false, "--fix")
	s.Must(harness.Equal(found, "LargeRecord CorruptRecord NoDeployedRevision"))
	s.Must(harness.Equal(report.Backup, ""))
	wantFailure(t, s.Windvane("deploy", "lost", chartPath(t)), "--reset-values")
	s.Windvane("deploy", "lost", chartPath(t), "--reset-values", "--wait=false").Run()
	examine(s, true, "--fix")
	s.WantHistory("lost", "deployed")
}

func TestDoctorChangesNoRecordThatHasChanged(t *testing.T) {
	t.Parallel()
	s := suite.Scenario(t)
	pending := s.ForgeRecord(nil, "shop", 1, "pending-install")
	s.Must(s.Client.Create(t.Context(), pending))
	p := s.NewProxy("")
	held := p.On(proxy.Writes, proxy.Hold())
	doctor := s.Through(p).Windvane("doctor", "--fix").Start()
	s.AwaitHit(held)

	committed := s.ForgeRecord(nil, "shop", 1, "deployed")
	s.Must(s.Client.Update(t.Context(), committed))
	held.Remove()
	if err := doctor.Wait(); err == nil || !strings.Contains(doctor.Log(), "run doctor again") {
		t.Errorf("doctor ended with %v", err)
	}
	s.WantHistory("shop", "deployed")
}

func TestDoctorReadsByPages(t *testing.T) {
	t.Parallel()
	s := suite.Scenario(t)
	s.Helm4("install", "shop", chartPath(t)).Run()
	record := s.Fields("shop")
	var group errgroup.Group
	group.SetLimit(8)
	for release := range *manyReleases {
		for i, status := range append(slices.Repeat([]string{"superseded"}, 9), "deployed") {
			secret := s.ForgeRecord(record, fmt.Sprint("shop-", release), i+1, status)
			group.Go(func() error { return s.Client.Create(t.Context(), secret) })
		}
	}
	s.Must(group.Wait())

	p, begun := s.NewProxy(""), time.Now()
	report, _, _ := examine(s.Through(p), true, "--history-max", "100")
	t.Logf("examined %d releases in %s, with %d requests", report.Examined, time.Since(begun), len(p.Requests(proxy.Any)))
	s.Must(harness.Equal(report.Examined, *manyReleases+1))
	pagesOf := func(size int) int { return (*manyReleases*10 + size) / size }
	s.Must(harness.Equal(len(p.Requests(proxy.Is("", "secrets", ""))), pagesOf(500)+pagesOf(50))) // metadata, and whole records
}
