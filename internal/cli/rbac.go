package cli

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/windvane-dev/windvane/internal/cli/helmargs"
	"github.com/windvane-dev/windvane/internal/cli/progress"
	"github.com/windvane-dev/windvane/internal/cli/rbac"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/source"
)

// chartInputs are the flags that name a chart and its values, for a command that deploys nothing.
type chartInputs struct {
	chart  helmargs.Chart
	values helmargs.Values
}

func (f *chartInputs) bind(cmd *cobra.Command) {
	f.chart.Bind(cmd.Flags())
	f.values.Bind(cmd.Flags())
}

func (f *chartInputs) load(cmd *cobra.Command, name string) (*source.Chart, map[string]any, error) {
	given, err := readInputs(cmd, &f.chart, &f.values, name)
	return given.Chart, given.Values, err
}

type rbacFlags struct {
	connectionFlags
	inputs chartInputs
	rbac.Options
	account string
	reads   []string
	offline bool
}

func newRBACCommand() *cobra.Command {
	var f rbacFlags
	cmd := &cobra.Command{
		Use:   "rbac CHART",
		Short: "Print the least rights that deploy a chart",
		Long: `Print a ServiceAccount, and the least roles and bindings that let it install, upgrade and uninstall
the chart with the given values. Hooks, CRDs, lookups and the rights that the chart's own roles grant are included.

The cluster is asked for its APIs and for what the release has now, which an upgrade may prune. Nothing is written.`,
		Example: `  windvane rbac ./chart --name shop -n prod -f prod.yaml | kubectl apply -f -
  windvane rbac oci://registry.example.com/charts/shop --service-account flux-system:deployer --offline`,
		Args: cobra.ExactArgs(1),
		RunE: f.run,
	}
	f.bind(cmd)
	f.inputs.bind(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.Release.Name, "name", "", "the release's name; by default the chart's")
	flags.StringVar(&f.account, "service-account", "deployer", "the account, as NAME or NAMESPACE:NAME")
	flags.StringSliceVar(&f.reads, "reads", nil, "a Secret, ConfigMap or chartRef that a Release names, as KIND/NAME in the account's namespace")
	flags.BoolVarP(&f.AnyRelease, "all-namespaces", "A", false, "for releases of any name in any namespace, as an operator has them")
	flags.BoolVar(&f.Tests, "tests", false, "include the chart's test hooks")
	flags.BoolVar(&f.Diagnostics, "diagnostics", false, "add reading Pods, their logs and Events, so that a failure's message can name its cause")
	flags.BoolVar(&f.Leases, "leases", false, "add Leases, by which deploy commands take turns in order; a controller needs none")
	flags.BoolVar(&f.offline, "offline", false, "ask no cluster, and assume Kubernetes' own APIs")
	return cmd
}

func (f *rbacFlags) run(cmd *cobra.Command, args []string) error {
	ctx, display := cmd.Context(), progress.From(cmd.Context())
	var client *kube.Client
	f.Release.Namespace = cmp.Or(f.withHelmEnvironment().Context.Namespace, "default")
	if !f.offline {
		c, err := f.connect(ctx)
		if err != nil {
			return fmt.Errorf("%w\n  to do without a cluster: add --offline", err)
		}
		client, f.Release.Namespace = c.Client, c.namespace
	}
	chart, values, err := f.inputs.load(cmd, args[0])
	if err != nil {
		return err
	}
	f.Release.Name = cmp.Or(f.Release.Name, chart.Helm.Name())
	needs, err := f.needs(client)
	if err != nil {
		return err
	}
	display.Doing("rendering the chart")
	if err = needs.AddChart(ctx, chart, values); err == nil && client != nil && !f.AnyRelease {
		err = needs.AddInstalled(ctx)
	}
	if err != nil {
		return err
	}
	manifest, err := needs.Manifest()
	if err != nil {
		return err
	}
	for _, warning := range needs.Warnings() {
		display.Warn(warning)
	}
	display.Close()
	_, err = cmd.OutOrStdout().Write(manifest)
	return err
}

// needs checks the names, and begins with the rights that the flags ask for.
func (f *rbacFlags) needs(client *kube.Client) (*rbac.Needs, error) {
	f.Account = kube.Account{Namespace: f.Release.Namespace, Name: f.account}
	if namespace, name, found := strings.Cut(f.account, ":"); found {
		f.Account = kube.Account{Namespace: namespace, Name: name}
	}
	if err := chartutil.ValidateReleaseName(f.Release.Name); err != nil {
		return nil, fmt.Errorf("%q: %w; give another with --name", f.Release.Name, err)
	} else if problems := validation.IsDNS1123Label(f.Release.Namespace); len(problems) > 0 {
		return nil, fmt.Errorf("the namespace %q: %s", f.Release.Namespace, problems[0])
	} else if problems := append(validation.IsDNS1123Label(f.Account.Namespace), validation.IsDNS1123Subdomain(f.Account.Name)...); len(problems) > 0 {
		return nil, fmt.Errorf("--service-account %q: %s", f.account, problems[0])
	}
	needs := rbac.New(client, f.Options)
	for _, read := range f.reads {
		if kind, name, _ := strings.Cut(read, "/"); len(validation.IsDNS1123Subdomain(name)) > 0 || !needs.AddInput(kind, name) {
			return nil, fmt.Errorf("--reads %q: it must be secret/NAME, configmap/NAME or a chartRef's KIND/NAME", read)
		}
	}
	return needs, nil
}
