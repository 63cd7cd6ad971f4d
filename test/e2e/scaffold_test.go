//go:build e2e

package e2e

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/windvane-dev/windvane/internal/sandbox/image"
	"github.com/windvane-dev/windvane/test/harness"
)

func TestAScaffoldedOperatorRunsByItsREADME(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	chart, err := filepath.Abs(root + "/examples/shop/chart")
	s.Must(err)
	dir := t.TempDir()
	s.Windvane("scaffold", chart, "--dir", dir, "--api-version", s.Namespace+".e2e.windvane.dev/v1", "--namespace", s.Namespace+"-op",
		"--image", images+"/scaffolded:1", "--base-image", images+"/windvane:v0.1.0", "--set-string", "image="+images+"/busybox,tag=1").Run()
	readme, err := os.ReadFile(filepath.Join(dir, "README.md"))
	s.Must(err)
	blocks := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(string(readme), -1)
	s.Must(harness.Equal(len(blocks), 2))

	s.follow(dir, blocks[0][1])
	s.WantHistory("sample", "deployed")
	s.Eventually("the shop to answer", func() error {
		page, err := s.Sandbox.Client.CoreV1().Services(s.Namespace).ProxyGet("http", "sample", "80", "/", nil).DoRaw(t.Context())
		if err != nil {
			return err
		}
		return harness.Equal(string(page), "The shop is open.\n")
	})

	s.follow(dir, blocks[1][1])
	s.WantHistory("sample")
}

// follow runs a README's commands as they are written. The node has no Docker engine, so it stands in for that.
func (s *scenario) follow(dir, commands string) {
	s.t.Helper()
	built := map[string]v1.Image{}
	for line := range strings.Lines(commands) {
		switch words := strings.Fields(line); {
		case words[0] == "kubectl":
			command := s.Kubectl(words[1:]...)
			command.Cmd.Dir = dir
			command.Run()
		case len(words) == 5 && strings.HasPrefix(line, "docker build -t "):
			built[words[3]] = s.buildDockerfile(os.DirFS(filepath.Join(dir, words[4])))
		case len(words) == 3 && words[1] == "push" && built[words[2]] != nil:
			s.Must(image.Push(s.t.Context(), words[2], built[words[2]]))
		default:
			s.t.Fatalf("cannot follow %q", line)
		}
	}
}

// buildDockerfile knows FROM and COPY.
func (s *scenario) buildDockerfile(context fs.FS) (built v1.Image) {
	s.t.Helper()
	text, err := fs.ReadFile(context, "Dockerfile")
	s.Must(err)
	for line := range strings.Lines(string(text)) {
		switch words := strings.Fields(line); words[0] {
		case "FROM":
			built, err = image.Pull(s.t.Context(), words[1])
		case "COPY":
			built, err = copyInto(built, context, words[1], words[2])
		default:
			s.t.Fatalf("cannot build %q", line)
		}
		s.Must(err)
	}
	return built
}

func copyInto(base v1.Image, context fs.FS, from, to string) (v1.Image, error) {
	config, err := base.ConfigFile()
	if err != nil {
		return nil, err
	}
	layer := fstest.MapFS{}
	err = fs.WalkDir(context, from, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		target := path.Join(config.Config.WorkingDir, to, strings.TrimPrefix(name, from))
		if name == from && strings.HasSuffix(to, "/") {
			target = path.Join(target, entry.Name())
		}
		content, err := fs.ReadFile(context, name)
		layer[strings.TrimPrefix(target, "/")] = &fstest.MapFile{Data: content, Mode: 0o644}
		return err
	})
	if err != nil {
		return nil, err
	}
	return image.With(base, layer)
}
