package dropin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	helmcli "helm.sh/helm/v4/pkg/cli"
	"k8s.io/client-go/util/flowcontrol"

	"github.com/windvane-dev/windvane/internal/cli"
	"github.com/windvane-dev/windvane/internal/cli/helmargs"
	"github.com/windvane-dev/windvane/internal/cli/progress"
	"github.com/windvane-dev/windvane/internal/cli/term"
)

// operation is a command of Helm's that the engine runs.
type operation struct {
	// own is windvane's command that does the work.
	own *cli.Embedded
	run func(*call) error
	// dryRun, if set, runs in the place of Helm's own dry run.
	dryRun func(c *call, helm func() error) error
}

// call is one run of an operation. The context of its command holds a progress.Display.
type call struct {
	cmd      *cobra.Command
	args     []string
	settings *helmcli.EnvSettings
}

func newOperations() map[string]operation {
	return map[string]operation{"install": newInstall(), "upgrade": newUpgrade(), "rollback": newRollback(), "uninstall": newUninstall()}
}

// takeOver has the engine run a command, whenever that would write to records in Secrets.
func takeOver(cmd *cobra.Command, op operation) {
	addOwnFlags(cmd, op.own.Flags())
	programs := allowPrograms(cmd)
	wrap(cmd, func(cmd *cobra.Command, args []string, helm func() error) error {
		if err := checkFlags(cmd.Flags()); err != nil {
			return err
		}
		byHelm := func() error { return programs.around(cmd, args, helm) }
		if driver := otherDriver(); driver != "" {
			return leaveToHelm(cmd, driver, byHelm)
		}
		settings, err := helmargs.Settings(cmd.Flags())
		if err = errors.Join(err, passFlags(cmd.Flags(), op.own.Flags())); err != nil {
			return err
		}
		if settings.QPS > 0 {
			op.own.WrapTransport(pace(settings))
		}
		c := &call{cmd: cmd, args: args, settings: settings}
		switch {
		case !isDryRun(cmd):
			return c.runOnEngine(op.run)
		case op.dryRun != nil:
			return op.dryRun(c, byHelm)
		}
		return byHelm()
	})
}

// otherDriver returns HELM_DRIVER, unless that stands for Secrets.
func otherDriver() string {
	if driver := os.Getenv("HELM_DRIVER"); driver != "secret" && driver != "secrets" {
		return driver
	}
	return ""
}

func leaveToHelm(cmd *cobra.Command, driver string, helm func() error) (err error) {
	cmd.Flags().Visit(func(f *pflag.Flag) {
		if _, added := f.Annotations[addedAnnotation]; added {
			err = fmt.Errorf("--%s needs Windvane's engine, and HELM_DRIVER is %q: unset that, or leave the flag out", f.Name, driver)
		}
	})
	if err != nil {
		return err
	}
	cmd.PrintErrf("Warning: HELM_DRIVER is %q, so Helm's own %s runs: it takes no turn, and is not resumed. Windvane's engine needs records in Secrets.\n", driver, cmd.Name())
	return helm()
}

// isDryRun leaves it to Helm to refuse a value that means nothing.
func isDryRun(cmd *cobra.Command) bool {
	value := text(cmd, "dry-run")
	dry, notBoolean := strconv.ParseBool(value)
	return dry || (notBoolean != nil && value != "none")
}

func (c *call) runOnEngine(run func(*call) error) error {
	log.SetOutput(io.Discard) // Helm's library prints values there
	ctx, stop := signal.NotifyContext(c.cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	stderr := term.NewStream(os.Stderr)
	display := progress.Quiet(stderr)
	if stderr.Terminal || c.settings.Debug {
		display = progress.Start(ctx, stderr)
	}
	defer display.Close()
	c.cmd.SetContext(display.Into(ctx))
	if err := run(c); err != nil {
		return errors.New(stderr.Paint(term.Plain, err.Error()))
	}
	return nil
}

// say prints a line of Helm's output.
func (c *call) say(format string, args ...any) {
	progress.From(c.cmd.Context()).Status("", "") // both streams may lead to one terminal
	fmt.Fprintf(c.cmd.OutOrStdout(), format+"\n", args...)
}

// pace holds requests to --qps and --burst-limit. Leases are exempt: a command that cannot renew its own loses its turn.
func pace(settings *helmcli.EnvSettings) func(http.RoundTripper) http.RoundTripper {
	limiter := flowcontrol.NewTokenBucketRateLimiter(settings.QPS, max(settings.BurstLimit, 1))
	return func(next http.RoundTripper) http.RoundTripper { return pacedTransport{limiter, next} }
}

type pacedTransport struct {
	limiter flowcontrol.RateLimiter
	next    http.RoundTripper
}

func (p pacedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if !strings.HasPrefix(request.URL.Path, "/apis/coordination.k8s.io/") {
		if err := p.limiter.Wait(request.Context()); err != nil {
			return nil, err
		}
	}
	return p.next.RoundTrip(request)
}
