// Package harness is what scenario tests share: one sandbox for a test binary, a namespace for each
// test, and real windvane, Helm and kubectl processes to run in it.
//
//	var suite harness.Suite
//
//	func TestMain(m *testing.M) { os.Exit(suite.Run(m)) }
//
//	func TestInstall(t *testing.T) {
//		t.Parallel()
//		s := suite.Scenario(t)
//		s.Publish("shop", "1.0.0", files)
//		s.StartController()
//		s.Apply(s.ReleaseYAML("shop", "1.0.0", "values: {tag: v1}"))
//		s.AwaitReady("shop")
//		s.WantHistory("shop", "deployed")
//	}
package harness

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/go-logr/logr"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	crlog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/windvane-dev/windvane/api/v1alpha1"
	"github.com/windvane-dev/windvane/internal/sandbox"
)

// binaryVariable names a windvane binary to test in place of building one.
const binaryVariable = "WINDVANE_BINARY"

// Suite is what the tests of one package share.
type Suite struct {
	// Options are those of the sandbox.
	Options sandbox.Options
	// ClusterOnly is for tests that need a cluster, but neither the windvane binary nor its CRDs.
	ClusterOnly bool

	sandbox      *sandbox.Sandbox
	client       client.WithWatch
	root, binary string
	namespaces   atomic.Int64
	trackSources sync.Once
	// helmBinary builds windvane-helm when it is first needed.
	helmBinary func() (string, error)
}

// Run starts the sandbox, runs the tests, stops the sandbox and returns the exit code.
func (s *Suite) Run(m *testing.M) int {
	crlog.SetLogger(logr.Discard()) // or the client complains, with a stack trace, that nobody has
	code := 0
	err := s.start(context.Background())
	if err == nil {
		code = m.Run()
	}
	if s.sandbox != nil {
		err = errors.Join(err, s.sandbox.Stop())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return code
}

func (s *Suite) start(ctx context.Context) (err error) {
	if s.root, err = sandbox.Root(); err != nil {
		return err
	}
	s.helmBinary = sync.OnceValues(func() (string, error) { return build(ctx, s.root, "windvane-helm") })
	if !s.ClusterOnly {
		if s.binary, err = buildBinary(ctx, s.root); err != nil {
			return err
		}
	}
	if s.sandbox, err = sandbox.Start(ctx, s.Options); err != nil {
		return err
	}
	if !s.ClusterOnly {
		if err := s.sandbox.InstallWindvaneCRDs(ctx, s.binary); err != nil {
			return err
		}
	}
	scheme := runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), apiextensionsv1.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)); err != nil {
		return err
	}
	s.client, err = client.NewWithWatch(s.sandbox.Config(), client.Options{Scheme: scheme})
	return err
}

// Binary returns the path of the windvane binary, for a test that runs sandboxes of its own.
func Binary(t *testing.T) string {
	t.Helper()
	root, err := sandbox.Root()
	if err != nil {
		t.Fatal(err)
	}
	(&Suite{root: root}).dependOnSources(t)
	binary, err := buildBinary(t.Context(), root)
	if err != nil {
		t.Fatal(err)
	}
	return binary
}

// buildBinary builds as `make build` does and to the same path, so an up-to-date binary is not linked again.
func buildBinary(ctx context.Context, root string) (string, error) {
	if binary := os.Getenv(binaryVariable); binary != "" {
		return binary, nil
	}
	return build(ctx, root, "windvane")
}

func build(ctx context.Context, root, name string) (string, error) {
	// The test binaries of several packages may get here at once.
	lock, err := os.Open(filepath.Join(root, "cmd"))
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", fmt.Errorf("locking %s: %w", lock.Name(), err)
	}
	binary := filepath.Join(root, "bin", name)
	_, err = sandbox.Output(exec.CommandContext(ctx, "go", "build", "-C", root, "-ldflags", "-s -w", "-o", binary, "./cmd/"+name))
	return binary, err
}

// dependOnSources lists the product's directories while a test runs. The go command notes that,
// and so does not replay a cached result after the product has changed.
func (s *Suite) dependOnSources(t *testing.T) {
	t.Helper()
	if s.ClusterOnly {
		return
	}
	s.trackSources.Do(func() {
		for _, name := range []string{"api", "cmd", "internal", "go.mod"} {
			err := filepath.WalkDir(filepath.Join(s.root, name), func(_ string, _ fs.DirEntry, err error) error { return err })
			if err != nil {
				t.Error(err)
			}
		}
	})
}
