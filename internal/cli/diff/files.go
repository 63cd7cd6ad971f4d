package diff

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/source"
)

// maxFileBytes bounds each file, and standard input.
const maxFileBytes = 64 << 20

// Files are the objects that would be applied.
type Files struct {
	objects []fileObject
	// failures report on the documents that could not be read.
	failures []*Report
	// Warnings are about the files as a whole.
	Warnings []string
}

type fileObject struct {
	*apply.Object
	file string
}

// ReadStream reads the objects in a stream of YAML or JSON.
func ReadStream(name string, stream io.Reader) *Files {
	files := &Files{}
	files.read(name, stream, false)
	return files
}

// ReadPath reads a file, or the YAML and JSON files below a directory, apart from charts and what is hidden.
func ReadPath(root string) (*Files, error) {
	files := &Files{}
	switch info, err := os.Stat(root); {
	case err != nil:
		return nil, err
	case !info.IsDir():
		files.readFile(root, false)
		return files, nil
	case isChart(root):
		return nil, fmt.Errorf("%s is a chart, so name its release first", root)
	}
	return files, fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		path := filepath.Join(root, name)
		switch hidden := name != "." && strings.HasPrefix(filepath.Base(name), "."); {
		case err != nil:
			files.fail(path, err)
		case entry.IsDir() && (hidden || isChart(path)):
			return fs.SkipDir
		case entry.IsDir() || hidden:
		case entry.Name() == "kustomization.yaml" || entry.Name() == "kustomization.yml":
			files.noteKustomization(path)
		case slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(name)):
			files.readFile(path, true)
		}
		return nil
	})
}

func isChart(directory string) bool {
	_, err := os.Stat(filepath.Join(directory, "Chart.yaml"))
	return err == nil
}

func (f *Files) noteKustomization(path string) {
	if len(f.Warnings) == 0 {
		f.Warnings = append(f.Warnings, path+" is not built. For its namespaces and patches to count, pipe kubectl kustomize into diff -.")
	}
}

func (f *Files) fail(file string, err error) {
	f.failures = append(f.failures, &Report{File: file, Objects: []Object{}, Hooks: []Hook{}, Error: err.Error()})
}

func (f *Files) readFile(path string, mixed bool) {
	file, err := os.Open(path)
	if err != nil {
		f.fail(path, err)
		return
	}
	defer file.Close()
	f.read(path, file, mixed)
}

// read takes each document by itself. If mixed, it passes over those that are no objects, such as files of values.
func (f *Files) read(name string, stream io.Reader, mixed bool) {
	text, err := io.ReadAll(io.LimitReader(stream, maxFileBytes+1))
	if err == nil && len(text) > maxFileBytes {
		err = fmt.Errorf("it is larger than the limit of %d MiB", maxFileBytes>>20)
	}
	documents := utilyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(bytes.TrimPrefix(text, []byte("\ufeff")))))
	for number := 1; err == nil; number++ {
		var document []byte
		if document, err = documents.Read(); err != nil {
			break
		}
		objects, fault := parseDocument(document, mixed)
		if fault != nil {
			f.fail(name, fmt.Errorf("document %d: %w", number, fault))
		}
		for _, object := range objects {
			f.objects = append(f.objects, fileObject{object, name})
		}
	}
	if !errors.Is(err, io.EOF) {
		f.fail(name, err)
	}
}

var errorLine = regexp.MustCompile(`line \d+`)

func parseDocument(document []byte, mixed bool) ([]*apply.Object, error) {
	if err := source.CheckYAMLSize("it", document); err != nil && !errorLine.MatchString(err.Error()) {
		return nil, err
	}
	objects, err := apply.Parse(string(document))
	if err == nil {
		return objects, nil
	}
	var content any
	if malformed := yaml.Unmarshal(document, &content); malformed != nil { // its text may quote a Secret
		return nil, errors.New(strings.TrimSuffix("it is not YAML: see its "+errorLine.FindString(malformed.Error()), ": see its "))
	}
	fields, _ := content.(map[string]any)
	meantAsRelease := fields["kind"] == "Release" || fields["kind"] == "HelmRelease"
	if mixed && !meantAsRelease && (fields["apiVersion"] == nil || fields["kind"] == nil || fields["metadata"] == nil) {
		return nil, nil
	}
	return nil, err
}
