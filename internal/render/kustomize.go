package render

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"
)

// Kustomize is one pass of Kustomize over the rendered objects. Its JSON is that of a kustomization.yaml.
type Kustomize struct {
	Patches []Patch `json:"patches,omitempty"`
	Images  []Image `json:"images,omitempty"`
}

// Patch is a strategic merge patch, or a JSON 6902 patch, which needs a Target.
type Patch struct {
	Patch  string    `json:"patch,omitempty"`
	Target *Selector `json:"target,omitempty"`
}

// Selector chooses the objects to patch. Its first five fields are regular expressions.
type Selector struct {
	Group              string `json:"group,omitempty"`
	Version            string `json:"version,omitempty"`
	Kind               string `json:"kind,omitempty"`
	Namespace          string `json:"namespace,omitempty"`
	Name               string `json:"name,omitempty"`
	AnnotationSelector string `json:"annotationSelector,omitempty"`
	LabelSelector      string `json:"labelSelector,omitempty"`
}

// Image replaces the name, tag or digest of the images called Name.
type Image struct {
	Name    string `json:"name,omitempty"`
	NewName string `json:"newName,omitempty"`
	NewTag  string `json:"newTag,omitempty"`
	Digest  string `json:"digest,omitempty"`
}

// kustomizeLock guards the OpenAPI schema that Kustomize keeps in globals.
var kustomizeLock sync.Mutex

// Run implements PostRenderer. Kustomize sees only files in memory, and runs no plugin.
func (k Kustomize) Run(objects *bytes.Buffer) (_ *bytes.Buffer, err error) {
	for i, patch := range k.Patches {
		if strings.TrimSpace(patch.Patch) == "" {
			return nil, fmt.Errorf("patch %d is empty", i+1)
		}
	}
	const input = "rendered.yaml"
	kustomization, err := json.Marshal(struct {
		types.TypeMeta
		Kustomize
		Resources []string `json:"resources"`
	}{types.TypeMeta{APIVersion: types.KustomizationVersion, Kind: types.KustomizationKind}, k, []string{input}})
	if err != nil {
		return nil, err
	}
	files := filesys.MakeFsInMemory()
	if err := errors.Join(files.WriteFile(input, objects.Bytes()), files.WriteFile("kustomization.yaml", kustomization)); err != nil {
		return nil, err
	}

	kustomizeLock.Lock()
	defer kustomizeLock.Unlock()
	// Kustomize panics on some malformed objects and patches.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("malformed object or patch: %v", cause)
		}
	}()
	built, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(files, ".")
	if err != nil {
		return nil, err
	}
	text, err := built.AsYaml()
	return bytes.NewBuffer(text), err
}
