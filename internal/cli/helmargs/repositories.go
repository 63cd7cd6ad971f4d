package helmargs

import (
	"context"
	"fmt"
	"strings"

	helmcli "helm.sh/helm/v4/pkg/cli"
	"helm.sh/helm/v4/pkg/repo/v1"

	"github.com/windvane-dev/windvane/internal/source"
)

// Repository is a repository or registry, with the login that Helm has for it.
type Repository struct {
	URL  string
	Auth source.Auth
	// Unusable says why the login cannot be read.
	Unusable error
}

// Repositories returns the given repositories and registries, and then the others of `helm repo list`.
func Repositories(ctx context.Context, given []string) ([]Repository, error) {
	settings := helmcli.New()
	var listed []repo.Entry
	if _, err := findRepository(settings, func(r *repo.Entry) bool { listed = append(listed, *r); return false }); err != nil {
		return nil, err
	}
	var all []Repository
	seen, entries := map[string]bool{}, map[string]repo.Entry{}
	for _, entry := range listed {
		entries[strings.TrimRight(entry.URL, "/")] = entry
		given = append(given, entry.URL)
	}
	for _, address := range given {
		if address = strings.TrimRight(strings.TrimSpace(address), "/"); seen[address] {
			continue
		}
		seen[address] = true
		r := Repository{URL: address}
		if path, isRegistry := strings.CutPrefix(address, "oci://"); isRegistry {
			host, _, _ := strings.Cut(path, "/")
			if r.Auth.DockerConfigJSON, r.Unusable = registryLogin(ctx, settings, host); r.Unusable != nil {
				r.Unusable = fmt.Errorf("reading the login: %w", r.Unusable)
			}
		} else {
			r.Auth, r.Unusable = authOf(entries[address])
		}
		all = append(all, r)
	}
	return all, nil
}
