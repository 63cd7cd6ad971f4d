package source

import (
	"cmp"
	"context"
	_ "crypto/sha512" // for go-digest: source-controller can be set to SHA-384 or SHA-512
	"fmt"
	"net/url"
	"sync"
	"time"

	"github.com/opencontainers/go-digest"
	"golang.org/x/sync/singleflight"

	"github.com/windvane-dev/windvane/internal/source/lru"
)

// FetcherOptions tune a Fetcher. The zero value gives the defaults.
type FetcherOptions struct {
	// CacheBytes bounds the loaded charts that are kept. The default is 64 MiB.
	CacheBytes int64
	// Timeout bounds one fetch, from index to archive. The default is 5 minutes.
	Timeout time.Duration
	// RefreshFloor is the least time between two reads of an index or tag list, and the first delay after a
	// failure. The default is 1 second.
	RefreshFloor time.Duration
}

// Fetcher fetches charts and caches them. It is safe for concurrent use.
type Fetcher struct {
	options FetcherOptions

	charts         *lru.Cache[chartKey, *Chart]
	chartFlights   singleflight.Group
	listings       *lru.Cache[string, *listing]
	listingFlights singleflight.Group
	clients        *lru.Cache[string, *client]
	// unpacking admits one archive at a time, which bounds the memory that a burst of fetches takes.
	unpacking sync.Mutex

	mu      sync.Mutex
	answers *lru.Cache[requestKey, *answer]
	flights map[requestKey]*flight
}

// chartKey names a cached chart: its content, who could read it, and what it was verified against.
type chartKey struct{ scope, content, keyring string }

// NewFetcher returns a Fetcher with empty caches.
func NewFetcher(options FetcherOptions) *Fetcher {
	const clients, answers = 256, 20_000
	options.CacheBytes = cmp.Or(options.CacheBytes, 64*mib)
	options.Timeout = cmp.Or(options.Timeout, 5*time.Minute)
	options.RefreshFloor = cmp.Or(options.RefreshFloor, time.Second)
	return &Fetcher{
		options:  options,
		charts:   lru.New[chartKey, *Chart](options.CacheBytes),
		listings: lru.New[string, *listing](MaxListingBytes),
		clients:  lru.New[string, *client](clients),
		answers:  lru.New[requestKey, *answer](answers),
		flights:  map[requestKey]*flight{},
	}
}

// Fetch returns the chart that ref names, and waits for the source if it must.
func (f *Fetcher) Fetch(ctx context.Context, ref Ref) (*Chart, error) {
	return f.await(ctx, f.chartRequest(ref))
}

// Download returns the file at a URL, such as a chart archive or values that a command names. Nothing is cached.
func (f *Fetcher) Download(ctx context.Context, address string, a Auth) ([]byte, error) {
	return f.download(ctx, address, a, MaxArchiveBytes)
}

func (f *Fetcher) download(ctx context.Context, address string, a Auth, limit int64) (data []byte, err error) {
	location, err := parseURL(address)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, f.options.Timeout)
	defer cancel()
	_, err = f.withClient(ctx, location, a, func(c *client) (_ result, err error) {
		data, err = c.download(ctx, location, "the file", limit)
		return result{}, err
	})
	return data, err
}

// Poll is Fetch for callers that must never wait. A known answer returns at once. Otherwise Poll starts the fetch,
// returns ErrPending, and calls wake, from another goroutine, when the fetch ends.
//
// An answer that is due to be looked at again (a range older than MaxAge, or a failure past its backoff) is still
// returned while that happens, and wake is called if it changes or is due again early. Only a call to Poll starts a
// fetch: poll again later after a failure, and for a range after NextLook.
func (f *Fetcher) Poll(ref Ref, wake func()) (*Chart, error) {
	return f.poll(f.chartRequest(ref), wake)
}

// NextLook returns how long the answer for a range still holds or, if a new one is awaited, how long that will.
func (f *Fetcher) NextLook(ref Ref) time.Duration {
	f.mu.Lock()
	defer f.mu.Unlock()
	maxAge := cmp.Or(ref.MaxAge, DefaultMaxAge)
	if left := maxAge - time.Since(f.answerFor(ref.key()).asOf); left > 0 {
		return left
	}
	return maxAge
}

