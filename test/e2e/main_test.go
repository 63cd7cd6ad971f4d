//go:build e2e

package e2e

import (
	"context"
	"crypto/rand"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"testing"
	"testing/fstest"

	"golang.org/x/sync/errgroup"

	"github.com/windvane-dev/windvane/internal/sandbox"
	"github.com/windvane-dev/windvane/internal/sandbox/image"
	"github.com/windvane-dev/windvane/test/harness"
)

const (
	kubeconfigVariable = "WINDVANE_E2E_KUBECONFIG"
	registryVariable   = "WINDVANE_E2E_REGISTRY"

	root = "../.."
	// programs has what `make e2e` builds.
	programs = root + "/bin/e2e"
)

var (
	suite *harness.Suite
	// images is this run's own folder of the registry, so that no node has an older image by the same name.
	images string
)

func TestMain(m *testing.M) {
	kubeconfig, registry := os.Getenv(kubeconfigVariable), os.Getenv(registryVariable)
	if kubeconfig == "" || registry == "" {
		fmt.Fprintf(os.Stderr, "Run make e2e, with both of %s and %s or with neither.\n", kubeconfigVariable, registryVariable)
		os.Exit(1)
	}
	suite, images = harness.SuiteOn(kubeconfig), registry+"/e2e-"+strings.ToLower(rand.Text()[:8])
	if err := pushImages(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(suite.Run(m))
}

// pushImages pushes those that several tests use.
func pushImages(ctx context.Context) error {
	postgres, err := sandbox.ToolFiles("postgres")
	if err != nil {
		return err
	}
	fixture, err := programFiles(programs+"/fixture", "bin/fixture")
	if err != nil {
		return err
	}
	var pushes errgroup.Group
	pushes.Go(func() error { return pushWindvane(ctx, "v0.1.0") })
	pushes.Go(func() error { return pushOnBusybox(ctx, "busybox:1", fstest.MapFS{}) })
	pushes.Go(func() error { return pushOnBusybox(ctx, "postgres:1", os.DirFS(postgres)) })
	pushes.Go(func() error { return pushOnBusybox(ctx, "fixture:1", fixture) })
	return pushes.Wait()
}

// pushWindvane runs the program behind `make image`.
func pushWindvane(ctx context.Context, tag string) error {
	_, err := sandbox.Output(exec.CommandContext(ctx, programs+"/image", "-name", images+"/windvane:"+tag, root+"/bin/windvane"))
	return err
}

func pushOnBusybox(ctx context.Context, name string, files fs.FS, entrypoint ...string) error {
	base, err := image.Busybox(entrypoint...)
	if err != nil {
		return err
	}
	built, err := image.With(base, files)
	if err != nil {
		return err
	}
	return image.Push(ctx, images+"/"+name, built)
}

// programFiles returns a layer that has a program of this machine at the given path.
func programFiles(program, path string) (fs.FS, error) {
	content, err := os.ReadFile(program)
	return fstest.MapFS{path: {Data: content, Mode: 0o755}}, err
}
