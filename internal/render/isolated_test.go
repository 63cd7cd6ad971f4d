package render

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"testing"
	"time"
)

const endlessLoop = `{{ range 9000000000000 }}{{ end }}`

func spareOf(renderer *Isolated) *process {
	renderer.pool.mu.Lock()
	defer renderer.pool.mu.Unlock()
	return renderer.pool.spare
}

// startEndlessRender returns once a child is in the loop.
func startEndlessRender(ctx context.Context, t *testing.T, renderer *Isolated) (*process, <-chan error) {
	started, ended := make(chan struct{}), make(chan error, 1)
	request := notesRequest(t, `{{ lookup "" "" "" "" }}`+endlessLoop)
	signal := sync.OnceFunc(func() { close(started) })
	request.Lookup = func(context.Context, string, string, string, string) (map[string]any, error) {
		signal()
		return nil, nil
	}
	go func() {
		_, err := renderer.Render(ctx, request)
		ended <- err
	}()
	<-started
	renderer.pool.mu.Lock()
	defer renderer.pool.mu.Unlock()
	return renderer.pool.busy[0], ended
}

func TestChartOverALimitFailsAloneAndIsRemembered(t *testing.T) {
	for name, c := range map[string]struct {
		template, mention string
		options           IsolatedOptions
	}{
		"loop":           {endlessLoop, "200ms of processor time", IsolatedOptions{Timeout: 200 * time.Millisecond}},
		"growing output": {`{{ range 9000000000000 }}{{ repeat 9999 "x" }}{{ end }}`, "64 MiB of memory", IsolatedOptions{MemoryBytes: 64 << 20}},
		"one allocation": {`{{ repeat 4000000000 "x" }}`, "64 MiB of memory", IsolatedOptions{MemoryBytes: 64 << 20}},
		"recursion":      {`{{ $d := dict }}{{ $_ := set $d "d" $d }}{{ $d }}`, "64 MiB of memory", IsolatedOptions{MemoryBytes: 64 << 20}},
	} {
		t.Run(name, func(t *testing.T) {
			renderer := isolated(t, c.options)
			bad := notesRequest(t, "{{ if .Values.bad }}"+c.template+"{{ end }}")
			good := bad
			bad.Values = map[string]any{"bad": true}
			_, err := renderer.Render(t.Context(), bad)
			wantError(t, err, "chart app", c.mention)
			mustRender(t, renderer, good)

			survivor := spareOf(renderer)
			bad.Name = "another-release"
			_, err = renderer.Render(t.Context(), bad)
			wantError(t, err, c.mention)
			if spareOf(renderer) != survivor {
				t.Error("the same input was tried again")
			}
		})
	}
}

func TestWhatOneReleaseLookedUpDoesNotCondemnAnother(t *testing.T) {
	renderer := isolated(t, IsolatedOptions{Timeout: 200 * time.Millisecond})
	request := notesRequest(t, `{{ if lookup "v1" "ConfigMap" .Release.Namespace "x" }}`+endlessLoop+"{{ end }}")
	request.Lookup = func(_ context.Context, _, _, namespace, _ string) (map[string]any, error) {
		return map[string]map[string]any{"prod": {"kind": "ConfigMap"}}[namespace], nil
	}
	_, err := renderer.Render(t.Context(), request)
	wantError(t, err, "processor time")
	request.Namespace = "staging"
	mustRender(t, renderer, request)
}

func TestHangingChartDelaysNobodyAndCanBeCancelled(t *testing.T) {
	renderer := isolated(t, IsolatedOptions{Timeout: time.Hour, SlowAfter: 10 * time.Millisecond})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	child, ended := startEndlessRender(ctx, t, renderer)
	mustRender(t, renderer, notesRequest(t, "fine"))
	if _, err := renderer.Render(ctx, notesRequest(t, `{{ lookup "" "" "" "" }}`+endlessLoop)); !errors.Is(err, errChartBusy) {
		t.Errorf("a second render of the chart that hangs gave %v", err)
	}
	cancel()
	if err := <-ended; !errors.Is(err, context.Canceled) || !child.hasExited() {
		t.Errorf("got %v; the child has exited: %v", err, child.hasExited())
	}
}

func TestQuickRendersShareOneChild(t *testing.T) {
	renderer, request := isolated(t, IsolatedOptions{SlowAfter: time.Hour}), notesRequest(t, "fine")
	mustRender(t, renderer, request)
	first := spareOf(renderer)
	var group sync.WaitGroup
	for range 50 {
		group.Go(func() {
			if _, err := renderer.Render(t.Context(), request); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	if spareOf(renderer) != first {
		t.Error("another child was started")
	}
	if runtime.GOOS == "linux" {
		if environment, err := os.ReadFile(fmt.Sprintf("/proc/%d/environ", first.command.Process.Pid)); err != nil || len(environment) > 0 {
			t.Errorf("the child's environment has %d bytes; error: %v", len(environment), err)
		}
	}
}

func TestChildThatIsKilledIsReplaced(t *testing.T) {
	renderer := isolated(t, IsolatedOptions{})
	request := notesRequest(t, `{{ $_ := lookup "" "" "" "" }}fine`)
	killOnce := sync.OnceFunc(func() { renderer.pool.busy[0].stop() })
	request.Lookup = func(context.Context, string, string, string, string) (map[string]any, error) {
		killOnce()
		return nil, nil
	}
	mustRender(t, renderer, request)
	spareOf(renderer).stop()
	mustRender(t, renderer, request)
}

func TestIdleChildExits(t *testing.T) {
	renderer := isolated(t, IsolatedOptions{IdleAfter: time.Millisecond})
	var child *process
	request := notesRequest(t, `{{ lookup "" "" "" "" }}`)
	request.Lookup = func(context.Context, string, string, string, string) (map[string]any, error) {
		child = renderer.pool.busy[0]
		return nil, nil
	}
	mustRender(t, renderer, request)
	<-child.exited
	mustRender(t, renderer, request)
}

func TestCloseIsNotTheChartsFault(t *testing.T) {
	renderer := isolated(t, IsolatedOptions{Timeout: time.Hour})
	_, ended := startEndlessRender(t.Context(), t, renderer)
	renderer.Close()
	if err := <-ended; !errors.Is(err, errClosed) {
		t.Errorf("got %v", err)
	}
}
