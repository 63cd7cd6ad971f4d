package source

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"time"
)

// DefaultMaxAge is how old an index or tag list may be for a range, when the Ref does not say.
const DefaultMaxAge = 5 * time.Minute

// Ref names a chart in an HTTP repository or an OCI registry.
type Ref struct {
	// Repo is https://host/path, http://host/path or oci://host/path.
	Repo string
	Name string
	// Version is exact, a semver range, or empty for the newest stable version.
	Version string
	// Digest optionally pins the SHA-256 of the archive (HTTP) or of the manifest (OCI).
	Digest string
	Auth   Auth
	// Keyrings hold OpenPGP public keys. If there are any, the chart's provenance must be signed by one of them.
	Keyrings [][]byte
	// MaxAge is how old an index or tag list may be when Version is a range.
	MaxAge time.Duration
	// RegistryLogin, if set, gives the Docker configuration for a registry that an index points to. Only a command
	// may set it: the cache does not tell two of them apart.
	RegistryLogin func(ctx context.Context, host string) ([]byte, error)
}

// requestKey holds all that decides an answer. It includes the credentials, so an answer is never served to others.
type requestKey struct {
	repo, name, version, digest, auth, keyring string
	artifact                                   bool
}

func (r Ref) key() requestKey {
	key := requestKey{repo: r.Repo, name: r.Name, version: r.Version, digest: r.Digest, auth: r.Auth.identity()}
	if r.Keyrings != nil {
		key.keyring = digestOfParts(r.Keyrings...)
	}
	return key
}

// query is a Ref that has been checked.
type query struct {
	Ref
	base     *url.URL // https for a registry; never with a login
	oci      bool
	versions versionQuery
}

var sha256Pin = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)

func (r Ref) parse() (q query, err error) {
	q.Ref = r
	if q.base, err = parseURL(r.Repo); err != nil {
		return q, err
	}
	q.oci = q.base.Scheme == "oci"
	if q.oci {
		q.base.Scheme = "https"
	}
	if err := checkURL(q.base); err != nil {
		return q, err
	}
	if user := q.base.User; user != nil && r.Auth.Username == "" {
		q.Auth.Username = user.Username()
		q.Auth.Password, _ = user.Password()
	}
	q.base.User = nil
	q.base.Path, q.base.RawPath = strings.TrimRight(q.base.Path, "/"), strings.TrimRight(q.base.RawPath, "/")
	if r.Name == "" {
		return q, permanentf("the chart has no name")
	}
	if r.Digest != "" {
		q.Digest = digestPrefix + strings.TrimPrefix(strings.ToLower(r.Digest), digestPrefix)
		if !sha256Pin.MatchString(q.Digest) {
			return q, permanentf("the digest %q is not sha256: and 64 hexadecimal digits", r.Digest)
		}
	}
	q.MaxAge = cmp.Or(r.MaxAge, DefaultMaxAge)
	q.versions, err = parseVersionQuery(r.Version)
	return q, err
}

func parseURL(text string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimSpace(text))
	if err != nil || u.Scheme == "" || u.Opaque != "" {
		// The parser's message quotes the URL, which can hold a password.
		return nil, permanentf("the chart's source is not a URL such as https://host/path or oci://host/path")
	}
	return u, nil
}

// scope names the source as these credentials see it.
func (q query) scope() string {
	return fmt.Sprint(q.oci, " ", q.base, " ", q.Auth.identity())
}

func (q query) String() string {
	shown := *q.base
	if q.oci {
		shown.Scheme = "oci"
	}
	return fmt.Sprintf("chart %s from %s", strings.TrimSpace(q.Name+" "+q.Version), displayURL(&shown))
}
