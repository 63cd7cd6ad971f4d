// Package image builds container images for tests, with no Docker engine.
package image

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"runtime"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/windvane-dev/windvane/internal/sandbox"
)

// Busybox returns an image with a shell and the usual commands, which runs as nobody.
func Busybox(entrypoint ...string) (v1.Image, error) {
	files, err := sandbox.ToolFiles("busybox")
	if err != nil {
		return nil, err
	}
	base, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{User: "65534", Env: []string{"PATH=/bin"}, Entrypoint: entrypoint},
	})
	if err != nil {
		return nil, err
	}
	return With(base, os.DirFS(files))
}

// With returns the image with one more layer.
func With(base v1.Image, files fs.FS) (v1.Image, error) {
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	if err := errors.Join(writer.AddFS(files), writer.Close()); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive.Bytes())), nil }
	layer, err := tarball.LayerFromOpener(open, tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layer)
}

// Push sends an image to its registry, with the logins of `docker login`.
func Push(ctx context.Context, reference string, image v1.Image) error {
	tag, err := name.NewTag(reference)
	if err != nil {
		return err
	}
	if err := remote.Write(tag, image, options(ctx)...); err != nil {
		return fmt.Errorf("pushing %s: %w", reference, err)
	}
	return nil
}

// Pull returns an image of a registry, to build on.
func Pull(ctx context.Context, reference string) (v1.Image, error) {
	tag, err := name.NewTag(reference)
	if err != nil {
		return nil, err
	}
	return remote.Image(tag, options(ctx)...)
}

func options(ctx context.Context) []remote.Option {
	return []remote.Option{
		remote.WithContext(ctx),
		remote.WithAuthFromKeychain(authn.DefaultKeychain),
		remote.WithPlatform(v1.Platform{OS: "linux", Architecture: runtime.GOARCH}),
	}
}
