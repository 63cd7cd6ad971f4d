package main

import (
	"slices"
	"testing"
)

func TestARowComparesMediansWithTheBestPeer(t *testing.T) {
	contenders := []contender{{name: "windvane", role: subject}, {name: "slow", role: peer}, {name: "fast", role: peer}, {name: "floor", role: floor}}
	results := map[string][]result{
		"windvane": {{installWall: 9, peakMemory: 50, restartRequests: 1}, {installWall: 2}, {installWall: 1}},
		"slow":     {{installWall: 20, peakMemory: 200}},
		"fast":     {{installWall: 6}, {installWall: 8}},
		"floor":    {{installWall: 1}},
	}
	for f, want := range map[figure][]string{
		installWall:     {"2.00", "20.00", "7.00", "1.00", "3.5x"},
		peakMemory:      {"50.00", "200.00", "-", "-", "4.0x"},
		restartRequests: {"1.00", "-", "-", "-", "-"},
	} {
		if got := row(f, contenders, results)[1:]; !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", f, got, want)
		}
	}
}
