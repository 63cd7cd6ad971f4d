package cli_test

import (
	"net/http"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/windvane-dev/windvane/internal/sandbox/proxy"
)

func TestDeployBearsWithAStrugglingAPIServer(t *testing.T) {
	t.Parallel()
	s := suite.Scenario(t)
	s.Helm4("install", "shop", chartPath(t), "--set", "colour=red").Run()
	p := s.NewProxy("")
	rules := []*proxy.Rule{
		p.On(proxy.Nth(1, proxy.Is("get", "leases", "")), proxy.Fail(http.StatusInternalServerError)),
		p.On(proxy.Nth(1, proxy.Is("create", "leases", "")), proxy.LoseReply()),
		p.On(proxy.Nth(1, proxy.Is("get", "secrets", "")), proxy.Fail(http.StatusServiceUnavailable)),
		p.On(proxy.Nth(1, proxy.Is("create", "secrets", "")), proxy.LoseReply()),
		p.On(proxy.Nth(1, proxy.Is("delete", "leases", "")), proxy.Fail(http.StatusInternalServerError)),
	}
	s.Through(p).Windvane("deploy", "shop", chartPath(t), "--reuse-values", "--set", "migrate=true").Run()
	for _, rule := range rules {
		s.AwaitHit(rule)
	}
	s.WantHistory("shop", "superseded", "deployed")
	s.WantStarts("shop-migrate", 1)
	if values := s.History("shop")[1].Values; values["colour"] != "red" {
		t.Errorf("the values are %v", values)
	}
	if s.Exists("windvane.deploy.shop", &coordinationv1.Lease{}) {
		t.Error("the Lease is left")
	}
}

func TestAClusterThatIsNotThereFailsAtOnce(t *testing.T) {
	t.Parallel()
	s := suite.Scenario(t)
	p := s.NewProxy("")
	away := s.Through(p)
	p.Close()
	wantFailure(t, away.Windvane("deploy", "shop", chartPath(t), "--timeout", "1h"), "connection refused")
}
