package render

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sort"
	"strings"

	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
	"sigs.k8s.io/kustomize/kyaml/kio"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"
)

// fileAnnotation carries an object's template name through post-renderers, as in Helm.
const fileAnnotation = "postrenderer.helm.sh/postrender-filename"

// postRender returns the files as they are to be applied, unless they are too large to be parsed.
func postRender(files map[string]string, request Request) (map[string]string, error) {
	files, err := applyPostRenderers(files, request)
	if err != nil {
		return nil, err
	}
	return files, CheckManifestSize(files)
}

// applyPostRenderers applies the request's post-renderers by Helm's strategies.
func applyPostRenderers(files map[string]string, request Request) (map[string]string, error) {
	options := request.Options
	if !options.rewritesObjects() && len(request.PostRenderers) == 0 {
		return files, nil
	}
	switch options.PostRenderStrategy {
	case "", StrategyCombined:
		return postRenderGroup(files, "", request)
	case StrategySeparate, StrategyNoHooks:
		return postRenderApart(files, request)
	}
	return nil, errorf("unknown post-render strategy %q: use combined, separate or nohooks", options.PostRenderStrategy)
}

func (o Options) rewritesObjects() bool {
	return len(o.Kustomize)+len(o.CommonLabels)+len(o.CommonAnnotations) > 0
}

func postRenderApart(files map[string]string, request Request) (map[string]string, error) {
	hooks, manifests, err := sortManifests(files)
	if err != nil {
		return nil, err
	}
	hookFiles, manifestFiles := map[string]string{}, map[string]string{}
	for _, hook := range hooks {
		appendDocument(hookFiles, hook.Path, hook.Manifest)
	}
	for _, manifest := range manifests {
		appendDocument(manifestFiles, manifest.Name, manifest.Content)
	}
	if len(hookFiles) > 0 && request.Options.PostRenderStrategy == StrategySeparate {
		if hookFiles, err = postRenderGroup(hookFiles, "hooks-", request); err != nil {
			return nil, err
		}
	}
	if len(manifestFiles) > 0 {
		if manifestFiles, err = postRenderGroup(manifestFiles, "manifests-", request); err != nil {
			return nil, err
		}
	}
	for name, text := range manifestFiles {
		appendDocument(hookFiles, name, text)
	}
	return hookFiles, nil
}

func appendDocument(files map[string]string, name, text string) {
	if before, ok := files[name]; ok {
		text = before + "\n---\n" + text
	}
	files[name] = text
}

func postRenderGroup(files map[string]string, group string, request Request) (map[string]string, error) {
	objects, err := parseObjects(files, request.Options.rewritesObjects())
	if err != nil {
		return nil, err
	}
	for i, k := range request.Options.Kustomize {
		if objects, err = pipe(objects, k); err != nil {
			return nil, errorf("kustomize post-renderer %d: %v", i+1, err)
		}
	}
	for _, object := range objects {
		if err := setCommonMetadata(object, request.Options); err != nil {
			return nil, errorf("setting common metadata on %s %s: %v", object.GetKind(), object.GetName(), err)
		}
	}
	if len(request.PostRenderers) > 0 {
		// An author's code may fail for reasons of its own, so this is no Error.
		if objects, err = pipe(objects, request.PostRenderers...); err != nil {
			return nil, fmt.Errorf("running post-renderers: %w", err)
		}
	}
	if files, err = fileObjects(objects, group); err != nil {
		return nil, errorf("reading post-rendered output: %v", err)
	}
	return files, checkOutputSize(files)
}

// parseObjects parses the files' documents, and marks each with its file.
func parseObjects(files map[string]string, expand bool) (all []*kyaml.RNode, err error) {
	for _, name := range slices.Sorted(maps.Keys(files)) {
		documents := releaseutil.SplitManifests(files[name])
		order := slices.Collect(maps.Keys(documents))
		sort.Sort(releaseutil.BySplitManifestsOrder(order))
		for _, key := range order {
			objects, err := (&kio.ByteReader{Reader: strings.NewReader(documents[key]), OmitReaderAnnotations: true}).Read()
			if err != nil {
				return nil, errorf("YAML parse error on %s: %v", name, err)
			}
			for _, object := range objects {
				if err := markObject(object, name, expand); err != nil {
					return nil, errorf("%s: %v", name, err)
				}
			}
			all = append(all, objects...)
		}
	}
	return all, nil
}

// markObject can expand aliases first: a selector is often an alias of the labels, and must not change with them.
func markObject(object *kyaml.RNode, file string, expand bool) error {
	if expand && hasAnchor(object.YNode()) {
		if err := object.DeAnchor(); err != nil {
			return err
		}
		object.SetYNode(kyaml.CopyYNode(object.YNode()))
	}
	return object.PipeE(kyaml.SetAnnotation(fileAnnotation, file))
}

func hasAnchor(node *kyaml.Node) bool {
	return node.Anchor != "" || node.Tag == kyaml.MergeTag || slices.ContainsFunc(node.Content, hasAnchor)
}

func pipe(objects []*kyaml.RNode, renderers ...PostRenderer) ([]*kyaml.RNode, error) {
	text, err := kio.StringAll(objects)
	if err != nil {
		return nil, err
	}
	stream := bytes.NewBufferString(text)
	for _, renderer := range renderers {
		if stream, err = renderer.Run(stream); err != nil {
			return nil, err
		}
		if stream == nil {
			return nil, errors.New("a post-renderer returned no buffer")
		}
	}
	return kio.ParseAll(stream.String())
}

// fileObjects puts each object back into the file that it came from.
func fileObjects(objects []*kyaml.RNode, group string) (map[string]string, error) {
	byFile := map[string][]*kyaml.RNode{}
	for i, object := range objects {
		name := object.GetAnnotations(fileAnnotation)[fileAnnotation]
		if name == "" {
			name = fmt.Sprintf("generated-by-postrender-%s%d.yaml", group, i)
		}
		if err := object.PipeE(kyaml.ClearAnnotation(fileAnnotation)); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		byFile[name] = append(byFile[name], object)
	}
	files := make(map[string]string, len(byFile))
	for name, objects := range byFile {
		text, err := kio.StringAll(objects)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		files[name] = text
	}
	return files, nil
}
