package cli

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"

	"github.com/windvane-dev/windvane/internal/cli/helmargs"
	"github.com/windvane-dev/windvane/internal/cli/subject"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/frontend/command"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// This file lets windvane-helm run commands without their output. Its contexts hold a progress.Display.

// Embedded is a command whose flags another command line sets.
type Embedded struct {
	cmd        *cobra.Command
	connection *connectionFlags
}

func embed(connection *connectionFlags, bind func(*cobra.Command)) *Embedded {
	e := &Embedded{cmd: &cobra.Command{}, connection: connection}
	bind(e.cmd)
	return e
}

// NewReader returns an Embedded that has only the connection flags.
func NewReader() *Embedded {
	var f connectionFlags
	return embed(&f, f.bind)
}

// Flags returns the command's flags.
func (e *Embedded) Flags() *pflag.FlagSet { return e.cmd.Flags() }

// WrapTransport puts wrap around every request to the cluster.
func (e *Embedded) WrapTransport(wrap func(http.RoundTripper) http.RoundTripper) {
	e.connection.wrap = wrap
}

// History returns a release's revisions.
func (e *Embedded) History(ctx context.Context, name string) (record.History, error) {
	c, err := e.connect(ctx)
	if err != nil {
		return nil, err
	}
	return subject.History(ctx, c.Client, kube.Release{Namespace: c.namespace, Name: name})
}

func (e *Embedded) connect(ctx context.Context) (*connection, error) {
	e.cmd.SetContext(ctx)
	return e.connection.connect(ctx)
}

// succeeded turns an ending that is a failure into an error.
func succeeded(end *ending, err error) (*ending, error) {
	if err == nil && end.State == intent.Stalled.String() {
		return nil, errors.New(end.Message)
	}
	return end, err
}

// Deploy is `windvane deploy`.
type Deploy struct {
	*Embedded
	flags deployFlags
}

// NewDeploy returns a Deploy that leaves all downloads to Helm's code.
func NewDeploy() *Deploy {
	d := &Deploy{}
	d.Embedded, d.flags.chart.ByHelm = embed(&d.flags.connectionFlags, d.flags.bind), true
	return d
}

// Inputs reads the chart and the values.
func (d *Deploy) Inputs(ctx context.Context, chart string) (helmargs.Inputs, error) {
	d.cmd.SetContext(ctx)
	return readInputs(d.cmd, &d.flags.chart, &d.flags.values, chart)
}

// Run returns the record that it has deployed, which holds secrets. admit sees the history once the
// command's turn has come, and whenever that may have changed before the command has a revision.
func (d *Deploy) Run(ctx context.Context, name, chart string, admit func(*intent.Desired, record.History) error) (*helmrelease.Release, error) {
	c, err := d.connect(ctx)
	if err != nil {
		return nil, err
	}
	var refusal error
	d.flags.admit = func(desired *intent.Desired, history record.History) error {
		refusal = admit(desired, history)
		return refusal
	}
	end, err := succeeded(d.flags.run(d.cmd, c, name, chart))
	if err != nil {
		return nil, cmp.Or(refusal, err)
	} else if payload := end.outcome.HeadPayload; payload != nil {
		return payload.Release()
	}
	return record.Store{View: c.view(), Release: kube.Release{Namespace: end.Namespace, Name: name}}.ReadWhole(ctx, end.outcome.History.Head())
}

// Rollback is `windvane rollback`, for a release that no object manages. Each run that resumes nothing makes a revision.
type Rollback struct {
	*Embedded
	flags rollbackFlags
}

// NewRollback returns a Rollback.
func NewRollback() *Rollback {
	r := &Rollback{}
	r.Embedded = embed(&r.flags.connectionFlags, r.flags.bind)
	return r
}

// Run goes back to the revision that pick names once the command's turn has come. clientSide is for the record; see intent.Policy.
func (r *Rollback) Run(ctx context.Context, name string, clientSide bool, pick func(record.History) (int, error)) error {
	c, err := r.connect(ctx)
	if err != nil {
		return err
	}
	release := kube.Release{Namespace: c.namespace, Name: name}
	history, err := subject.History(ctx, c.Client, release)
	if err != nil {
		return err
	}
	desired, err := r.flags.describe(ctx, c, release, history)
	if err != nil {
		return err
	}
	desired.AlwaysRevise, desired.RecordClientSideApply = true, clientSide
	var picked *command.Operation
	var refusal error
	prepare := func(ctx context.Context, store record.Store, history record.History) error {
		if picked == nil {
			var revision int
			if revision, refusal = pick(history); refusal != nil {
				return refusal
			}
			picked = command.NewRollback(desired, revision, r.flags.acrossMigrations)
		}
		return picked.Prepare(ctx, store, history)
	}
	_, err = succeeded(c.operate(r.cmd, &command.Operation{Desired: desired, Prepare: prepare}, r.flags.logs))
	return cmp.Or(refusal, err)
}

// Uninstall is `windvane uninstall`.
type Uninstall struct {
	*Embedded
	flags uninstallFlags
}

// NewUninstall returns an Uninstall.
func NewUninstall() *Uninstall {
	u := &Uninstall{}
	u.Embedded = embed(&u.flags.connectionFlags, u.flags.bind)
	return u
}

// Run returns the objects that were kept.
func (u *Uninstall) Run(ctx context.Context, name string) (kept []kube.Ref, err error) {
	c, err := u.connect(ctx)
	if err != nil {
		return nil, err
	}
	end, err := succeeded(u.flags.run(u.cmd, c, name))
	if err != nil {
		return nil, err
	}
	if head := end.outcome.History.Head(); head != nil && head.Journal != nil {
		kept = head.Journal.Kept
	}
	return kept, nil
}

// HelmVersion returns that of the Helm library in this binary.
func HelmVersion() string { return thisBuild().Helm }
