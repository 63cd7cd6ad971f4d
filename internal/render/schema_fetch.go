package render

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"slices"

	"github.com/windvane-dev/windvane/internal/source"
)

// The limits on what the schemas of one render fetch. What lies beyond goes unchecked.
const (
	MaxSchemaDocuments = 200
	// MaxSchemaDepth is how long a chain of documents that refer to one another may be.
	MaxSchemaDepth = 8
)

// fetchFunc returns a Document for each address. Its error is a passing one.
type fetchFunc func(ctx context.Context, addresses []string) ([]source.Document, error)

// remoteSchemas holds the documents that the schemas of one render refer to by URL.
type remoteSchemas struct {
	documents map[string]source.Document
	// wanted are those that a schema has referred to since the last fetch, and that are not known yet.
	wanted       map[string]bool
	depth, bytes int
	// unchecked says, by address, why a reference accepts any value.
	unchecked map[string]string
}

func newRemoteSchemas() *remoteSchemas {
	return &remoteSchemas{documents: map[string]source.Document{}, wanted: map[string]bool{}, unchecked: map[string]string{}}
}

// has reports whether a document is at hand, and otherwise notes that it is wanted, or why it cannot be had.
func (r *remoteSchemas) has(target *url.URL) bool {
	address := withoutFragment(target)
	document, known := r.documents[address]
	switch {
	case known && document.Failure == "":
		return true
	case known:
		r.unchecked[address] = document.Failure
	case r.wanted[address]:
	case target.Scheme != "http" && target.Scheme != "https":
		r.unchecked[address] = "only http and https addresses are fetched"
	case len(r.documents)+len(r.wanted) >= MaxSchemaDocuments || r.depth >= MaxSchemaDepth || r.bytes >= source.MaxDocumentBytes:
		r.unchecked[address] = fmt.Sprintf("it lies beyond the limit of %d documents, %d deep, and %d MiB", MaxSchemaDocuments, MaxSchemaDepth, source.MaxDocumentBytes>>20)
	default:
		r.wanted[address] = true
	}
	return false
}

func (r *remoteSchemas) fetchWanted(ctx context.Context, fetch fetchFunc) error {
	addresses := slices.Sorted(maps.Keys(r.wanted))
	documents, err := fetch(ctx, addresses)
	if err != nil {
		return err
	}
	for i, document := range documents {
		r.documents[addresses[i]] = document
		r.bytes += len(document.Data)
	}
	r.depth++
	clear(r.wanted)
	return nil
}

// discard takes a document for one that could not be had. The cause is left out: it may quote the page, which may be
// anything that the controller can reach.
func (r *remoteSchemas) discard(address string) {
	r.documents[address] = source.Document{Failure: "it is not a JSON schema that has what is referred to"}
}

func (r *remoteSchemas) warnings() (warnings []string) {
	const shown = 5
	addresses := slices.Sorted(maps.Keys(r.unchecked))
	for _, address := range addresses[:min(len(addresses), shown)] {
		warnings = append(warnings, fmt.Sprintf("The values were not checked against the schema at %.300s: %s.", withoutSecrets(address), r.unchecked[address]))
	}
	if more := len(addresses) - shown; more > 0 {
		warnings = append(warnings, fmt.Sprintf("The values were not checked against %d more schemas.", more))
	}
	return warnings
}

func withoutSecrets(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return "an invalid address"
	}
	u.User, u.RawQuery = nil, ""
	return u.String()
}
