package harness

import (
	"context"
	"fmt"
	"time"

	"github.com/windvane-dev/windvane/internal/sandbox"
	"github.com/windvane-dev/windvane/internal/sandbox/proxy"
)

const consistentlyInterval = 200 * time.Millisecond

// Eventually calls check until it returns nil. Its error should say what it saw: the last one is
// shown if patience runs out.
func (s *Scenario) Eventually(what string, check func() error) {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), s.Patience)
	defer cancel()
	if err := sandbox.Poll(ctx, func(context.Context) error { return check() }); err != nil {
		s.t.Fatalf("waiting %s for %s: %v", s.Patience, what, err)
	}
}

// Consistently ends the test if check returns an error at any time in the given period.
func (s *Scenario) Consistently(what string, period time.Duration, check func() error) {
	s.t.Helper()
	for start := time.Now(); ; time.Sleep(consistentlyInterval) {
		elapsed := time.Since(start)
		if err := check(); err != nil {
			s.t.Fatalf("%s did not hold after %s: %v", what, elapsed.Round(time.Millisecond), err)
		}
		if elapsed >= period {
			return
		}
	}
}

// Equal returns an error that shows both values unless they are equal: a check for Eventually or Must.
func Equal[T comparable](got, want T) error {
	if got != want {
		return fmt.Errorf("got %v, want %v", got, want)
	}
	return nil
}

// AwaitStarts waits until at least n Pods of the named Job or other workload have started.
func (s *Scenario) AwaitStarts(name string, n int) {
	s.t.Helper()
	s.Eventually(fmt.Sprintf("start %d of %s", n, name), func() error {
		if s.Pods.Starts(name) < n {
			return fmt.Errorf("starts: %v", s.Pods.StartsByName())
		}
		return nil
	})
}

// WantStarts checks how many Pods of the named Job or other workload have started.
func (s *Scenario) WantStarts(name string, want int) {
	s.t.Helper()
	if got := s.Pods.Starts(name); got != want {
		s.t.Fatalf("%s started %d times, want %d; all starts: %v", name, got, want, s.Pods.StartsByName())
	}
}

// AwaitHit waits until a fault has taken effect.
func (s *Scenario) AwaitHit(rule *proxy.Rule) {
	s.t.Helper()
	s.Eventually("the fault to take effect", func() error { return Equal(min(rule.Hits(), 1), 1) })
}
