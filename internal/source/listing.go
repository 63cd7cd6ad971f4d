package source

import (
	"context"
	"errors"
	"net/http"
	"time"
)

// listing is what a repository's index, or a registry's tag list, offered at one moment. It is immutable.
type listing struct {
	offers map[string][]offer
	// conditions make the next request for an index conditional.
	conditions http.Header
	asked      time.Time
	// notBefore is when the source may be asked again.
	notBefore time.Time
}

func (l *listing) size() (bytes int64) {
	const chartBytes = 64
	for name, offers := range l.offers {
		bytes += int64(chartBytes + len(name) + offerBytes*cap(offers))
		for _, o := range offers {
			bytes += int64(len(o.version) + len(o.location) + len(o.digest))
		}
	}
	return bytes + 1024
}

// lister reads a listing. It is given the previous one, or nil.
type lister func(ctx context.Context, previous *listing) (*listing, error)

// choose picks a version from a listing that is no older than since. If a cached listing lacks the version, it
// reads one that is younger than the request, so a chart that was published just before is found.
func (f *Fetcher) choose(ctx context.Context, key string, since time.Time, list lister, pick func(*listing) (offer, error)) (offer, time.Time, error) {
	began := time.Now()
	for {
		current, err := f.listingSince(ctx, key, since, list)
		if err != nil {
			return offer{}, began, err
		}
		chosen, err := pick(current)
		if !errors.Is(err, ErrNotFound) || !current.asked.Before(began) {
			return chosen, current.asked, err
		}
		since = began
	}
}

func (f *Fetcher) listingSince(ctx context.Context, key string, since time.Time, list lister) (*listing, error) {
	for {
		if cached, ok := f.listings.Get(key); ok && !cached.asked.Before(since) {
			return cached, nil
		}
		read, err, _ := f.listingFlights.Do(key, func() (any, error) { return f.refreshListing(ctx, key, since, list) })
		if err != nil {
			return nil, err
		}
		// A flight that began before since may have missed what is wanted.
		if current := read.(*listing); !current.asked.Before(since) {
			return current, nil
		}
	}
}

func (f *Fetcher) refreshListing(ctx context.Context, key string, since time.Time, list lister) (*listing, error) {
	previous, ok := f.listings.Get(key)
	if ok && !previous.asked.Before(since) {
		return previous, nil
	}
	if ok {
		select {
		case <-time.After(time.Until(previous.notBefore)):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	asked := time.Now()
	current, err := list(ctx, previous)
	if err != nil {
		return nil, err
	}
	// An index that is slow to read is read less often.
	const restFactor, longestRest = 4, 30 * time.Second
	current.asked = asked
	current.notBefore = asked.Add(max(f.options.RefreshFloor, min(restFactor*time.Since(asked), longestRest)))
	f.listings.Add(key, current, current.size())
	return current, nil
}
