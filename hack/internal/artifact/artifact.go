// Package artifact holds what the image and the release archives share.
package artifact

import (
	"archive/tar"
	"bytes"
	"debug/buildinfo"
	"fmt"
	"os"
)

// Binary is a built program, and the platform that it was built for.
type Binary struct {
	OS, Arch string
	Content  []byte
}

// ReadBinary reads a Go program. Its platform comes from the program itself, so it cannot be mislabelled.
func ReadBinary(path string) (*Binary, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	info, err := buildinfo.Read(bytes.NewReader(content))
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", path, err)
	}
	binary := &Binary{Content: content}
	for _, setting := range info.Settings {
		switch setting.Key {
		case "GOOS":
			binary.OS = setting.Value
		case "GOARCH":
			binary.Arch = setting.Value
		}
	}
	return binary, nil
}

// File is an entry of an archive. A name that ends in a slash is a directory.
type File struct {
	tar.Header
	Content []byte
}

// Tar gives the same bytes for the same files.
func Tar(files ...File) ([]byte, error) {
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	for _, file := range files {
		file.Size = int64(len(file.Content))
		if err := writer.WriteHeader(&file.Header); err != nil {
			return nil, err
		}
		if _, err := writer.Write(file.Content); err != nil {
			return nil, err
		}
	}
	err := writer.Close()
	return archive.Bytes(), err
}
