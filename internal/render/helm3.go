package render

import (
	"regexp"
	"strings"

	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
)

// helm3Separator takes the white space on both sides, so the second of two separators in a row stays in its document.
var helm3Separator = regexp.MustCompile(`(?:^|\s*\n)---\s*`)

// keptSeparator hides such a separator from Helm 4.
const keptSeparator = "# windvane.dev/separator"

// KeepsBlankLines reports whether YAML may have a block such as "|+". At the end of a document, Helm 4 leaves it its blank lines, and Helm 3 does not.
func KeepsBlankLines(text string) bool {
	for part := range strings.SplitAfterSeq(text, "+") {
		if header, found := strings.CutSuffix(part, "+"); found {
			if header = strings.TrimRight(header, "123456789"); strings.HasSuffix(header, "|") || strings.HasSuffix(header, ">") {
				return true
			}
		}
	}
	return false
}

// sortAsHelm3 is sortManifests with the documents that Helm 3 would cut: Helm 4 keeps the white space at their ends.
func sortAsHelm3(files map[string]string) ([]*releasev1.Hook, []releaseutil.Manifest, error) {
	recut := make(map[string]string, len(files))
	for name, text := range files {
		documents := helm3Separator.Split(strings.TrimSpace(text), -1)
		for i, document := range documents {
			if rest, found := strings.CutPrefix(document, "---"); found {
				documents[i] = keptSeparator + "\n" + rest
			}
		}
		recut[name] = strings.Join(documents, "\n---\n")
	}
	hooks, manifests, err := sortManifests(recut)
	for i, manifest := range manifests {
		manifests[i].Content = asHelm3Document(manifest.Content)
	}
	for _, hook := range hooks {
		hook.Manifest = asHelm3Document(hook.Manifest)
	}
	return hooks, manifests, err
}

func asHelm3Document(text string) string {
	if rest, found := strings.CutPrefix(text, keptSeparator+"\n"); found {
		text = "---" + rest
	}
	return strings.TrimSpace(text)
}
