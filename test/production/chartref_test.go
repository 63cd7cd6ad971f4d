package production

import (
	"strings"
	"testing"

	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
	"github.com/windvane-dev/windvane/test/flux/fluxsim"
	"github.com/windvane-dev/windvane/test/harness"
)

// No other test of this package may install Flux's CRDs.
func TestAChartRefNeedsItsKindItsSourceAndTheRightToReadIt(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	for _, version := range []string{"1.0.0", "1.1.0"} {
		s.Publish("sourced", version, chartrepo.Files{"templates/map.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: shop}, data: {version: '{{ .Chart.Version }}'}}"})
	}
	release := func(spec string) string {
		return "{apiVersion: windvane.dev/v1alpha1, kind: Release, metadata: {name: shop}, spec: {" + spec + "}}"
	}
	const fromSource = "chartRef: {kind: OCIRepository, name: shop}, " + asDeployer
	for _, spec := range []string{"", fromSource + ", chart: {repo: 'https://charts.example.com', name: shop}"} {
		if err := s.TryApply(release(spec)); err == nil || !strings.Contains(err.Error(), "exactly one of chart and chartRef") {
			t.Errorf("%q gives %v", spec, err)
		}
	}
	s.account("deployer", "edit")
	s.StartControllerWith(harness.ControllerOptions{Untrusted: true})
	s.Apply(release(fromSource))
	s.awaitNotReady("shop", "Install Flux's source-controller")

	s.Must(s.Sandbox.InstallCRDs(t.Context(), fluxsim.CRDs()))
	offer := func(version, digit string) {
		artifact := fluxsim.Published(s.Scenario, "sourced", version)
		artifact.Revision = version + "@sha256:" + strings.Repeat(digit, 64)
		fluxsim.Offer(t.Context(), s.Scenario, "OCIRepository", "shop", artifact)
	}
	offer("1.0.0", "a")
	s.AwaitStalled("shop", "AccessDenied", "deployer")
	s.WantHistory("shop")

	s.Kubectl("create", "role", "sources", "--verb=get", "--resource=ocirepositories.source.toolkit.fluxcd.io").Run()
	s.Kubectl("create", "rolebinding", "sources", "--role=sources", "--serviceaccount="+s.Namespace+":deployer").Run()
	s.AwaitReady("shop")
	s.wantData("shop", "version", "1.0.0+aaaaaaaaaaaa")

	// A new artifact changes no generation, and is waited for all the same.
	offer("1.1.0", "b")
	s.Windvane("status", "shop", "--wait").Run()
	s.wantData("shop", "version", "1.1.0+bbbbbbbbbbbb")
	s.WantHistory("shop", "superseded", "deployed")
}
