package main

import (
	"archive/tar"
	"bytes"
	"crypto/x509"
	"errors"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/validate"

	"github.com/windvane-dev/windvane/hack/internal/artifact"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// linuxBinary returns the test's own program, which stands for Windvane's.
func linuxBinary(t *testing.T) string {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("the test's own program is not for Linux")
	}
	path, err := os.Executable()
	check(t, err)
	return path
}

func extract(t *testing.T, image v1.Image) map[string]artifact.File {
	t.Helper()
	files, stream := map[string]artifact.File{}, mutate.Extract(image)
	defer stream.Close()
	for reader := tar.NewReader(stream); ; {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		check(t, err)
		content, err := io.ReadAll(reader)
		check(t, err)
		files[filepath.Join("/", header.Name)] = artifact.File{Header: *header, Content: content}
	}
}

func TestTheImageIsANonRootOperatorSDKBase(t *testing.T) {
	binary, file := linuxBinary(t), filepath.Join(t.TempDir(), "image.tar")
	_, err := run(t.Context(), "windvane:v1", file, []string{binary})
	check(t, err)
	image, err := tarball.ImageFromPath(file, nil)
	check(t, err)
	config, err := image.ConfigFile()
	check(t, err)

	got := append([]string{config.Config.User, config.Config.WorkingDir, config.Config.Env[0]}, config.Config.Entrypoint...)
	want := []string{"1001", "/opt/helm", "HOME=/opt/helm", "/usr/local/bin/helm-operator", "run", "--watches-file=./watches.yaml"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	files := extract(t, image)
	program := files["/usr/local/bin/"+files[config.Config.Entrypoint[0]].Linkname]
	content, err := os.ReadFile(binary)
	check(t, err)
	if !bytes.Equal(program.Content, content) || program.Mode != 0o755 || program.Uid != 0 {
		t.Errorf("the entrypoint leads to %+v, want the binary, which only root may change", program.Header)
	}
	if home := files["/opt/helm"]; home.Typeflag != tar.TypeDir || home.Uid != 1001 {
		t.Errorf("the home is %+v", home.Header)
	}
	roots := files["/etc/ssl/certs/ca-certificates.crt"].Content
	if count := bytes.Count(roots, []byte("BEGIN CERTIFICATE")); count < 50 || !x509.NewCertPool().AppendCertsFromPEM(roots) {
		t.Errorf("the image has %d root certificates, or none that can be read", count)
	}
}

func TestAPushGivesTheSameDigestEachTime(t *testing.T) {
	binary := linuxBinary(t)
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	repository := server.Listener.Addr().String() + "/windvane"
	first, err := run(t.Context(), repository+":v1", "", []string{binary})
	check(t, err)
	second, err := run(t.Context(), repository+":v1", "", []string{binary})
	check(t, err)
	if first != second {
		t.Errorf("the digests are %s and %s", first, second)
	}

	pushed, err := name.ParseReference(repository + "@" + first.String())
	check(t, err)
	image, err := remote.Image(pushed, remote.WithPlatform(v1.Platform{OS: "linux", Architecture: runtime.GOARCH}))
	check(t, err)
	check(t, validate.Image(image))
}

func TestWhatIsNoProgramIsRefused(t *testing.T) {
	_, err := run(t.Context(), "windvane:v1", filepath.Join(t.TempDir(), "image.tar"), []string{"main.go"})
	if err == nil || !strings.Contains(err.Error(), "main.go") {
		t.Errorf("got %v, want an error that names the file", err)
	}
}
