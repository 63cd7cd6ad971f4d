package harness

import (
	"math/rand/v2"
	"testing"

	"github.com/windvane-dev/windvane/internal/sandbox"
)

// SuiteOn returns a suite for the cluster of a kubeconfig. Its Pods are real, so Scenario.Pods is of no use.
func SuiteOn(kubeconfig string) *Suite {
	s := &Suite{Options: sandbox.Options{Existing: kubeconfig}}
	s.namespaces.Store(rand.Int64N(1_000_000)) // an earlier run's namespaces may still be there
	return s
}

// NewSuite starts a sandbox that ends with the test, for a package whose TestMain runs another.
func NewSuite(t *testing.T) *Suite {
	t.Helper()
	s := &Suite{}
	t.Cleanup(func() {
		if s.sandbox == nil {
			return
		}
		if err := s.sandbox.Stop(); err != nil {
			t.Error(err)
		}
	})
	if err := s.start(t.Context()); err != nil {
		t.Fatal(err)
	}
	return s
}
