package flux

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/windvane-dev/windvane/test/flux/fluxsim"
	"github.com/windvane-dev/windvane/test/harness"
)

func TestAHelmReleaseThatIsPastALimitStallsAloneAndCanBeDeleted(t *testing.T) {
	t.Parallel()
	const endless = "99999999999h"
	s := newScenario(t)
	s.Apply(`{apiVersion: source.toolkit.fluxcd.io/v1, kind: OCIRepository, metadata: {name: bad}, spec: {url: "oci://registry.invalid/shop", interval: ` + endless + `}}`)
	s.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: given}, data: {values.yaml: "x,b[65535][65535]=1"}}`)
	s.want("duration", "timeout: "+endless)
	s.want("paths", "valuesFrom: [{kind: ConfigMap, name: given, targetPath: a}]")
	s.want("sources", "valuesFrom: ["+strings.Repeat("{kind: ConfigMap, name: given},", 129)+"]")
	s.want("ignore", "driftDetection: {mode: enabled, ignore: ["+strings.Repeat("{paths: [/a]},", 501)+"]}")
	apiVersion := fluxsim.HelmRelease().GetAPIVersion()
	s.Must(s.Post(apiVersion, "helmreleases", fmt.Sprintf(`{"apiVersion": %q, "kind": "HelmRelease", "metadata": {"name": "deep"},
"spec": {"interval": "1h", "chartRef": {"kind": "HelmChart", "name": "shop"}, "values": {"a": %s}}}`, apiVersion, harness.DeepestValue(3))))
	s.start()
	s.want("shop")
	s.awaitReady("shop")
	for name, text := range map[string]string{
		"duration": "spec.timeout cannot be read", "deep": "200 levels", "paths": "100000 values", "sources": "128 entries", "ignore": "500 rules",
	} {
		s.await(name, "Ready", metav1.ConditionFalse, text)
		s.remove(name)
	}
}
