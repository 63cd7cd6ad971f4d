// Release packs binaries into release archives, and writes their checksums as sha256sum reads them.
//
//	release -version v1.2.3 [-out DIR] BINARY...
//
// Each BINARY is a windvane, with the windvane-helm for its platform beside it.
package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/windvane-dev/windvane/hack/internal/artifact"
)

func main() {
	log.SetFlags(0)
	version := flag.String("version", "", "version in the archives' names")
	plugin := flag.String("plugin", "plugin", "directory of the files that make an archive a plugin")
	out := flag.String("out", "dist", "directory to write to")
	license := flag.String("license", "LICENSE", "file to pack beside each binary")
	flag.Parse()
	if err := run(*version, *out, *license, *plugin, flag.Args()); err != nil {
		log.Fatal(err)
	}
}

func run(version, out, licenseFile, pluginDir string, binaries []string) error {
	if version == "" || len(binaries) == 0 {
		return errors.New("give -version and the binaries to pack")
	}
	license, err := os.ReadFile(licenseFile)
	if err != nil {
		return err
	}
	plugin, err := pluginFiles(pluginDir, version)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(out, 0o755); err != nil {
		return err
	}
	var checksums []byte
	for _, path := range binaries {
		binary, err := artifact.ReadBinary(path)
		if err != nil {
			return err
		}
		helm, err := artifact.ReadBinary(path + "-helm")
		if err != nil {
			return err
		}
		archive, err := pack(binary.Content, helm.Content, license, plugin)
		if err != nil {
			return err
		}
		name := fmt.Sprintf("windvane_%s_%s_%s.tar.gz", version, binary.OS, binary.Arch)
		if err := os.WriteFile(filepath.Join(out, name), archive, 0o644); err != nil {
			return err
		}
		checksums = fmt.Appendf(checksums, "%x  %s\n", sha256.Sum256(archive), name)
	}
	return os.WriteFile(filepath.Join(out, "checksums.txt"), checksums, 0o644)
}

// pluginFiles make an unpacked archive a plugin for Helm and for kubectl.
func pluginFiles(dir, version string) ([]artifact.File, error) {
	files := []artifact.File{
		{Header: tar.Header{Name: "plugin.yaml", Mode: 0o644}},
		{Header: tar.Header{Name: "plugin.complete", Mode: 0o755}},
		{Header: tar.Header{Name: "kubectl_complete-windvane", Mode: 0o755}},
	}
	for i := range files {
		content, err := os.ReadFile(filepath.Join(dir, files[i].Name))
		if err != nil {
			return nil, err
		}
		files[i].Content = bytes.Replace(content, []byte("version: 0.0.0"), []byte("version: "+strings.TrimPrefix(version, "v")), 1)
	}
	return append(files, artifact.File{Header: tar.Header{Name: "kubectl-windvane", Mode: 0o755, Typeflag: tar.TypeSymlink, Linkname: "windvane"}}), nil
}

func pack(binary, helm, license []byte, plugin []artifact.File) ([]byte, error) {
	files, err := artifact.Tar(append(plugin,
		artifact.File{Header: tar.Header{Name: "windvane", Mode: 0o755}, Content: binary},
		artifact.File{Header: tar.Header{Name: "windvane-helm", Mode: 0o755}, Content: helm},
		artifact.File{Header: tar.Header{Name: "LICENSE", Mode: 0o644}, Content: license},
	)...)
	if err != nil {
		return nil, err
	}
	var archive bytes.Buffer
	zipper := gzip.NewWriter(&archive)
	_, err = zipper.Write(files)
	err = errors.Join(err, zipper.Close())
	return archive.Bytes(), err
}
