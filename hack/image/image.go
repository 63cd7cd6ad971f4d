package main

import (
	"archive/tar"
	"bytes"
	"encoding/pem"
	"fmt"
	"io"
	"strconv"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/crypto/x509roots/fallback/bundle"

	"github.com/windvane-dev/windvane/hack/internal/artifact"
)

// The user, home and entrypoint are those of operator-sdk's helm-operator image, which this one can replace.
const (
	user = 1001
	home = "/opt/helm"
)

func newImage(path, version string) (v1.Image, *v1.Platform, error) {
	binary, err := artifact.ReadBinary(path)
	if err != nil {
		return nil, nil, err
	} else if binary.OS != "linux" {
		return nil, nil, fmt.Errorf("%s is built for %s, and not for linux", path, binary.OS)
	}
	files, err := artifact.Tar(filesystem(binary.Content)...)
	if err != nil {
		return nil, nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(files)), nil }
	layer, err := tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
	if err != nil {
		return nil, nil, err
	}
	config := &v1.ConfigFile{OS: binary.OS, Architecture: binary.Arch, RootFS: v1.RootFS{Type: "layers"}, Config: v1.Config{
		User: strconv.Itoa(user), WorkingDir: home,
		Env:        []string{"HOME=" + home, "PATH=/usr/local/bin"},
		Entrypoint: []string{"/usr/local/bin/helm-operator", "run", "--watches-file=./watches.yaml"},
		Labels:     map[string]string{"org.opencontainers.image.version": version, "org.opencontainers.image.licenses": "Apache-2.0"},
	}}
	image, err := mutate.ConfigFile(mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON), config)
	if err != nil {
		return nil, nil, err
	}
	image, err = mutate.AppendLayers(image, layer)
	return image, config.Platform(), err
}

func filesystem(binary []byte) []artifact.File {
	var files []artifact.File
	for _, name := range []string{"etc/", "etc/ssl/", "etc/ssl/certs/", "opt/", "usr/", "usr/local/", "usr/local/bin/"} {
		files = append(files, artifact.File{Header: tar.Header{Name: name, Mode: 0o755}})
	}
	return append(files, []artifact.File{
		{Header: tar.Header{Name: "tmp/", Mode: 0o1777}},
		{Header: tar.Header{Name: home[1:] + "/", Mode: 0o775, Uid: user}},
		{Header: tar.Header{Name: "etc/passwd", Mode: 0o644}, Content: fmt.Appendf(nil, "root:x:0:0::/:/sbin/nologin\nhelm:x:%d:0::%s:/sbin/nologin\n", user, home)},
		{Header: tar.Header{Name: "etc/group", Mode: 0o644}, Content: []byte("root:x:0:\n")},
		{Header: tar.Header{Name: "etc/ssl/certs/ca-certificates.crt", Mode: 0o644}, Content: rootCertificates()},
		{Header: tar.Header{Name: "usr/local/bin/windvane", Mode: 0o755}, Content: binary},
		{Header: tar.Header{Name: "usr/local/bin/helm-operator", Mode: 0o777, Typeflag: tar.TypeSymlink, Linkname: "windvane"}},
	}...)
}

// rootCertificates returns Mozilla's roots, as the Go project packages them.
func rootCertificates() []byte {
	var roots []byte
	for root := range bundle.Roots() {
		// A PEM file cannot say that a root is trusted only up to a date.
		if root.Constraint == nil {
			roots = append(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return roots
}
