package source

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"
)

// fromRepository finds a chart in an HTTP repository, by an index that is no older than since.
func (f *Fetcher) fromRepository(ctx context.Context, c *client, q query, since time.Time) (result, error) {
	list := func(ctx context.Context, previous *listing) (*listing, error) {
		return readIndex(ctx, c, q.base.JoinPath("index.yaml"), previous)
	}
	chosen, asked, err := f.choose(ctx, q.scope(), since, list, func(l *listing) (offer, error) {
		return q.versions.pick(preferPinned(l.offers[q.Name], q))
	})
	if err != nil {
		return result{}, err
	}
	location, err := archiveURL(q.base, chosen.location)
	if err != nil {
		return result{}, err
	}
	key := chartKey{scope: q.scope(), content: location.String() + " " + chosen.digest + " " + q.Digest, keyring: q.key().keyring}
	chart, err := f.loadOnce(key, func() ([]byte, error) {
		if location.Scheme == "oci" {
			return f.pullIndexed(ctx, location, chosen.version, q)
		}
		return downloadArchive(ctx, c, location, q)
	})
	return result{chart: chart, key: key, asOf: asked}, err
}

// preferPinned keeps a pinned range on its version when newer ones appear.
func preferPinned(offers []offer, q query) []offer {
	if q.Digest == "" {
		return offers
	}
	pinned := shortDigest(q.Digest)
	if i := slices.IndexFunc(offers, func(o offer) bool { return o.digest == pinned && q.versions.admits(o.version) }); i >= 0 {
		return offers[i : i+1]
	}
	return offers
}

func readIndex(ctx context.Context, c *client, location *url.URL, previous *listing) (*listing, error) {
	if previous == nil {
		previous = &listing{}
	}
	response, err := c.get(ctx, location, previous.conditions)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusNotModified {
		return &listing{offers: previous.offers, conditions: previous.conditions}, nil
	}
	if response.ContentLength > MaxIndexBytes {
		return nil, overLimit("the index", MaxIndexBytes)
	}
	offers, err := decodeIndex(response.Body)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", displayURL(location), err)
	}
	return &listing{offers: offers, conditions: conditionsFor(response.Header)}, nil
}

func conditionsFor(header http.Header) http.Header {
	if tag := header.Get("ETag"); tag != "" {
		return http.Header{"If-None-Match": {tag}}
	}
	// A date counts in seconds, so it would hide a second change within the same one.
	modified, modifiedErr := http.ParseTime(header.Get("Last-Modified"))
	sent, sentErr := http.ParseTime(header.Get("Date"))
	if modifiedErr == nil && sentErr == nil && sent.After(modified) {
		return http.Header{"If-Modified-Since": {header.Get("Last-Modified")}}
	}
	return nil
}

// archiveURL resolves a URL from an index as Helm does: a relative one keeps the repository's query.
func archiveURL(base *url.URL, location string) (*url.URL, error) {
	u, err := url.Parse(location)
	if err != nil {
		return nil, permanentf("the index gives an invalid URL for the chart")
	}
	if !u.IsAbs() {
		u = base.JoinPath("/").ResolveReference(u)
		if u.Host == base.Host && base.RawQuery != "" {
			u.RawQuery = base.RawQuery
		}
	}
	if u.Scheme == "oci" {
		return u, nil // checked as any registry is
	}
	return u, checkURL(u)
}

func checkPin(archive []byte, location *url.URL, q query) error {
	if got := digest.FromBytes(archive).String(); q.Digest != "" && got != q.Digest {
		return permanentf("%s has the digest %s, not the pinned %s", displayURL(location), got, q.Digest)
	}
	return nil
}

func downloadArchive(ctx context.Context, c *client, location *url.URL, q query) ([]byte, error) {
	data, err := c.download(ctx, location, "the chart archive", MaxArchiveBytes)
	if err != nil {
		return nil, err
	}
	if err := checkPin(data, location, q); err != nil || q.Keyrings == nil {
		return data, err
	}
	provenanceURL := *location
	provenanceURL.Path, provenanceURL.RawPath = location.Path+".prov", location.EscapedPath()+".prov"
	provenance, err := c.download(ctx, &provenanceURL, "the provenance file", maxProvenanceBytes)
	if errors.Is(err, ErrNotFound) {
		return nil, permanentf("verifying provenance: the chart is not signed: %s is missing", displayURL(&provenanceURL))
	} else if err != nil {
		return nil, err
	}
	return data, verifyProvenance(data, provenance, path.Base(location.Path), q.Keyrings)
}
