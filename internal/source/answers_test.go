package source

import (
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"
)

// pollUntilWoken expects ErrPending, and returns the answer that follows the wake-up.
func pollUntilWoken(t *testing.T, f *Fetcher, ref Ref, meanwhile func()) (*Chart, error) {
	t.Helper()
	woken := make(chan struct{})
	if _, err := f.Poll(ref, func() { close(woken) }); !errors.Is(err, ErrPending) {
		t.Fatalf("the first poll gave %v", err)
	}
	meanwhile()
	<-woken
	return f.Poll(ref, func() {})
}

func TestPollDoesNotWaitForASlowSource(t *testing.T) {
	s, release := newRepository(t), make(chan struct{})
	s.add("1.0.0")
	s.setIntercept(func(http.ResponseWriter, *http.Request) bool { <-release; return false })
	_, err := pollUntilWoken(t, quickFetcher(), s.at("1.0.0"), func() { close(release) })
	check(t, err)
}

func TestFailureIsCachedDuringItsBackoff(t *testing.T) {
	s, f := newRepository(t), NewFetcher(FetcherOptions{RefreshFloor: time.Hour})
	s.goDown()
	_, err := pollUntilWoken(t, f, s.at("1.0.0"), func() {})
	wantError(t, err, passing, "503")
	asked := s.count("index.yaml")
	_, err = f.Poll(s.at("1.0.0"), nil)
	wantError(t, err, passing, "503")
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.flights) != 0 || s.count("index.yaml") != asked {
		t.Error("the source was asked again")
	}
}

func TestPollRecoversFromAFailure(t *testing.T) {
	eachSource(t, func(t *testing.T, s *testSource) {
		f, ref, woken := NewFetcher(FetcherOptions{RefreshFloor: time.Nanosecond}), s.at("1.0.0"), make(chan struct{})
		wantFailure(t, f, ref, passing, "not found")
		s.add("1.0.0")
		_, err := f.Poll(ref, func() { close(woken) })
		wantError(t, err, passing, "not found")
		<-woken
		must(f.Poll(ref, nil))
	})
}

func TestStaleRangeIsServedWhileItIsRefreshed(t *testing.T) {
	eachSource(t, func(t *testing.T, s *testSource) {
		s.add("1.0.0")
		f, ref := NewFetcher(FetcherOptions{RefreshFloor: time.Nanosecond}), s.at("1.x")
		ref.MaxAge = time.Nanosecond
		old := wantVersion(t, f, ref, "1.0.0")
		needless := func() { t.Error("woken though nothing changed") }
		for _, event := range []func(){func() {}, s.goDown, func() { s.setIntercept(nil) }} {
			event()
			if must(f.Poll(ref, needless)) != old || wantVersion(t, f, ref, "1.0.0") != old {
				t.Fatal("the chart was loaded again")
			}
		}

		s.add("1.1.0")
		woken := make(chan struct{})
		if must(f.Poll(ref, func() { close(woken) })) != old {
			t.Fatal("Poll waited for the source")
		}
		<-woken
		if got := must(f.Poll(ref, func() {})).Helm.Metadata.Version; got != "1.1.0" {
			t.Errorf("after the wake-up, got %s", got)
		}
	})
}

// age makes a range's answer and its repository's index older.
func age(f *Fetcher, ref Ref, answerBy, listingBy time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	known := f.answerFor(ref.key())
	known.asOf = known.asOf.Add(-answerBy)
	cached, _ := f.listings.Get(must(ref.parse()).scope())
	cached.asked = cached.asked.Add(-listingBy)
}

func TestARangeIsDueWhenItsIndexIsOldWhoeverReadThat(t *testing.T) {
	s, f := newRepository(t), quickFetcher()
	s.add("1.0.0")
	ref := s.at("1.x")
	ref.MaxAge = time.Hour
	wantNextLook := func(want time.Duration) {
		t.Helper()
		if got := f.NextLook(ref).Round(10 * time.Minute); got != want {
			t.Errorf("the next look is in %s, not %s", got, want)
		}
	}
	wantVersion(t, f, ref, "1.0.0")
	age(f, ref, 40*time.Minute, 0)
	wantNextLook(20 * time.Minute)

	age(f, ref, 40*time.Minute, 50*time.Minute) // another range has had the index read since
	woken := make(chan struct{})
	must(f.Poll(ref, func() { close(woken) }))
	select {
	case <-woken:
	case <-time.After(time.Minute):
		t.Fatal("the caller was not told that its answer is due early")
	}
	wantNextLook(10 * time.Minute)
}

func TestCacheThatIsTooSmallStillLetsEveryCallerThrough(t *testing.T) {
	s, f := newRepository(t), NewFetcher(FetcherOptions{CacheBytes: 1, RefreshFloor: time.Millisecond})
	const charts = 5
	woken := make(chan struct{}, charts)
	for i := range charts {
		s.add(fmt.Sprint("1.0.", i))
		if _, err := f.Poll(s.at(fmt.Sprint("1.0.", i)), func() { woken <- struct{}{} }); !errors.Is(err, ErrPending) {
			t.Fatal(err)
		}
	}
	for range charts {
		<-woken
	}
	for i := range charts {
		_, err := f.Poll(s.at(fmt.Sprint("1.0.", i)), nil)
		check(t, err)
	}
	if f.charts.Len() != 1 {
		t.Errorf("the cache holds %d charts", f.charts.Len())
	}
	_, err := pollUntilWoken(t, f, s.at("1.0.0"), func() {})
	check(t, err)
}
