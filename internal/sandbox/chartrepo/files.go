package chartrepo

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
)

// Files is a chart: the content of each file by its path, such as "templates/job.yaml".
type Files map[string]string

// ReadDir reads a chart from a directory.
func ReadDir(dir string) (Files, error) {
	files, root := Files{}, os.DirFS(dir)
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(root, name)
		files[name] = string(content)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("reading the chart in %s: %w", dir, err)
	}
	return files, nil
}

// With returns a copy of the chart with some files added or replaced.
func (f Files) With(changes Files) Files {
	merged := Files{}
	maps.Copy(merged, f)
	maps.Copy(merged, changes)
	return merged
}

// Pack returns the archive of a chart, valid or not. Unlike Helm, it gives the same bytes for the same files.
func (f Files) Pack(name string) ([]byte, error) {
	var archive bytes.Buffer
	zipper := gzip.NewWriter(&archive)
	writer := tar.NewWriter(zipper)
	for _, file := range slices.Sorted(maps.Keys(f)) {
		if err := writer.WriteHeader(&tar.Header{Name: name + "/" + file, Mode: 0o644, Size: int64(len(f[file]))}); err != nil {
			return nil, err
		}
		if _, err := writer.Write([]byte(f[file])); err != nil {
			return nil, err
		}
	}
	err := errors.Join(writer.Close(), zipper.Close())
	return archive.Bytes(), err
}
