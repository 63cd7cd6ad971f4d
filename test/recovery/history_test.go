package recovery_test

import (
	"net/http"
	"slices"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
	"github.com/windvane-dev/windvane/internal/sandbox/proxy"
	"github.com/windvane-dev/windvane/test/harness"
)

// installWithHelm installs the shop with Helm 3, and replaces its history with
// records from last week that have these statuses, numbered from first.
func (s *shop) installWithHelm(first int, statuses ...string) {
	s.t.Helper()
	s.Helm3("install", "shop", s.ChartURL("shop", "1.0.0")).Run()
	release := s.Fields("shop")
	s.Delete(recordName(1), &corev1.Secret{})
	hooks, _ := release["hooks"].([]any)
	for _, hook := range hooks {
		if fields, ok := hook.(map[string]any); ok {
			fields["last_run"] = map[string]any{"phase": ""}
		}
	}
	for i, status := range statuses {
		s.Must(s.Client.Create(s.t.Context(), s.ForgeRecord(release, "shop", first+i, status)))
	}
}

// statusLabels reads the history from labels alone, which a corrupt record has too.
func (s *shop) statusLabels() []string {
	s.t.Helper()
	var records corev1.SecretList
	s.Must(s.Client.List(s.t.Context(), &records, client.InNamespace(s.Namespace), client.MatchingLabels{"owner": "helm"}))
	var statuses []string
	for _, record := range records.Items {
		statuses = append(statuses, record.Labels["status"])
	}
	return statuses
}

func TestEveryHistoryConvergesAndLosesNothing(t *testing.T) {
	t.Parallel()
	for name, history := range map[string]struct {
		first     int
		statuses  []string
		isInstall bool
	}{
		"stale install":         {1, []string{"pending-install"}, true},
		"stale upgrade":         {1, []string{"deployed", "pending-upgrade"}, false},
		"stale rollback":        {1, []string{"superseded", "failed", "pending-rollback"}, false},
		"superseded and failed": {1, []string{"superseded", "failed"}, false},
		"no records":            {1, nil, false},
		"all failed":            {20, slices.Repeat([]string{"failed"}, 5), false},
		"uninstalling":          {1, []string{"uninstalling"}, false},
		"uninstalled":           {1, []string{"superseded", "uninstalled"}, false},
		"two deployed":          {1, []string{"deployed", "deployed"}, false},
		"corrupt head":          {1, []string{"superseded", harness.Corrupt}, false},
		"corrupt earlier":       {1, []string{harness.Corrupt, "failed"}, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newShop(t, installHooks)
			s.installWithHelm(history.first, history.statuses...)
			before, key := s.uids(), s.secret("shop-key", "key")
			s.StartController()

			s.want("adopt: true", "maxHistory: 3", "values: {tag: v2, label: not allowed}")
			s.AwaitStalled("shop", "ObjectRefused")
			s.Must(harness.Equal(s.uids(), before))

			s.want("adopt: true", "maxHistory: 3", "values: {tag: v2}")
			s.AwaitReady("shop")
			s.Must(harness.Equal(s.uids(), before))
			s.Must(harness.Equal(s.secret("shop-key", "key"), key))
			s.WantStarts("shop-prepare", 1)
			s.wantImage("shop:v2")
			var settings corev1.ConfigMap
			s.Get("shop", &settings)
			s.Must(harness.Equal(settings.Data["isInstall"], strconv.FormatBool(history.isInstall)))
			statuses := s.statusLabels()
			if last := len(statuses) - 1; slices.Index(statuses, "deployed") != last || last >= 3 {
				t.Errorf("the history is %v, want at most 3 revisions and only the last deployed", statuses)
			}
		})
	}
}

func TestASecretThatSquatsOnARevisionIsPassedOver(t *testing.T) {
	t.Parallel()
	s := newShop(t, noMigration)
	s.installed()
	s.Apply("{apiVersion: v1, kind: Secret, metadata: {name: " + recordName(2) + "}}")
	s.Apply("{apiVersion: v1, kind: Secret, metadata: {name: " + recordName(3) + ", labels: {owner: helm, name: shop}}}") // not of Helm's type
	s.want("values: {tag: v2}")
	s.AwaitReady("shop")
	s.AwaitCondition("shop", harness.Release(), "Ready", metav1.ConditionTrue, "Revision 4")
}

func TestARecordThatCannotBeTrimmedHoldsNothingUp(t *testing.T) {
	t.Parallel()
	s := newShop(t, noMigration)
	c := s.installed()
	s.Patch(recordName(1), &corev1.Secret{}, `{"metadata":{"finalizers":["example.com/backup"]}}`)
	c.Proxy.On(proxy.Is("delete", "secrets", recordName(2)), proxy.Fail(http.StatusForbidden))
	for _, tag := range []string{"v2", "v3"} {
		s.want("maxHistory: 1", "values: {tag: "+tag+"}")
		s.AwaitReady("shop")
	}
	s.WantHistory("shop", "superseded", "superseded", "deployed")
}

func TestWhatWasKeptOrIsToBePrunedOutlivesTheRecords(t *testing.T) {
	t.Parallel()
	s := newShop(t, noMigration, chartrepo.Files{"templates/more.yaml": `
{{ if not .Values.noClaim }}
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
{{ end }}
---
{{ if not .Values.noExtra }}
{apiVersion: v1, kind: ConfigMap, metadata: {name: extra}}
{{ end }}`})
	c := s.installed()
	s.want("values: {noClaim: true}")
	s.AwaitReady("shop")
	c.Kill()
	s.Delete(recordName(1), &corev1.Secret{})
	s.Delete(recordName(2), &corev1.Secret{})

	s.want("values: {noClaim: true, noExtra: true}")
	s.StartController()
	s.AwaitReady("shop")
	s.AwaitGone("extra", &corev1.ConfigMap{})
	s.wantText(s.Kubectl("get", "release", "shop", "-o", "jsonpath={.status.kept}").Run(), "PersistentVolumeClaim.v1/"+s.Namespace+"/data")
}

func TestAJournalOfANewerFormatIsNotTouched(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.installed()
	s.Patch(recordName(1), &corev1.Secret{}, `{"metadata":{"annotations":{"windvane.dev/journal":"{\"format\":99}"}}}`)
	s.want("values: {tag: v2}")
	s.AwaitStalled("shop", "NewerFormat", "format 99")
	s.WantHistory("shop", "deployed")
}
