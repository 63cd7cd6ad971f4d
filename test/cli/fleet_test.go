package cli_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/windvane-dev/windvane/internal/sandbox/proxy"
	"github.com/windvane-dev/windvane/test/harness"
)

func TestATableTakesNoRequestForEachRelease(t *testing.T) {
	t.Parallel()
	const releases = 30
	s := suite.Scenario(t)
	s.Apply("{apiVersion: v1, kind: Secret, metadata: {name: given}}")
	var given corev1.Secret
	s.Get("given", &given)
	for i := range releases {
		name, seen := fmt.Sprint("shop", i), given.ResourceVersion
		if i == 0 {
			seen = "1"
		}
		s.Apply(s.ReleaseYAML(name, "1.0.0"))
		release := harness.Release()
		s.Get(name, release)
		s.Must(s.Client.Status().Patch(t.Context(), release, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"status": {"observedInputs": [{"kind": "Secret", "name": "given", "resourceVersion": %q}], "conditions": [
			{"type": "Ready", "status": "True", "reason": "Deployed", "message": "", "observedGeneration": 1, "lastTransitionTime": "2027-01-01T00:00:00Z"}]}}`, seen))))
	}
	p := s.NewProxy("")
	table := s.Through(p).Windvane("status").Run()
	if strings.Count(table, " Ready ") != releases-1 || !strings.Contains(table, "the change to Secret") {
		t.Errorf("the table is:\n%s", table)
	}
	if asked := p.Requests(proxy.Is("", "secrets", "")); len(asked) != 2 {
		t.Errorf("it asked: %v", asked)
	}
}

func TestATableOfHelmsReleasesReadsTheirRecordsByPages(t *testing.T) {
	t.Parallel()
	const releases = 30
	s := suite.Scenario(t)
	s.Helm4("install", "shop", chartPath(t)).Run()
	var first corev1.Secret
	s.Get(harness.RecordName("shop", 1), &first)
	for i := 1; i < releases; i++ {
		copied, name := first.DeepCopy(), fmt.Sprint("shop", i)
		copied.Name, copied.Labels["name"], copied.ResourceVersion = harness.RecordName(name, 1), name, ""
		s.Must(s.Client.Create(t.Context(), copied))
	}
	p := s.NewProxy("")
	if table := s.Through(p).Windvane("status").Run(); strings.Count(table, " shop-1.0.0 ") != releases {
		t.Errorf("the table is:\n%s", table)
	}
	if asked := p.Requests(proxy.Is("", "secrets", "")); len(asked) != 2 {
		t.Errorf("it asked: %v", asked)
	}
}
