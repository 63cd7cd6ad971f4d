package render

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/windvane-dev/windvane/internal/source"
)

// childFlag starts the only argument of a render child. It looks like a flag so that a program that forgot to call
// ServeChild refuses it, and does not run a second time.
const childFlag = "--windvane-render-child"

const childArgument = childFlag + "=%d,%d" // the limits: nanoseconds, bytes

// The child's pipes. Standard output is left to whatever a package prints while it is initialised.
const (
	childInput  = 3
	childOutput = 4
)

// How a child says why it ended. Go's runtime exits with 2 when it is refused memory or overflows a stack.
const (
	exitBroken     = 1
	exitRuntime    = 2
	exitOverTime   = 71
	exitOverMemory = 72
)

// ServeChild must be called at the start of main. If this process was started by an Isolated renderer, it serves that
// and exits. Otherwise it returns at once.
func ServeChild() {
	if len(os.Args) != 2 {
		return
	}
	var bounds limits
	if _, err := fmt.Sscanf(os.Args[1], childArgument, &bounds.cpu, &bounds.memory); err != nil {
		return
	}
	if err := serve(bounds); !errors.Is(err, io.EOF) {
		os.Exit(exitBroken)
	}
	os.Exit(0)
}

type server struct {
	wire        *wire
	renderer    *inProcess
	apiVersions []string
}

func serve(bounds limits) error {
	// The parent decides when to stop, also when a signal is sent to its whole group.
	signal.Ignore(os.Interrupt, syscall.SIGTERM)
	// Helm's warnings quote values.
	slog.SetDefault(slog.New(slog.DiscardHandler))
	// One render runs at a time, and a second processor would only spin and help the collector.
	runtime.GOMAXPROCS(1)
	if err := bounds.apply(); err != nil {
		return err
	}
	w, err := newWire(os.NewFile(childInput, "jobs"), os.NewFile(childOutput, "reports"))
	if err != nil {
		return err
	}
	s := server{wire: w, renderer: newInProcess()}
	parent := os.Getppid()
	for outcome := (report{}); ; {
		if err := w.send(outcome); err != nil {
			return err
		}
		var next job
		if err := w.receive(&next); err != nil {
			return err
		}
		stop := bounds.watch(parent)
		outcome = s.run(next)
		stop()
	}
}

func (s *server) run(j job) report {
	if !j.SameAPIVersions {
		s.apiVersions = j.APIVersions
	}
	p, err := s.chart(j.ChartDigest)
	if err != nil {
		return report{Error: errorf("%v", err)}
	}
	request := Request{
		Values: j.Values, Name: j.Name, Namespace: j.Namespace, Revision: j.Revision, IsUpgrade: j.IsUpgrade,
		KubeVersion: j.KubeVersion, APIVersions: s.apiVersions, Options: j.Options, Nulls: j.Nulls, fetch: s.fetch,
	}
	if j.CanLookUp {
		request.Lookup = s.lookup
	}
	result, err := p.render(context.Background(), request)
	if err != nil {
		// After a failed lookup or fetch the parent has the real error, and ignores this one.
		return report{Error: errorf("%v", err)}
	}
	if p.chart.Helm.Metadata.Dependencies == nil {
		result.Metadata, result.ChartValues = nil, nil // unchanged, so the parent has them
	}
	return report{Result: result}
}

func (s *server) chart(digest string) (*prepared, error) {
	if p, ok := s.renderer.charts.Get(digest); ok {
		return p, nil
	}
	given := s.ask(report{NeedChart: true})
	chart, err := source.LoadFiles(given.ChartFiles)
	if err != nil {
		return nil, err
	}
	return s.renderer.prepare(digest, chart.WithVersion(given.ChartVersion)), nil
}

func (s *server) lookup(_ context.Context, apiVersion, kind, namespace, name string) (map[string]any, error) {
	given := s.ask(report{Lookup: &lookupCall{apiVersion, kind, namespace, name}})
	return given.Object, given.err()
}

func (s *server) fetch(_ context.Context, addresses []string) ([]source.Document, error) {
	given := s.ask(report{Fetch: addresses})
	return given.Documents, given.err()
}

func (s supply) err() error {
	if s.Failed {
		return errors.New("failed in the parent")
	}
	return nil
}

// ask exits if the parent is gone, since nobody is left to tell.
func (s *server) ask(question report) (given supply) {
	if s.wire.send(question) != nil || s.wire.receive(&given) != nil {
		os.Exit(exitBroken)
	}
	return given
}
