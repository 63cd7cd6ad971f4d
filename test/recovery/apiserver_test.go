package recovery_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/windvane-dev/windvane/internal/sandbox/proxy"
	"github.com/windvane-dev/windvane/test/harness"
)

func TestARecordThatCannotBeUpdatedIsCompletedLater(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	c := s.StartController()
	denial := c.Proxy.On(proxy.Is("patch", "secrets", recordName(1)), proxy.Fail(http.StatusForbidden))
	s.want()
	s.AwaitStalled("shop", "AccessDenied", recordName(1))
	s.WantHistory("shop", "pending-install")
	s.AwaitStarts("shop", 1)

	before := len(c.Proxy.Requests(proxy.Writes))
	denial.Remove()
	s.AwaitReady("shop")
	s.WantHistory("shop", "deployed")
	for _, write := range c.Proxy.Requests(proxy.Writes)[before:] {
		if write.Name != recordName(1) && write.Resource != "releases" {
			t.Errorf("completing the record also led to %s", write)
		}
	}
}

func TestEditsAndALostStatusWriteAddNoRevision(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.want()
	ctx, stop := context.WithCancel(t.Context())
	edited := make(chan error)
	go func() {
		release := harness.Release()
		release.SetNamespace(s.Namespace)
		release.SetName("shop")
		var err error
		for i := 0; err == nil && ctx.Err() == nil; i++ {
			err = s.Client.Patch(t.Context(), release, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"annotations":{"edit":"%d"}}}`, i)))
			time.Sleep(20 * time.Millisecond)
		}
		edited <- err
	}()
	faulty := s.NewProxy("")
	saysReady := func(r proxy.Request) bool {
		return r.Subresource == "status" && strings.Contains(string(r.Body), `"Deployed"`)
	}
	dropped := faulty.On(proxy.Nth(1, saysReady), proxy.Fail(http.StatusServiceUnavailable))
	s.StartControllerWith(harness.ControllerOptions{Proxy: faulty})
	s.AwaitReady("shop")
	stop()
	s.Must(<-edited)
	s.Must(harness.Equal(dropped.Hits(), 1))
	s.WantHistory("shop", "deployed")
}

func TestAStrugglingAPIServerCostsNoRetry(t *testing.T) {
	t.Parallel()
	const releases, outage = 30, 60 * time.Second
	s := newShop(t)
	c := s.StartController("--leader-elect")
	slow := c.Proxy.On(proxy.Writes, proxy.Delay(2100*time.Millisecond))
	for i := range releases {
		s.Apply(s.ReleaseOfYAML(fmt.Sprint("shop", i), "shop", "1.0.0", "onFailure: Halt"))
	}
	s.Eventually("slow writes", func() error { return harness.Equal(min(slow.Hits(), releases), releases) })
	throttled := c.Proxy.On(proxy.Writes, proxy.Throttle(1))
	slow.Remove()
	s.Eventually("refused writes", func() error { return harness.Equal(min(throttled.Hits(), releases), releases) })
	c.Proxy.Cut()
	throttled.Remove()
	s.Consistently("the process running", outage, func() error { return harness.Equal(c.Running(), true) })
	c.Proxy.Restore()

	for i := range releases {
		name := fmt.Sprint("shop", i)
		s.AwaitReady(name) // Halt would have kept it Stalled after a single failure
		s.WantHistory(name, "deployed")
	}
	s.wantText(c.Log(), "Standing by")
}

func TestTheProcessWaitsForAnAPIServerThatIsAwayAtItsStart(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	away := s.NewProxy("")
	away.Cut()
	c := s.StartControllerWith(harness.ControllerOptions{Proxy: away, Args: []string{"--leader-elect"}})
	s.want()
	s.Consistently("the process running", 2*time.Second, func() error { return harness.Equal(c.Running(), true) })
	away.Restore()
	s.AwaitReady("shop")
}
