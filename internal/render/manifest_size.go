package render

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
)

// MaxManifestNodes bounds the keys, scalars, maps and lists of a render's output, with its aliases expanded.
// The output is parsed again outside the render process, where each of those takes far more than its text.
const MaxManifestNodes = 1_000_000

var anchor, alias = regexp.MustCompile(`&[\w-]`), regexp.MustCompile(`\*[\w-]`)

// CheckManifestSize refuses files of objects that pass a limit, with an *Error. It parses only what its text does not show to be well within the limits.
func CheckManifestSize(files map[string]string) error {
	most := 0
	for _, text := range files {
		// Each node but a document's first follows one of these marks, and a mark makes at most two.
		for _, mark := range []string{":", "-", ",", "[", "{", "?"} {
			most += 2 * strings.Count(text, mark)
		}
	}
	var total manifestSize
	for _, name := range slices.Sorted(maps.Keys(files)) {
		text := files[name]
		if most > MaxManifestNodes || (anchor.MatchString(text) && alias.MatchString(text)) {
			total.addDocuments(text)
		}
		if total.nodes > MaxManifestNodes {
			return errorf("with %s, the rendered chart has more than the limit of %d keys and values", name, MaxManifestNodes)
		} else if total.bytes > MaxOutputBytes {
			return errorf("with %s, and its YAML aliases expanded, the rendered chart is larger than the limit of %d MiB", name, MaxOutputBytes>>20)
		}
	}
	return nil
}

type manifestSize struct{ nodes, bytes int }

func (s *manifestSize) add(more manifestSize) {
	s.nodes, s.bytes = min(s.nodes+more.nodes, MaxManifestNodes+1), min(s.bytes+more.bytes, MaxOutputBytes+1)
}

func (s *manifestSize) addDocuments(text string) {
	for _, document := range releaseutil.SplitManifests(text) {
		var root yaml.Node
		if yaml.Unmarshal([]byte(document), &root) == nil { // sorting reports a fault, in Helm's words
			s.add(sizeOf(&root, map[*yaml.Node]manifestSize{}))
		}
	}
}

func sizeOf(node *yaml.Node, anchored map[*yaml.Node]manifestSize) manifestSize {
	if node.Kind == yaml.AliasNode {
		return anchored[node.Alias]
	}
	size := manifestSize{1, len(node.Value)}
	for _, child := range node.Content {
		size.add(sizeOf(child, anchored))
	}
	if node.Anchor != "" {
		anchored[node] = size
	}
	return size
}
