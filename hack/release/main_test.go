package main

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
)

func TestAnArchiveUnpacksToAProgramAndMatchesItsChecksum(t *testing.T) {
	out := t.TempDir()
	self, err := os.Executable()
	binary := filepath.Join(t.TempDir(), "windvane")
	if err := errors.Join(err, os.Symlink(self, binary), os.Symlink(self, binary+"-helm"), run("v1.2.3", out, "../../LICENSE", "../../plugin", []string{binary})); err != nil {
		t.Fatal(err)
	}
	name := fmt.Sprintf("windvane_v1.2.3_%s_%s.tar.gz", runtime.GOOS, runtime.GOARCH)
	archive, err := os.ReadFile(filepath.Join(out, name))
	if err != nil {
		t.Fatal(err)
	}
	checksums, err := os.ReadFile(filepath.Join(out, "checksums.txt"))
	if want := fmt.Sprintf("%x  %s\n", sha256.Sum256(archive), name); string(checksums) != want {
		t.Errorf("checksums.txt is %q (%v), want %q", checksums, err, want)
	}
	for _, command := range [][]string{{"tar", "-xzf", name}, {"./windvane", "-test.list=."}, {"./windvane-helm", "-test.list=."}, {"./kubectl-windvane", "-test.list=."}, {"grep", "-x", "version: 1.2.3", "plugin.yaml"}} {
		cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
		cmd.Dir = out
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", command, err, output)
		}
	}
}