// LastError returns why the latest fetch of ref failed, if it did. Poll may be giving an earlier chart meanwhile.
func (f *Fetcher) LastError(ref Ref) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.answerFor(ref.key()).err
}

// PollArtifact is Poll for the chart in an artifact of Flux's source-controller, which is checked by its digest.
func (f *Fetcher) PollArtifact(url, digest string, wake func()) (*Chart, error) {
	return f.poll(f.artifactRequest(url, digest), wake)
}

func (f *Fetcher) chartRequest(ref Ref) request {
	q, err := ref.parse()
	if err != nil {
		return request{invalid: err}
	}
	r := request{key: ref.key()}
	if !q.versions.exact && q.Digest == "" {
		r.maxAge = q.MaxAge
	}
	r.fetch = func(ctx context.Context, since time.Time) (result, error) {
		from := f.fromRepository
		if q.oci {
			from = f.fromRegistry
		}
		found, err := f.withClient(ctx, q.base, q.Auth, func(c *client) (result, error) { return from(ctx, c, q, since) })
		if err != nil {
			return found, fmt.Errorf("%s: %w", q, err)
		}
		return found, nil
	}
	return r
}

func (f *Fetcher) artifactRequest(address, wanted string) request {
	location, err := parseURL(address)
	if err == nil {
		err = checkURL(location)
	}
	if err != nil {
		return request{invalid: err}
	}
	expected, err := digest.Parse(wanted)
	if err != nil {
		return request{invalid: permanentf("the artifact's digest %q: %w", wanted, err)}
	}
	fetch := func(ctx context.Context, _ time.Time) (result, error) {
		return f.withClient(ctx, location, Auth{}, func(c *client) (result, error) {
			// Flux gives each release a URL of its own for the same archive. Whoever can name the digest to the
			// same server shares it.
			key := chartKey{scope: originOf(location), content: wanted}
			chart, err := f.loadOnce(key, func() ([]byte, error) { return downloadArtifact(ctx, c, location, expected) })
			return result{chart: chart, key: key}, err
		})
	}
	return request{key: requestKey{repo: address, digest: wanted, artifact: true}, fetch: fetch}
}

func downloadArtifact(ctx context.Context, c *client, location *url.URL, expected digest.Digest) ([]byte, error) {
	data, err := c.download(ctx, location, "the chart archive", MaxArchiveBytes)
	if err != nil {
		return nil, err
	}
	if got := expected.Algorithm().FromBytes(data); got != expected {
		return nil, permanentf("the artifact %s has the digest %s, not %s", displayURL(location), got, expected)
	}
	return data, nil
}

// withClient runs use with the client for this source and these credentials, and keeps them out of its error.
func (f *Fetcher) withClient(ctx context.Context, base *url.URL, a Auth, use func(*client) (result, error)) (result, error) {
	key := originOf(base) + " " + a.identity()
	c, ok := f.clients.Get(key)
	if !ok {
		var err error
		if c, err = newClient(ctx, base, a); err != nil {
			return result{}, err
		}
		f.clients.Add(key, c, 1)
	}
	found, err := use(c)
	if err != nil {
		return result{}, c.mask(err)
	}
	return found, nil
}

// loadOnce returns the cached chart, or downloads and loads it once for all who ask meanwhile.
func (f *Fetcher) loadOnce(key chartKey, download func() ([]byte, error)) (*Chart, error) {
	loaded, err, _ := f.chartFlights.Do(fmt.Sprintf("%q", key), func() (any, error) {
		if chart, ok := f.charts.Get(key); ok {
			return chart, nil
		}
		data, err := download()
		if err != nil {
			return nil, err
		}
		f.unpacking.Lock()
		defer f.unpacking.Unlock()
		chart, err := LoadArchive(data)
		if err != nil {
			return nil, err
		}
		f.charts.Add(key, chart, chart.size)
		return chart, nil
	})
	if err != nil {
		return nil, err
	}
	return loaded.(*Chart), nil
}
