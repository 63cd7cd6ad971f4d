package render

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"time"

	"helm.sh/helm/v4/pkg/chart/loader/archive"

	"github.com/windvane-dev/windvane/internal/source"
)

// process is the parent's handle on a render child. One render uses it at a time.
type process struct {
	command       *exec.Cmd
	jobs, reports *os.File
	wire          *wire
	exited        chan struct{}
	// apiVersions is what the child was last sent.
	apiVersions []string
	// lookedUp says that the current render has called lookup.
	lookedUp bool
}

// errChildLost marks a conversation that broke off.
var errChildLost = errors.New("the render process ended")

func startProcess(ctx context.Context, bounds limits) (*process, error) {
	p, err := spawn(bounds)
	if err != nil {
		return nil, fmt.Errorf("starting the render process: %w", err)
	}
	const startTimeout = time.Minute
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	keep := context.AfterFunc(ctx, p.stop)
	err = p.wire.receive(&report{})
	if !keep() {
		return nil, fmt.Errorf("starting the render process: %w", ctx.Err())
	} else if err != nil {
		p.stop()
		return nil, fmt.Errorf("the render process did not start (%v); main must call ServeChild first: %w", p.command.ProcessState, err)
	}
	return p, nil
}

func spawn(bounds limits) (*process, error) {
	program, err := executable()
	if err != nil {
		return nil, err
	}
	childJobs, jobs, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer childJobs.Close()
	reports, childReports, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, jobs.Close())
	}
	defer childReports.Close()
	p := &process{jobs: jobs, reports: reports, exited: make(chan struct{}), command: &exec.Cmd{
		Path:       program,
		Args:       []string{os.Args[0], fmt.Sprintf(childArgument, bounds.cpu, bounds.memory)},
		Env:        []string{},
		ExtraFiles: []*os.File{childJobs, childReports},
	}}
	if p.wire, err = newWire(reports, jobs); err == nil {
		err = p.command.Start()
	}
	if err != nil {
		return nil, errors.Join(err, jobs.Close(), reports.Close())
	}
	go func() {
		defer close(p.exited)
		_ = p.command.Wait() // how it ended is read from ProcessState
	}()
	return p, nil
}

// stop ends the child and waits for it. It may be called again, and from any goroutine.
func (p *process) stop() {
	// Each of these fails only if it has been done already.
	_ = p.command.Process.Kill()
	<-p.exited
	_ = p.jobs.Close()
	_ = p.reports.Close()
}

func (p *process) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// render holds one conversation with the child. After errChildLost the child is of no more use.
func (p *process) render(ctx context.Context, request Request) (*Result, error) {
	p.lookedUp = false
	if err := p.wire.send(p.jobFor(request)); errors.Is(err, errUnsendable) {
		return nil, errorf("the values are not plain data: %v", err)
	} else if err != nil {
		return nil, errors.Join(errChildLost, err)
	}
	p.apiVersions = request.APIVersions
	var supplyErr error
	for {
		var said report
		if err := p.wire.receive(&said); err != nil {
			return nil, errors.Join(errChildLost, err)
		}
		var given supply
		switch {
		case said.NeedChart:
			given = chartSupply(request.Chart)
		case said.Lookup != nil:
			p.lookedUp = true
			given, supplyErr = lookUp(ctx, request, *said.Lookup)
		case said.Fetch != nil:
			given.Documents, supplyErr = request.fetch(ctx, said.Fetch)
			given.Failed = supplyErr != nil
		case supplyErr != nil:
			return nil, supplyErr
		case said.Error != nil:
			return nil, said.Error
		default:
			return completed(said.Result, request.Chart), nil
		}
		if err := p.wire.send(given); err != nil {
			return nil, errors.Join(errChildLost, err)
		}
	}
}

func (p *process) jobFor(request Request) job {
	j := job{
		ChartDigest: request.Chart.Digest, Values: request.Values, Name: request.Name, Namespace: request.Namespace,
		Revision: request.Revision, IsUpgrade: request.IsUpgrade, KubeVersion: request.KubeVersion,
		CanLookUp: request.Lookup != nil, Options: request.Options, Nulls: request.Nulls,
		SameAPIVersions: len(request.APIVersions) > 0 && slices.Equal(request.APIVersions, p.apiVersions),
	}
	if !j.SameAPIVersions {
		j.APIVersions = request.APIVersions
	}
	return j
}

func chartSupply(chart *source.Chart) supply {
	given := supply{ChartVersion: chart.Helm.Metadata.Version}
	for _, file := range chart.Helm.Raw {
		given.ChartFiles = append(given.ChartFiles, &archive.BufferedFile{Name: file.Name, Data: file.Data})
	}
	return given
}

func lookUp(ctx context.Context, request Request, call lookupCall) (supply, error) {
	object, err := request.Lookup(ctx, call.APIVersion, call.Kind, call.Namespace, call.Name)
	if err != nil {
		return supply{Failed: true}, lookupError(call, err)
	}
	return supply{Object: object}, nil
}

// completed fills in what the child did not need to send.
func completed(result *Result, chart *source.Chart) *Result {
	if result.Metadata == nil {
		result.Metadata, result.ChartValues = chart.Helm.Metadata, chart.Helm.Values
	}
	return result
}
