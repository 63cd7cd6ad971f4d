package kube

import (
	"fmt"
	"io"
	"net/http"
	"strings"
)

// maxNesting is far more than values may have, so what is cut there is still refused as too deep.
const maxNesting = 1000

// LimitNesting empties whatever nests deeper than any honest object does, in listings and watches of custom
// resources. The API server stores objects right up to the depth that JSON decoders take, and a list or event
// around one passes it: one such object would fail the listing of all.
func LimitNesting(next http.RoundTripper) http.RoundTripper { return answerLimits{next: next} }

// answerLimits is LimitNesting, and can also fail an answer, or one event of a watch, that is too long.
type answerLimits struct {
	next http.RoundTripper
	// maxBytes is 0 for no limit.
	maxBytes int
}

func (l answerLimits) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := l.next.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	listing := IsListing(req, resp)
	if listing || l.maxBytes > 0 {
		watch := resp.StatusCode == http.StatusOK && isWatch(req)
		resp.Body = &limitedAnswer{ReadCloser: resp.Body, maxBytes: l.maxBytes, scan: listing || watch, watch: watch}
	}
	return resp, nil
}

func isWatch(req *http.Request) bool {
	return req.Method == http.MethodGet && req.URL.Query().Get("watch") == "true"
}

// IsListing reports whether resp is the JSON of a list or a watch, of a kind outside the core group.
func IsListing(req *http.Request, resp *http.Response) bool {
	_, path, grouped := strings.Cut(req.URL.Path, "/apis/")
	parts := strings.Split(path, "/") // GROUP/VERSION/RESOURCE, or GROUP/VERSION/namespaces/NAME/RESOURCE
	return grouped && (len(parts) == 3 || (len(parts) == 5 && parts[2] == "namespaces")) &&
		req.Method == http.MethodGet && resp.StatusCode == http.StatusOK && strings.HasPrefix(resp.Header.Get("Content-Type"), acceptObject)
}

// limitedAnswer follows JSON just far enough to know how deep it is.
type limitedAnswer struct {
	io.ReadCloser
	maxBytes    int
	scan, watch bool

	// length is that of the answer, or of the event, so far.
	length, depth   int
	quoted, escaped bool
}

func (a *limitedAnswer) Read(p []byte) (int, error) {
	for {
		n, err := a.ReadCloser.Read(p)
		if a.length += n; a.maxBytes > 0 && a.length > a.maxBytes {
			return 0, fmt.Errorf("the cluster's answer is larger than the limit of %d MiB", a.maxBytes>>20)
		}
		kept := n
		if a.scan {
			kept = a.dropTooDeep(p[:n])
		}
		if kept > 0 || n == 0 || err != nil {
			return kept, err
		}
	}
}

// dropTooDeep works in place, and returns how many bytes are left.
func (a *limitedAnswer) dropTooDeep(text []byte) (kept int) {
	for _, c := range text {
		before := a.depth
		switch {
		case a.escaped:
			a.escaped = false
		case c == '"':
			a.quoted = !a.quoted
		case a.quoted:
			a.escaped = c == '\\'
		case c == '{' || c == '[':
			a.depth++
		case c == '}' || c == ']':
			if a.depth--; a.depth == 0 && a.watch {
				a.length = 0
			}
		}
		if min(before, a.depth) < maxNesting {
			text[kept] = c
			kept++
		}
	}
	return kept
}
