package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/windvane-dev/windvane/internal/cli/helmargs"
	"github.com/windvane-dev/windvane/internal/cli/progress"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/frontend/command"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
	"github.com/windvane-dev/windvane/internal/render"
)

// deployFlags are those of deploy, which diff takes too.
type deployFlags struct {
	connectionFlags
	operationFlags
	chart  helmargs.Chart
	values helmargs.Values
	reuse  helmargs.Reuse
	render render.Options
	output format

	postRender helmargs.PostRender
	labels     map[string]string
	// admit, if set, may refuse the history that the command finds, or adjust to it what is desired.
	admit func(*intent.Desired, record.History) error

	// own holds the options that only deploy has.
	own                                        record.Options
	skipCRDs, install, alwaysRevise, preflight bool
	// plan is the digest that --plan gives.
	plan string
}

func (f *deployFlags) bind(cmd *cobra.Command) {
	flags := cmd.Flags()
	f.connectionFlags.bind(cmd)
	f.operationFlags.bind(flags)
	f.chart.Bind(flags)
	f.values.Bind(flags)
	f.reuse.Bind(flags)
	f.postRender.Bind(flags)
	f.output.bind(cmd)
	flags.BoolVarP(&f.install, "install", "i", true, "install a release that does not exist; with --install=false that is an error")
	flags.BoolVar(&f.alwaysRevise, "always-revise", false, "make a revision, and run its hooks, even if nothing has changed")
	flags.BoolVar(&f.preflight, "preflight", true, "before a Job or Pod runs or a CRD changes, dry-run all changes, and make none if one would be refused")
	flags.Bool("debug", false, "has no effect")
	flags.BoolVar(&f.own.CreateNamespace, "create-namespace", false, "create the namespace if it does not exist")
	flags.DurationVar(&f.own.ReadyFor.Duration, "ready-for", 0, "how long the objects must stay ready before the revision counts as deployed; a container that ends meanwhile fails it")
	flags.BoolVar(&f.own.WaitForJobs, "wait-for-jobs", false, "also wait until the chart's Jobs have succeeded")
	flags.BoolVar(&f.own.RollBack, "rollback-on-failure", false, "roll a failed upgrade back; a failed install is never uninstalled. Implies --wait")
	flags.BoolVar(&f.own.RollBack, "atomic", false, "the same as --rollback-on-failure")
	flags.BoolVar(&f.own.RollBackMigrated, "rollback-after-migration", false, "roll back even after a pre-upgrade Job or Pod has succeeded")
	flags.BoolVar(&f.own.TakeOwnership, "take-ownership", false, "take over objects that exist and belong to no release")
	flags.BoolVar(&f.own.Recreate, "recreate", false, "delete and recreate an object to change an immutable field, unless it may hold data")
	bindForceAndCleanUp(flags, &f.own)
	flags.StringToStringVarP(&f.labels, "labels", "l", nil, "labels for the release's record, as key1=val1,key2=val2; null removes one")
	flags.BoolVar(&f.render.EnableDNS, "enable-dns", false, "let templates resolve host names")
	flags.BoolVar(&f.own.PruneData, "prune-data", false, "delete a claim, volume, CRD or Namespace that has left the chart, and the claims and Secrets of a workload that has")
	flags.StringVar(&f.own.CRDs, "crds", "create", "what becomes of the chart's crds/ directory: create, upgrade or skip")
	flags.BoolVar(&f.skipCRDs, "skip-crds", false, "the same as --crds skip")
	flags.IntVar(&f.own.MaxHistory, "history-max", intent.DefaultMaxHistory, "how many revisions to keep; 0 keeps all. HELM_MAX_HISTORY sets the default")
	flags.StringVar(&f.own.Description, "description", "", "the revision's description in helm history")
	flags.BoolVar(&f.render.SkipSchema, "skip-schema-validation", false, "do not check the values against the chart's schema")
	flags.BoolVar(&f.render.SubNotes, "render-subchart-notes", false, "show the notes of subcharts too")
}

// operation reads the chart and values that the command names.
func (f *deployFlags) operation(cmd *cobra.Command, c *connection, name, chart string) (*command.Operation, error) {
	if text := os.Getenv("HELM_MAX_HISTORY"); text != "" && !cmd.Flags().Changed("history-max") {
		if err := cmd.Flags().Set("history-max", strings.TrimSpace(text)); err != nil {
			return nil, fmt.Errorf("HELM_MAX_HISTORY is %q, and not a number", text)
		}
	}
	desired, err := f.describe(c, name)
	if err != nil {
		return nil, err
	}
	if err := f.addPostRenderer(cmd, desired); err != nil {
		return nil, err
	}
	given, err := readInputs(cmd, &f.chart, &f.values, chart)
	if err != nil {
		return nil, err
	}
	progress.From(cmd.Context()).Doing("rendering the chart, and comparing it with the cluster")
	prepare := reusing(desired, &f.reuse, given)
	return &command.Operation{Desired: desired, Prepare: func(ctx context.Context, store record.Store, history record.History) error {
		if !f.install && len(history.Installed()) == 0 {
			return fmt.Errorf("release %s does not exist, and --install=false forbids installing it", desired.Release)
		}
		if f.admit != nil {
			if err := f.admit(desired, history); err != nil {
				return err
			}
		}
		desired.AlwaysRevise = f.alwaysRevise || relabels(f.labels, history)
		return prepare(ctx, store, history)
	}}, nil
}

