package cli

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/windvane-dev/windvane/api/v1alpha1"
	"github.com/windvane-dev/windvane/internal/controller"
	"github.com/windvane-dev/windvane/internal/frontend/release"
	"github.com/windvane-dev/windvane/internal/render"
)

// runOptions are the flags that every way of running shares.
type runOptions struct {
	kubeconfig, kubeContext      string
	workers                      int
	metricsAddress, probeAddress string
	elect                        bool
	election                     controller.ElectionOptions
	selector, notifyURLFile      string
	trusted                      []string
	logging                      loggingOptions
	watches                      watchesOptions
	flux                         fluxOptions
}

// process is a controller process that is about to run.
type process struct {
	controller.ProcessOptions
	// ownNamespace is the Pod's or, out of cluster, the kubeconfig's.
	ownNamespace string
	selector     labels.Selector
}

func newRunCommand() *cobra.Command {
	var o runOptions
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run the controller",
		Long: `Run the controller, which serves Release objects; with --watches-file, an operator's own kinds;
or, with --flux, Flux's HelmRelease objects.

It honours KUBECONFIG, and WATCH_NAMESPACE: a comma-separated list of the namespaces to serve, or empty for all.`,
		Example: "  windvane run --leader-elect",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			p, err := o.newProcess()
			if err != nil {
				return err
			}
			if o.flux.enabled {
				return o.serveFlux(cmd.Context(), p)
			}
			if o.watches.file != "" {
				return o.serveWatches(cmd.Context(), p)
			}
			return o.serveReleases(cmd.Context(), p)
		},
	}
	o.bind(cmd.Flags())
	return cmd
}

func (o *runOptions) bind(flags *pflag.FlagSet) {
	flags.StringVar(&o.kubeconfig, "kubeconfig", "", "path of the kubeconfig; by default KUBECONFIG, ~/.kube/config or the Pod's account")
	flags.StringVar(&o.kubeContext, "kube-context", "", "context of the kubeconfig to use")
	flags.IntVar(&o.workers, "max-concurrent-reconciles", controller.DefaultWorkers, "how many releases are worked on at once; one that waits does not count")
	flags.StringVar(&o.metricsAddress, "metrics-bind-address", ":8080", "address of the metrics endpoint; 0 turns it off")
	flags.StringVar(&o.probeAddress, "health-probe-bind-address", ":8081", "address of /healthz and /readyz; 0 turns them off")
	flags.BoolVar(&o.elect, "leader-elect", false, "work only while holding a Lease, so that several replicas can run")
	flags.StringVar(&o.election.Name, "leader-election-id", "", "name of the Lease; by default windvane, with a suffix for each selector")
	flags.StringVar(&o.election.Namespace, "leader-election-namespace", "", "namespace of the Lease; by default the controller's own")
	flags.DurationVar(&o.election.LeaseDuration, "leader-election-lease-duration", controller.DefaultLeaseDuration, "how long a standby waits for a silent leader")
	flags.DurationVar(&o.election.RenewDeadline, "leader-election-renew-deadline", controller.DefaultRenewDeadline, "how long a leader works on without renewing its Lease")
	flags.DurationVar(&o.election.RetryPeriod, "leader-election-retry-period", controller.DefaultRetryPeriod, "how often the Lease is renewed, or asked for")
	flags.StringVar(&o.selector, "watch-label-selector", "", "serve only the objects that this label selector matches: one shard")
	flags.StringSliceVar(&o.trusted, "trusted-namespaces", nil,
		"namespaces where a Release with no serviceAccountName has the controller's rights; by default its own, and * for all")
	flags.StringVar(&o.notifyURLFile, "notify-url-file", "", "file with the URL of a webhook, such as Slack's, that is told of deploys, failures, recoveries and waiting plans")
	o.logging.bind(flags)
	o.watches.bind(flags)
	o.flux.bind(flags)
}

func (o *runOptions) newProcess() (*process, error) {
	if o.workers < 1 {
		return nil, errors.New("--max-concurrent-reconciles must be at least 1")
	}
	if err := cmp.Or(o.watches.check(), o.flux.check()); err != nil {
		return nil, err
	}
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = o.kubeconfig
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: o.kubeContext})
	p := &process{}
	var err error
	if p.Config, err = loader.ClientConfig(); err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	if p.ownNamespace, _, err = loader.Namespace(); err != nil {
		return nil, fmt.Errorf("finding the controller's namespace: %w", err)
	}
	if p.selector, err = labels.Parse(o.selector); err != nil {
		return nil, fmt.Errorf("--watch-label-selector: %w", err)
	}
	if p.Log, err = o.logging.install(); err != nil {
		return nil, err
	}
	p.Namespaces = strings.FieldsFunc(os.Getenv("WATCH_NAMESPACE"), func(r rune) bool { return r == ',' || r == ' ' })
	p.Metrics.BindAddress, p.ProbeAddress, p.NotifyURLFile = o.metricsAddress, o.probeAddress, o.notifyURLFile
	followMemoryLimit(p.Log)
	return p, nil
}

// holdElection names the Lease, if the flags ask for one. lease is its name unless they say another.
func (o *runOptions) holdElection(p *process, lease string) {
	if o.elect {
		election := o.election
		election.Name, election.Namespace = cmp.Or(election.Name, lease), cmp.Or(election.Namespace, p.ownNamespace)
		p.Election = &election
	}
}

// shardLease gives each selector a Lease of its own, so that shards work side by side.
func (p *process) shardLease(lease string) string {
	if p.selector.Empty() {
		return lease
	}
	return fmt.Sprintf("%s-%.5x", lease, sha256.Sum256([]byte(p.selector.String())))
}

func (o *runOptions) serveReleases(ctx context.Context, p *process) error {
	o.holdElection(p, p.shardLease("windvane"))
	front := release.FrontEnd{TrustedNamespaces: o.trusted}
	if o.trusted == nil {
		front.TrustedNamespaces = []string{p.ownNamespace}
	}
	// Anyone who may create a Release chooses its chart, so templates run apart from the controller.
	renderer := render.NewIsolated(render.IsolatedOptions{})
	defer renderer.Close()
	p.Renderer, p.AddToScheme = renderer, v1alpha1.AddToScheme
	return controller.Run(ctx, p.ProcessOptions, func(rt *controller.Runtime) error {
		_, err := rt.Serve(front, controller.Options{Name: "release", Workers: o.workers, Selector: p.selector})
		return err
	})
}
