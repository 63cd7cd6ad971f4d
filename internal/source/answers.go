package source

import (
	"context"
	"time"

	"github.com/windvane-dev/windvane/internal/bound"
)

const (
	longestBackoff          = 30 * time.Second
	longestPermanentBackoff = 5 * time.Minute
	// handoverTime is how long a fetched chart is held for callers that were woken, whatever the cache drops.
	handoverTime = time.Minute
)

// request is one thing to fetch.
type request struct {
	key     requestKey
	invalid error
	// maxAge is how long an answer holds; 0 is for ever.
	maxAge time.Duration
	// fetch may use an index or tag list that was read since the given time.
	fetch func(ctx context.Context, since time.Time) (result, error)
}

type result struct {
	chart *Chart
	key   chartKey
	asOf  time.Time
}

// answer is what is known of a request. Fetcher.mu guards it.
type answer struct {
	// key names the chart that was last found. The chart itself belongs to the bounded cache.
	key  chartKey
	asOf time.Time
	// handover holds the chart until a caller has had it, so that a cache that is too small still lets each
	// caller make progress.
	handover *Chart

	err      error
	failures int
	retryAt  time.Time
}

// flight is a fetch under way. chart and err may be read once done is closed.
type flight struct {
	// pending callers have no answer yet; served callers were given the old one.
	pending, served []func()
	began           time.Time
	done            chan struct{}
	chart           *Chart
	err             error
}

func (f *Fetcher) poll(r request, wake func()) (*Chart, error) {
	if r.invalid != nil {
		return nil, r.invalid
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	known := f.answerFor(r.key)
	chart, err := f.read(known)
	switch {
	case chart == nil && err == nil:
		under := f.start(r, known)
		under.pending = append(under.pending, wake)
		return nil, ErrPending
	case known.isDue(r) && !time.Now().Before(known.retryAt):
		under := f.start(r, known)
		under.served = append(under.served, wake)
	}
	return chart, err
}

func (f *Fetcher) await(ctx context.Context, r request) (*Chart, error) {
	if r.invalid != nil {
		return nil, r.invalid
	}
	f.mu.Lock()
	known := f.answerFor(r.key)
	if chart, _ := f.read(known); chart != nil && !known.isDue(r) {
		f.mu.Unlock()
		return chart, nil
	}
	under := f.start(r, known)
	f.mu.Unlock()
	select {
	case <-under.done:
		return under.chart, under.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (f *Fetcher) answerFor(key requestKey) *answer {
	known, ok := f.answers.Get(key)
	if !ok {
		known = &answer{}
		f.answers.Add(key, known, 1)
	}
	return known
}

func (a *answer) isDue(r request) bool {
	return a.err != nil || r.maxAge != 0 && time.Since(a.asOf) >= r.maxAge
}

// read returns what to tell a caller, or nothing at all. A source that is down does not take away the chart that
// it gave before.
func (f *Fetcher) read(known *answer) (*Chart, error) {
	if IsPermanent(known.err) {
		return nil, known.err
	}
	if chart := known.handover; chart != nil {
		known.handover = nil
		f.charts.Add(known.key, chart, chart.size)
		return chart, nil
	}
	if chart, ok := f.charts.Get(known.key); ok {
		return chart, nil
	}
	return nil, known.err
}

// start returns the flight for r, and begins one if there is none.
func (f *Fetcher) start(r request, known *answer) *flight {
	if under, ok := f.flights[r.key]; ok {
		return under
	}
	var since time.Time
	if known.err != nil {
		since = time.Now() // the cached index may be what is wrong
	} else if r.maxAge != 0 {
		since = time.Now().Add(-r.maxAge)
	}
	under := &flight{began: time.Now(), done: make(chan struct{})}
	f.flights[r.key] = under
	go func() {
		ctx, cancel := context.WithTimeout(context.Background(), f.options.Timeout)
		defer cancel()
		found, err := r.fetch(ctx, since)
		for _, wake := range f.finish(r.key, under, found, err) {
			if wake != nil {
				wake()
			}
		}
	}()
	return under
}

// finish records how a flight ended, and returns whom to wake.
func (f *Fetcher) finish(key requestKey, under *flight, found result, err error) []func() {
	f.mu.Lock()
	defer f.mu.Unlock()
	defer close(under.done)
	delete(f.flights, key)
	known := f.answerFor(key)
	oldChart, oldErr := f.read(known)
	if err != nil {
		known.fail(err, f.options.RefreshFloor)
		under.chart, under.err = f.read(known)
	} else {
		*known = answer{key: found.key, asOf: found.asOf}
		under.chart = found.chart
		if len(under.pending)+len(under.served) > 0 {
			f.holdForHandover(known, found.chart)
		}
	}
	// An answer from a listing that was read for someone else is due sooner than its callers reckon.
	dueEarly := err == nil && !found.asOf.IsZero() && under.began.Sub(found.asOf) > f.options.RefreshFloor
	if !dueEarly && summary(oldChart, oldErr) == summary(under.chart, under.err) {
		return under.pending
	}
	return append(under.pending, under.served...)
}

func (f *Fetcher) holdForHandover(known *answer, chart *Chart) {
	known.handover = chart
	time.AfterFunc(handoverTime, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		known.handover = nil
	})
}

func (a *answer) fail(err error, firstDelay time.Duration) {
	longest := longestBackoff
	if IsPermanent(err) {
		longest = longestPermanentBackoff
	}
	a.failures++
	a.err, a.retryAt = err, time.Now().Add(bound.Doubling(firstDelay, longest, a.failures))
}

// summary is equal for two answers that a caller need not tell apart.
func summary(chart *Chart, err error) string {
	switch {
	case chart != nil:
		return chart.Digest
	case err != nil:
		return err.Error()
	}
	return ""
}
