// Package chartrepo is an HTTP chart repository on loopback.
package chartrepo

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"time"

	"sigs.k8s.io/yaml"
)

// IndexFile is the name under which the index is served.
const IndexFile = "index.yaml"

// metadata is a Chart.yaml or an entry of the index. It keeps whatever fields its author wrote.
type metadata map[string]any

// Repository serves the charts that have been published to it.
type Repository struct {
	// URL is what a Release or the Helm CLI takes as the repository.
	URL string

	server *httptest.Server

	mu        sync.Mutex
	entries   map[string][]metadata
	files     map[string][]byte
	downloads map[string]int
}

// Start serves an empty repository until Close.
func Start() *Repository {
	r := &Repository{
		entries:   map[string][]metadata{},
		files:     map[string][]byte{IndexFile: []byte("apiVersion: v1\nentries: {}\n")},
		downloads: map[string]int{},
	}
	r.server = httptest.NewServer(r)
	r.URL = r.server.URL
	return r
}

// Close stops the server.
func (r *Repository) Close() { r.server.Close() }

// ArchiveFile returns the name under which a chart is served.
func ArchiveFile(name, version string) string { return name + "-" + version + ".tgz" }

// Publish adds a chart, or replaces that version of it. The name and version replace those of
// its Chart.yaml, which may be left out.
func (r *Repository) Publish(name, version string, files Files) error {
	var written metadata
	if err := yaml.Unmarshal([]byte(files["Chart.yaml"]), &written); err != nil {
		return fmt.Errorf("reading Chart.yaml of %s: %w", name, err)
	}
	entry := metadata{"apiVersion": "v2"}
	maps.Copy(entry, written)
	entry["name"], entry["version"] = name, version
	chartYAML, err := yaml.Marshal(entry)
	if err != nil {
		return err
	}
	archive, err := files.With(Files{"Chart.yaml": string(chartYAML)}).Pack(name)
	if err != nil {
		return fmt.Errorf("packing %s: %w", name, err)
	}
	entry["urls"] = []string{ArchiveFile(name, version)}
	entry["digest"] = digest(archive)

	r.mu.Lock()
	defer r.mu.Unlock()
	others := slices.DeleteFunc(r.entries[name], func(e metadata) bool { return e["version"] == version })
	r.entries[name] = slices.Insert(others, 0, entry)
	r.files[ArchiveFile(name, version)] = archive
	r.files[IndexFile], err = yaml.Marshal(struct {
		APIVersion string                `json:"apiVersion"`
		Entries    map[string][]metadata `json:"entries"`
	}{"v1", r.entries})
	return err
}

// PublishDir publishes the chart in a directory.
func (r *Repository) PublishDir(name, version, dir string) error {
	files, err := ReadDir(dir)
	if err != nil {
		return err
	}
	return r.Publish(name, version, files)
}

// Digest returns the SHA-256 of a published chart's archive, in hexadecimal.
func (r *Repository) Digest(name, version string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return digest(r.files[ArchiveFile(name, version)])
}

func digest(content []byte) string { return fmt.Sprintf("%x", sha256.Sum256(content)) }

// Downloads returns how often a file has been asked for: IndexFile or an ArchiveFile.
func (r *Repository) Downloads(file string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.downloads[file]
}

// ServeHTTP serves the index and the archives. A test can wrap it in a server of its own, to add a password or TLS.
func (r *Repository) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	file := strings.TrimPrefix(req.URL.Path, "/")
	r.mu.Lock()
	r.downloads[file]++
	content, found := r.files[file]
	r.mu.Unlock()
	if !found {
		http.NotFound(w, req)
		return
	}
	w.Header().Set("ETag", `"`+digest(content)+`"`)
	http.ServeContent(w, req, file, time.Time{}, bytes.NewReader(content))
}
