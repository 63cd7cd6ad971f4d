package source

import (
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// refusingOnce is a host that refuses its first request, and notes when each came.
type refusingOnce struct {
	status int
	header http.Header
	began  time.Time
	came   []time.Duration
}

func (h *refusingOnce) RoundTrip(*http.Request) (*http.Response, error) {
	if h.came = append(h.came, time.Since(h.began)); len(h.came) == 1 {
		return &http.Response{StatusCode: h.status, Header: h.header, Body: http.NoBody}, nil
	}
	return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
}

func TestAHostIsLeftAloneForAsLongAsItAsks(t *testing.T) {
	const serversNow = "Sun, 06 Nov 1994 08:49:00 GMT"
	for text, want := range map[string]time.Duration{
		"5": 5 * time.Second, "120": 2 * time.Minute, "4294967295": longestPause,
		"Sun, 06 Nov 1994 08:49:07 GMT": 7 * time.Second, "Sun, 06 Nov 1994 08:50:00 GMT": time.Minute,
		"Sun, 06 Nov 1994 08:00:00 GMT": 0, "-5": 0, "soon": 0, "": 0,
	} {
		for _, status := range []int{http.StatusTooManyRequests, http.StatusServiceUnavailable} {
			synctest.Test(t, func(t *testing.T) {
				host := &refusingOnce{status: status, header: http.Header{"Retry-After": {text}, "Date": {serversNow}}, began: time.Now()}
				transport, failures := paced(host), 0
				for ; ; time.Sleep(time.Second) {
					response, err := transport.RoundTrip(must(http.NewRequestWithContext(t.Context(), http.MethodGet, "https://charts.invalid/", nil)))
					if err == nil {
						check(t, response.Body.Close())
						break
					}
					failures++
				}
				if again := host.came[1].Truncate(time.Second); again != want || (failures > 0) != (want > longestWait) {
					t.Errorf("%d with Retry-After %q: asked again after %s and %d failures, want %s", status, text, again, failures, want)
				}
			})
		}
	}
}

func TestAPassingRefusalDoesNotFailAFetch(t *testing.T) {
	eachSource(t, func(t *testing.T, s *testSource) {
		s.add("1.0.0")
		var requests atomic.Int64
		s.setIntercept(func(w http.ResponseWriter, _ *http.Request) bool {
			refuse := slices.Contains([]int64{1, 3}, requests.Add(1))
			if refuse {
				w.WriteHeader(http.StatusBadGateway)
			}
			return refuse
		})
		wantVersion(t, quickFetcher(), s.at("1.x"), "1.0.0")
	})
}

func TestALongPauseHoldsForEveryChartOfTheSource(t *testing.T) {
	eachSource(t, func(t *testing.T, s *testSource) {
		s.setIntercept(func(w http.ResponseWriter, _ *http.Request) bool {
			w.Header().Set("Retry-After", "600")
			w.WriteHeader(http.StatusTooManyRequests)
			return true
		})
		f := quickFetcher()
		for _, version := range []string{"1.0.0", "2.x", "1.0.0"} {
			wantFailure(t, f, s.at(version), passing, "not asked again before")
		}
		if got := s.count("/"); got != 1 {
			t.Errorf("the source got %d requests", got)
		}
	})
}
