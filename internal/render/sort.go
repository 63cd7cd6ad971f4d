package render

import (
	"slices"
	"strings"

	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
)

// sortManifests splits files into hooks and manifests, each in Helm's install order.
func sortManifests(files map[string]string) ([]*releasev1.Hook, []releaseutil.Manifest, error) {
	// Helm builds a map of the order for each comparison. Given none, it sorts by the kind's name, which is its
	// rule for unknown kinds; the known ones are then moved to the front.
	hooks, manifests, err := releaseutil.SortManifests(files, nil, nil)
	if err != nil {
		return nil, nil, errorf("%v", err)
	}
	slices.SortStableFunc(hooks, func(a, b *releasev1.Hook) int { return compareKinds(a.Kind, b.Kind) })
	slices.SortStableFunc(manifests, func(a, b releaseutil.Manifest) int { return compareKinds(a.Head.Kind, b.Head.Kind) })
	return hooks, manifests, nil
}

func compareKinds(a, b string) int {
	rank := func(kind string) int {
		if i := slices.Index(releaseutil.InstallOrder, kind); i >= 0 {
			return i
		}
		return len(releaseutil.InstallOrder)
	}
	return rank(a) - rank(b)
}

func joinManifests(manifests []releaseutil.Manifest) string {
	var parts []string
	for _, manifest := range manifests {
		parts = append(parts, "---\n# Source: ", manifest.Name, "\n", manifest.Content, "\n")
	}
	return strings.Join(parts, "")
}