func (f *deployFlags) describe(c *connection, name string) (*intent.Desired, error) {
	release, err := c.release(name)
	if err != nil {
		return nil, err
	}
	o := f.with(f.own)
	o.NoWait = o.NoWait && !o.RollBack
	switch _, known := crdPolicy(o.CRDs); {
	case !known:
		return nil, fmt.Errorf("--crds is %q, and not create, upgrade or skip", o.CRDs)
	case o.MaxHistory < 0:
		return nil, errors.New("--history-max must not be negative")
	case o.ReadyFor.Duration < 0:
		return nil, errors.New("--ready-for must not be negative")
	case f.skipCRDs:
		o.CRDs = "skip"
	}
	desired, err := f.desired(release, o)
	if err != nil {
		return nil, err
	}
	desired.Render, desired.AlwaysRevise, desired.SkipPreflight = f.render, f.alwaysRevise, !f.preflight
	desired.CreateNamespace, desired.Gate.Only = desired.CreateNamespace && f.install, f.plan
	remedies := &desired.Remedies
	remedies.Adopt, remedies.Recreate, remedies.SkipWait = "add --take-ownership", "add --recreate", "add --wait=false"
	remedies.SkipPreflight, remedies.RollBackMigrated = "add --preflight=false", "add --rollback-after-migration"
	desired.Labels = f.labels
	return desired, desired.Labels.Check()
}

func newDeployCommand() *cobra.Command {
	var f deployFlags
	var dryRun string
	var generateName bool
	cmd := &cobra.Command{
		Use:   "deploy RELEASE CHART",
		Short: "Install or upgrade a release, in turn with other deploys",
		Long: `Install or upgrade a release, as helm upgrade --install --wait does.

CHART is a directory, an archive, an archive's URL, REPOSITORY/CHART, oci://HOST/PATH/CHART, or a
name in --repo. Helm's repositories and registry logins are used.

Deploys of one release take turns, in order of arrival. Run again after a kill, Ctrl-C or a failure,
a deploy carries the same revision on. It renders each time, and adds no revision if the result is the same.`,
		Example: `  windvane deploy shop ./chart -n prod -f prod.yaml --set tag=v2
  windvane deploy shop oci://registry.example.com/charts/shop --version 1.4.0 --atomic`,
		Args: func(cmd *cobra.Command, args []string) error {
			if generateName {
				return cobra.ExactArgs(1)(cmd, args)
			}
			return cobra.ExactArgs(2)(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			if generateName {
				args = []string{helmargs.GenerateName(args[0]), args[0]}
			}
			c, err := f.connect(cmd.Context())
			if err != nil {
				return err
			}
			switch dryRun {
			case "none", "false":
				return f.deploy(cmd, c, args[0], args[1])
			case "server", "client", "true":
				report, err := f.preview(cmd, c, args[0], args[1])
				if err != nil {
					return err
				}
				return f.output.printReports(cmd, report)
			}
			return fmt.Errorf("--dry-run is %q, and not server, client or none", dryRun)
		},
	}
	f.bind(cmd)
	cmd.Flags().BoolVarP(&generateName, "generate-name", "g", false, "leave RELEASE out, and name a new release for the chart and the time")
	cmd.Flags().Func("plan", "carry out only the plan with this `digest`, which diff prints, or else change nothing", func(digest string) error {
		f.plan = strings.TrimSpace(digest)
		return intent.CheckDigest(f.plan) // an empty variable must not let any plan through
	})
	cmd.Flags().StringVar(&dryRun, "dry-run", "none", "write nothing, and print what diff would; client reads the cluster too")
	cmd.Flags().Lookup("dry-run").NoOptDefVal = "server"
	return cmd
}

func (f *deployFlags) deploy(cmd *cobra.Command, c *connection, name, chart string) error {
	end, err := f.run(cmd, c, name, chart)
	if err != nil {
		return err
	}
	return f.output.conclude(cmd, end)
}

func (f *deployFlags) run(cmd *cobra.Command, c *connection, name, chart string) (*ending, error) {
	op, err := f.operation(cmd, c, name, chart)
	if err != nil {
		return nil, err
	}
	end, err := c.operate(cmd, op, f.logs)
	if err != nil {
		return nil, err
	}
	if end.Revision == 0 && !f.own.CreateNamespace {
		// Whoever may not read the namespace goes without this hint.
		if live, err := c.Look(cmd.Context(), kube.NewRef(kube.Namespace, "", c.namespace)); live == nil && err == nil {
			end.Message += "\n  to create the namespace " + c.namespace + ": add --create-namespace"
		}
	}
	return end, nil
}
