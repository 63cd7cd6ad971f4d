package source

import (
	"context"
	"slices"
)

// Catalog is what an HTTP repository's index offered when it was read.
type Catalog struct{ offers map[string][]offer }

// Offers reports whether the repository has this very version of a chart.
func (c Catalog) Offers(name, version string) bool {
	return slices.ContainsFunc(c.offers[name], func(o offer) bool { return o.version == version })
}

// Catalog reads a repository's index, for one who looks for many charts: Fetch would read it again at each miss.
func (f *Fetcher) Catalog(ctx context.Context, repo string, a Auth) (catalog Catalog, _ error) {
	q, err := Ref{Repo: repo, Name: "any", Auth: a}.parse()
	if err != nil {
		return catalog, err
	}
	ctx, cancel := context.WithTimeout(ctx, f.options.Timeout)
	defer cancel()
	_, err = f.withClient(ctx, q.base, q.Auth, func(c *client) (result, error) {
		index, err := readIndex(ctx, c, q.base.JoinPath("index.yaml"), nil)
		if err == nil {
			catalog.offers = index.offers
		}
		return result{}, err
	})
	return catalog, err
}
