package source

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/windvane-dev/windvane/internal/source/lru"
)

const (
	// documentsTimeout bounds the download of documents that are asked for together.
	documentsTimeout = 15 * time.Second
	// documentsMaxAge is when documents, or the failure to get them, are looked at again.
	documentsMaxAge = 5 * time.Minute
)

// Document is a file that a chart refers to by its URL.
type Document struct {
	Data []byte
	// Failure says why there is no Data.
	Failure string
}

// Documents downloads and caches such files. It sends no credentials, and is safe for concurrent use.
type Documents struct {
	fetcher *Fetcher
	known   *lru.Cache[string, downloaded]
	// slots bounds the memory of the downloads under way.
	slots chan struct{}

	mu      sync.Mutex
	flights map[string]*documentsFlight
}

type downloaded struct {
	documents []Document
	at        time.Time
}

// documentsFlight is a download under way. documents may be read once done is closed.
type documentsFlight struct {
	done      chan struct{}
	documents []Document
}

// NewDocuments returns Documents with an empty cache.
func NewDocuments() *Documents {
	const cacheBytes, atOnce = 4 * MaxDocumentBytes, 8
	return &Documents{
		fetcher: NewFetcher(FetcherOptions{}), known: lru.New[string, downloaded](cacheBytes),
		slots: make(chan struct{}, atOnce), flights: map[string]*documentsFlight{},
	}
}

// Fetch returns a Document for each address, and waits for them if it must.
func (d *Documents) Fetch(ctx context.Context, addresses []string) ([]Document, error) {
	documents, under := d.look(addresses)
	if under == nil {
		return documents, nil
	}
	select {
	case <-under.done:
		return under.documents, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Poll is Fetch for callers that must never wait. It returns ErrPending meanwhile.
func (d *Documents) Poll(addresses []string) ([]Document, error) {
	documents, under := d.look(addresses)
	if under != nil {
		return nil, ErrPending
	}
	return documents, nil
}

// look returns what is known, even while that is being renewed, or else the download to wait for.
func (d *Documents) look(addresses []string) ([]Document, *documentsFlight) {
	key := digestOfParts(fmt.Appendf(nil, "%q", addresses))
	d.mu.Lock()
	defer d.mu.Unlock()
	known, found := d.known.Get(key)
	if time.Since(known.at) >= documentsMaxAge && d.flights[key] == nil {
		under := &documentsFlight{done: make(chan struct{})}
		d.flights[key] = under
		go func() { d.finish(key, under, d.download(addresses)) }()
	}
	if found {
		return known.documents, nil
	}
	return nil, d.flights[key]
}

func (d *Documents) finish(key string, under *documentsFlight, documents []Document) {
	const overhead = 1024
	size := 0
	for _, document := range documents {
		size += overhead + len(document.Data) + len(document.Failure)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.known.Add(key, downloaded{documents, time.Now()}, int64(size))
	delete(d.flights, key)
	under.documents = documents
	close(under.done)
}

func (d *Documents) download(addresses []string) []Document {
	ctx, cancel := context.WithTimeout(context.Background(), documentsTimeout)
	defer cancel()
	select {
	case d.slots <- struct{}{}:
		defer func() { <-d.slots }()
	case <-ctx.Done(): // each download then fails at once
	}
	documents, total := make([]Document, len(addresses)), 0
	for i, address := range addresses {
		data, err := d.fetcher.download(ctx, address, Auth{}, MaxDocumentBytes)
		if err == nil && total+len(data) > MaxDocumentBytes {
			err = overLimit("the sum of the documents", MaxDocumentBytes)
		}
		if err != nil {
			documents[i].Failure = fmt.Sprintf("%.300s", err)
			continue
		}
		documents[i].Data, total = data, total+len(data)
	}
	return documents
}
