package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/windvane-dev/windvane/internal/controller"
	"github.com/windvane-dev/windvane/internal/frontend/ownkind"
	"github.com/windvane-dev/windvane/internal/frontend/watches"
	"github.com/windvane-dev/windvane/internal/render"
)

// watchesOptions are the flags of operator-sdk's helm-operator.
type watchesOptions struct {
	file                              string
	period                            time.Duration
	hideOverrides                     bool
	secureMetrics, metricsRBAC, http2 bool
}

// bind also adds the original's other names for flags that the set has already.
func (o *watchesOptions) bind(flags *pflag.FlagSet) {
	file := ""
	if filepath.Base(os.Args[0]) == "helm-operator" {
		file = "./watches.yaml"
	}
	flags.StringVar(&o.file, "watches-file", file, "serve the kinds in this operator-sdk watches.yaml, instead of Release objects")
	flags.DurationVar(&o.period, "reconcile-period", ownkind.DefaultPeriod, "with --watches-file, how often to check what is not watched")
	flags.BoolVar(&o.hideOverrides, "suppress-override-values", false, "with --watches-file, mask also those overrideValues that are written out in the file")
	flags.BoolVar(&o.secureMetrics, "metrics-secure", false, "with --watches-file, serve metrics over HTTPS")
	flags.BoolVar(&o.metricsRBAC, "metrics-require-rbac", false, "with --metrics-secure, serve metrics only to those who may get /metrics")
	flags.BoolVar(&o.http2, "enable-http2", false, "with --metrics-secure, allow HTTP/2")

	hidden := pflag.NewFlagSet("", pflag.ContinueOnError)
	for old, name := range map[string]string{"metrics-addr": "metrics-bind-address", "enable-leader-election": "leader-elect", "zap-encoder": "log-encoding"} {
		alias := *flags.Lookup(name)
		alias.Name = old
		hidden.AddFlag(&alias)
	}
	hidden.Func("zap-log-level", "", func(level string) error { return flags.Set("log-level", fromZapLevel(level)) })
	hidden.BoolFunc("zap-devel", "", func(text string) error { return zapDevel(flags, text) })
	hidden.String("zap-stacktrace-level", "", "")
	hidden.String("zap-time-encoding", "", "")
	hidden.VisitAll(func(flag *pflag.Flag) { flag.Hidden = true })
	flags.AddFlagSet(hidden)
}

func fromZapLevel(level string) string {
	if verbosity, err := strconv.Atoi(level); err == nil && verbosity > 0 {
		return "debug"
	} else if level = strings.ToLower(level); level == "panic" {
		return "error"
	}
	return level
}

// zapDevel changes only defaults.
func zapDevel(flags *pflag.FlagSet, text string) error {
	devel, err := strconv.ParseBool(text)
	if devel && !flags.Changed("log-level") {
		err = flags.Set("log-level", "debug")
	}
	if devel && !flags.Changed("log-encoding") && !flags.Changed("zap-encoder") {
		err = errors.Join(err, flags.Set("log-encoding", "console"))
	}
	return err
}

// check refuses protection that would be promised and not given.
func (o *watchesOptions) check() error {
	if o.metricsRBAC && !o.secureMetrics {
		return errors.New("--metrics-require-rbac needs --metrics-secure")
	} else if o.secureMetrics && o.file == "" {
		return errors.New("--metrics-secure needs --watches-file")
	}
	return nil
}

func (o *runOptions) serveWatches(ctx context.Context, p *process) error {
	list, err := watches.Load(o.watches.file)
	if err != nil {
		return err
	}
	o.holdElection(p, p.shardLease(cmp.Or(os.Getenv("OPERATOR_NAME"), strings.ToLower(list[0].Kind.GroupKind().String()))))
	p.Metrics.SecureServing = o.watches.secureMetrics
	if !o.watches.http2 {
		p.Metrics.TLSOpts = append(p.Metrics.TLSOpts, func(config *tls.Config) { config.NextProtos = []string{"http/1.1"} })
	}
	if o.watches.metricsRBAC {
		p.Metrics.FilterProvider = requireRBAC
	}
	p.Renderer = render.NewInProcess() // the charts are the operator's own
	binary := thisBuild()
	return controller.Run(ctx, p.ProcessOptions, func(rt *controller.Runtime) error {
		return watches.Serve(rt, list, watches.Options{
			Period: o.watches.period, Workers: o.workers, Selector: p.selector, Namespace: p.ownNamespace, HideOverrides: o.watches.hideOverrides,
			Version: binary.Version, Commit: binary.Commit,
		})
	})
}
