package importer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/windvane-dev/windvane/internal/bound"
	"github.com/windvane-dev/windvane/internal/cli/helmargs"
	"github.com/windvane-dev/windvane/internal/record"
	"github.com/windvane-dev/windvane/internal/source"
)

// repository is one that may hold a release's chart.
type repository struct {
	helmargs.Repository
	// catalog reads the index once. It is nil for a registry, which has none.
	catalog func() (source.Catalog, error)
}

// shelf finds the repositories that have a chart, since a record does not name its own.
type shelf struct {
	fetcher      *source.Fetcher
	repositories []*repository

	mu sync.Mutex
	// failures holds why a repository could not be searched, by its URL.
	failures map[string]error
}

func newShelf(ctx context.Context, fetcher *source.Fetcher, known []helmargs.Repository) *shelf {
	s := &shelf{fetcher: fetcher, failures: map[string]error{}}
	for _, given := range known {
		r := &repository{Repository: given}
		r.takeLoginFromURL()
		if !strings.HasPrefix(r.URL, "oci://") {
			r.catalog = sync.OnceValues(func() (source.Catalog, error) { return fetcher.Catalog(ctx, r.URL, r.Auth) })
		}
		s.repositories = append(s.repositories, r)
	}
	return s
}

// takeLoginFromURL keeps a password, or a token in the query, out of all that is printed.
func (r *repository) takeLoginFromURL() {
	address, err := url.Parse(r.URL)
	if err != nil {
		r.URL, r.Unusable = "a repository", errors.New("its address is no URL")
		return
	}
	if user := address.User; user != nil {
		r.Auth.Username = user.Username()
		r.Auth.Password, _ = user.Password()
	}
	if address.RawQuery != "" {
		r.Unusable = errors.New("its URL has a query, which may be a secret")
	}
	address.User, address.RawQuery = nil, ""
	r.URL = address.String()
}

func (s *shelf) search(ctx context.Context, chart record.ChartName) []*repository {
	found, _ := bound.Map(s.repositories, func(r *repository) (*repository, error) {
		has, err := s.has(ctx, r, chart)
		if err != nil {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.failures[r.URL] = err
		}
		if !has {
			return nil, nil
		}
		return r, nil
	})
	return slices.DeleteFunc(found, func(r *repository) bool { return r == nil })
}

func (s *shelf) has(ctx context.Context, r *repository, chart record.ChartName) (bool, error) {
	if r.Unusable != nil {
		return false, r.Unusable
	} else if r.catalog != nil {
		catalog, err := r.catalog()
		return catalog.Offers(chart.Name, chart.Version), err
	}
	_, err := s.fetcher.Fetch(ctx, source.Ref{Repo: r.URL, Name: chart.Name, Version: chart.Version, Auth: r.Auth})
	if errors.Is(err, source.ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}

func (s *shelf) warnings() (warnings []string) {
	for _, address := range slices.Sorted(maps.Keys(s.failures)) {
		warnings = append(warnings, fmt.Sprintf("Cannot search %s: %v.", address, s.failures[address]))
	}
	return warnings
}

// login returns the data of the Secret that a Release needs for the repository, if it needs one.
func (r *repository) login() map[string][]byte {
	data := map[string][]byte{
		corev1.BasicAuthUsernameKey: []byte(r.Auth.Username), corev1.BasicAuthPasswordKey: []byte(r.Auth.Password),
		corev1.DockerConfigJsonKey: r.Auth.DockerConfigJSON, "ca.crt": r.Auth.CA, corev1.TLSCertKey: r.Auth.Cert, corev1.TLSPrivateKeyKey: r.Auth.Key,
	}
	maps.DeleteFunc(data, func(_ string, value []byte) bool { return len(value) == 0 })
	return data
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// loginName names that Secret, so that the releases of a namespace share it.
func (r *repository) loginName() string {
	_, address, _ := strings.Cut(strings.ToLower(r.URL), "://")
	address = address[:min(len(address), validation.DNS1123SubdomainMaxLength/2)]
	return strings.Trim(notInName.ReplaceAllString(address, "-"), "-") + "-login"
}
