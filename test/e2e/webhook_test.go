//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/windvane-dev/windvane/test/harness"
)

const (
	webhookRefuses = "the size is negative"
	webhookIsDown  = "failed calling webhook"
)

// crd defines a kind with any spec and any status.
func crd(kind string) string {
	return fmt.Sprintf(`apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[2]s.e2e.windvane.dev}
spec:
  group: e2e.windvane.dev
  scope: Namespaced
  names: {kind: %[1]s, plural: %[2]s}
  versions:
  - {name: v1, served: true, storage: true, subresources: {status: {}},
     schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}`, kind, strings.ToLower(kind)+"s")
}

// awaitRefusal waits until a Widget with a negative size is refused with this text.
func (s *scenario) awaitRefusal(text string) {
	s.t.Helper()
	s.Eventually("a Widget to be refused with "+text, func() error {
		widget := s.Kubectl("create", "--dry-run=server", "--filename=-")
		widget.Cmd.Stdin = strings.NewReader("apiVersion: e2e.windvane.dev/v1\nkind: Widget\nmetadata: {name: bad}\nspec: {size: -1}")
		if _, err := widget.Try(); err == nil || !strings.Contains(err.Error(), text) {
			return fmt.Errorf("got %v", err) //nolint:errorlint // it may be nil
		}
		return nil
	})
}

func (s *scenario) wantWidgetSize(size string) {
	s.t.Helper()
	s.Must(harness.Equal(s.Kubectl("get", "widgets.e2e.windvane.dev", "guarded", "--output=jsonpath={.spec.size}").Run(), size))
}

// The chart's webhook guards one of the chart's own objects. Its one Pod is ended before the next is started.
func TestAWebhookIsUpgradedWhileItIsDown(t *testing.T) {
	t.Parallel()
	for _, certificateFrom := range []string{"hook", "server"} {
		t.Run(certificateFrom, func(t *testing.T) {
			t.Parallel()
			s := newScenario(t)
			s.installCRDs(crd("Widget"))
			s.Publish("guard", "1.0.0", s.ReadChart("testdata/guard"))
			s.installWindvane("")
			s.addDeployer(true)
			deploy := func(needs string, size int) {
				s.release("guard", "1.0.0",
					fmt.Sprintf("values: {image: %s/fixture:1, certificateFrom: %s, needs: %s, size: %d}", images, certificateFrom, needs, size))
			}

			s.Kubectl("create", "configmap", "first").Run()
			deploy("first", 1)
			s.AwaitReady("guard")
			s.awaitRefusal(webhookRefuses)

			// This upgrade takes the webhook down for good. The next has to mend it, and to get a change past it.
			deploy("never", 1)
			s.awaitRefusal(webhookIsDown)
			deploy("later", 2)
			s.AwaitCondition("guard", harness.Release(), "Reconciling", metav1.ConditionTrue, "Widget", webhookIsDown)
			leading := s.awaitLeader(windvaneLease, leader{})
			s.forceDeleteReplicas(leading.pod)
			s.awaitLeader(windvaneLease, leading)
			s.wantWidgetSize("1")

			s.Kubectl("create", "configmap", "later").Run()
			s.AwaitReady("guard")
			s.wantWidgetSize("2")
			s.WantHistory("guard", "superseded", "failed", "deployed")

			// What the hook or the server wrote is no drift, also to a successor that is made to repair some.
			leading = s.awaitLeader(windvaneLease, leader{})
			s.deletePod(leading.pod)
			s.awaitLeader(windvaneLease, leading)
			s.Kubectl("patch", "widgets.e2e.windvane.dev", "guarded", "--type=merge", `--patch={"spec": {"size": 3}}`).Run()
			s.awaitEvent("DriftCorrected", "Widget")
			s.wantWidgetSize("2")
			s.awaitRefusal(webhookRefuses)

			s.deleteRelease("guard")
			s.AwaitGone(s.Namespace, &registrationv1.ValidatingWebhookConfiguration{})
		})
	}
}
