// Package recovery_test holds the scenarios in which something interrupts, overtakes or fails an operation.
package recovery_test

import (
	"fmt"
	"os"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
	"github.com/windvane-dev/windvane/internal/sandbox/node"
	"github.com/windvane-dev/windvane/test/harness"
)

const migrate = "shop-migrate"

var suite harness.Suite

func TestMain(m *testing.M) { os.Exit(suite.Run(m)) }

// shop is a scenario about one release of an app with a random password and a migration.
type shop struct {
	*harness.Scenario
	t     *testing.T
	chart chartrepo.Files
}

// installHooks adds a random key and a Job before the install, and a Job after it.
var installHooks = chartrepo.Files{"templates/install.yaml": `
apiVersion: v1
kind: Secret
metadata:
  name: shop-key
  annotations: {helm.sh/hook: pre-install}
stringData: {key: {{ randAlphaNum 24 }}}
---
{{ include "job" (dict "name" "shop-prepare" "event" "pre-install") }}
---
{{ include "job" (dict "name" "shop-seed" "event" "post-install") }}
`}

func newShop(t *testing.T, additions ...chartrepo.Files) *shop {
	t.Helper()
	s := &shop{Scenario: suite.Scenario(t), t: t}
	s.chart = s.ReadChart("testdata/shop")
	for _, files := range additions {
		s.chart = s.chart.With(files)
	}
	s.Publish("shop", "1.0.0", s.chart)
	return s
}

// want applies the Release.
func (s *shop) want(spec ...string) {
	s.t.Helper()
	s.Apply(s.ReleaseYAML("shop", "1.0.0", spec...))
}

// installed starts a controller, and returns it once revision 1 is Ready.
func (s *shop) installed(args ...string) *harness.Controller {
	s.t.Helper()
	c := s.StartController(args...)
	s.want()
	s.AwaitReady("shop")
	return c
}

// beginMigration applies a spec, and returns while its migration runs.
func (s *shop) beginMigration(spec ...string) {
	s.t.Helper()
	s.Pods.Hold(node.Named(migrate))
	s.want(spec...)
	s.AwaitStarts(migrate, 1)
}

func (s *shop) retry() {
	s.t.Helper()
	s.Patch("shop", harness.Release(), fmt.Sprintf(`{"metadata":{"annotations":{"windvane.dev/retry":"%d"}}}`, time.Now().UnixNano()))
}

func (s *shop) image() string {
	s.t.Helper()
	var deployment appsv1.Deployment
	s.Get("shop", &deployment)
	return deployment.Spec.Template.Spec.Containers[0].Image
}

func (s *shop) wantImage(image string) {
	s.t.Helper()
	s.Must(harness.Equal(s.image(), image))
}

func (s *shop) secret(name, key string) string {
	s.t.Helper()
	var secret corev1.Secret
	s.Get(name, &secret)
	return string(secret.Data[key])
}

func (s *shop) uids() [3]types.UID {
	s.t.Helper()
	return [3]types.UID{s.UID("shop", &corev1.Secret{}), s.UID("shop", &corev1.ConfigMap{}), s.UID("shop", &appsv1.Deployment{})}
}

func recordName(revision int) string { return harness.RecordName("shop", revision) }
