package render

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/windvane-dev/windvane/internal/bound"
)

func TestOneNamespaceHoldsNeitherAllChildrenNorAnothersChart(t *testing.T) {
	const children = 3
	renderer := isolated(t, IsolatedOptions{MaxChildren: children, SlowAfter: time.Millisecond})
	chart := func(i int) Request { return notesRequest(t, fmt.Sprint(`{{ lookup "" "" "" "" }}`, i)) }
	ctx, cancel := context.WithCancel(bound.WithTenant(t.Context(), bound.Tenant{Namespace: "slow"}))
	var group sync.WaitGroup
	defer group.Wait()
	defer cancel()
	hanging := make(chan int, 2*children)
	for i := range 2 * children {
		request := chart(i)
		request.Lookup = func(ctx context.Context, _, _, _, _ string) (map[string]any, error) {
			hanging <- i
			<-ctx.Done()
			return nil, ctx.Err()
		}
		group.Go(func() { _, _ = renderer.Render(ctx, request) })
	}
	held := <-hanging
	for range children - 2 {
		<-hanging
	}
	mustRender(t, renderer, chart(held))
	if len(hanging) > 0 {
		t.Error("one namespace has had every child")
	}
}
