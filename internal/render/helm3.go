package render

import (
	"cmp"
	"regexp"
	"strings"

	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
)

// helm3Separator takes the white space on both sides, so it leaves the second of two separators in a row.
var helm3Separator = regexp.MustCompile(`(?:^|\s*\n)---\s*`)

// layOutAsHelm3 gives each document the text that Helm 3 would: Helm 4 keeps the white space at its end.
func layOutAsHelm3(files map[string]string, hooks []*releasev1.Hook, manifests []releaseutil.Manifest) {
	type document struct{ file, text string }
	withSeparator := map[document]string{}
	for file, text := range files {
		for _, part := range helm3Separator.Split(strings.TrimSpace(text), -1) {
			if rest, found := strings.CutPrefix(part, "---"); found {
				withSeparator[document{file, strings.TrimSpace(rest)}] = strings.TrimSpace(part)
			}
		}
	}
	for i, manifest := range manifests {
		text := strings.TrimSpace(manifest.Content)
		manifests[i].Content = cmp.Or(withSeparator[document{manifest.Name, text}], text)
	}
	for _, hook := range hooks {
		hook.Manifest = strings.TrimSpace(hook.Manifest)
	}
}
