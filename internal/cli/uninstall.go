package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	helmcommon "helm.sh/helm/v4/pkg/release/common"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/windvane-dev/windvane/internal/cli/subject"
	"github.com/windvane-dev/windvane/internal/cli/suggest"
	"github.com/windvane-dev/windvane/internal/cli/term"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/frontend/command"
	"github.com/windvane-dev/windvane/internal/record"
)

type uninstallFlags struct {
	connectionFlags
	operationFlags
	output format

	// own holds the options that only uninstall has.
	own                   record.Options
	ignoreNotFound, retry bool
	giveUpAfter           time.Duration
}

func (f *uninstallFlags) bind(cmd *cobra.Command) {
	flags := cmd.Flags()
	f.connectionFlags.bind(cmd)
	f.operationFlags.bind(flags)
	f.output.bind(cmd)
	flags.BoolVar(&f.own.KeepData, "keep-data", false, "keep claims, volumes, CRDs, custom resources, Secrets and Namespaces")
	flags.BoolVar(&f.own.KeepHistory, "keep-history", false, "keep the records, the last marked uninstalled")
	flags.StringVar(&f.own.Description, "description", "", "with --keep-history, the last revision's description in helm history")
	flags.StringVar(&f.own.Cascade, "cascade", suggest.DefaultCascade, "what becomes of what the objects own: background, foreground or orphan")
	flags.BoolVar(&f.ignoreNotFound, "ignore-not-found", false, "succeed if there is no such release")
	flags.BoolVar(&f.retry, "retry", false, "run a hook again whose outcome is unknown, or that has outlasted the timeout")
	flags.DurationVar(&f.giveUpAfter, "give-up-after", 0, "once the uninstall is this old, stop and list what is left")
}

func newUninstallCommand() *cobra.Command {
	var f uninstallFlags
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "uninstall RELEASE",
		Short: "Uninstall a release that no object manages",
		Long: `Uninstall a Helm release, whoever made it, in turn with deploys. Run again after an interruption,
it carries on. A release that an object manages is uninstalled by deleting that object.`,
		Example:           "  windvane uninstall shop -n staging --keep-data",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: f.completeRelease,
		RunE: func(cmd *cobra.Command, args []string) error {
			c, err := f.connect(cmd.Context())
			if err != nil {
				return err
			} else if dryRun {
				return f.preview(cmd, c, args[0])
			}
			end, err := f.run(cmd, c, args[0])
			if err != nil {
				return err
			}
			return f.output.conclude(cmd, end)
		},
	}
	f.bind(cmd)
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "write nothing, and list what would be deleted and kept")
	return cmd
}

func (f *uninstallFlags) run(cmd *cobra.Command, c *connection, name string) (*ending, error) {
	desired, err := f.describe(cmd.Context(), c, name)
	if err != nil {
		return nil, err
	}
	return c.operate(cmd, &command.Operation{Desired: desired}, f.logs)
}

func (f *uninstallFlags) describe(ctx context.Context, c *connection, name string) (*intent.Desired, error) {
	dependents, known := map[string]metav1.DeletionPropagation{
		"background": metav1.DeletePropagationBackground, "foreground": metav1.DeletePropagationForeground, "orphan": metav1.DeletePropagationOrphan,
	}[f.own.Cascade]
	if !known {
		return nil, fmt.Errorf("--cascade is %q, and not background, foreground or orphan", f.own.Cascade)
	}
	release, err := c.release(name)
	if err != nil {
		return nil, err
	}
	history, err := subject.History(ctx, c.Client, release)
	switch head := history.Head(); {
	case err != nil:
		return nil, err
	case head == nil && !f.ignoreNotFound:
		return nil, fmt.Errorf("release %q %w in namespace %s", name, subject.ErrNotFound, release.Namespace)
	case head != nil && head.Status == helmcommon.StatusUninstalled && f.own.KeepHistory:
		return nil, fmt.Errorf("the release named %q is already deleted", name)
	}
	options := f.with(f.own)
	desired, err := f.desired(release, options)
	if err != nil {
		return nil, err
	}
	desired.Deletion = &intent.Deletion{Since: time.Now(), GiveUpAfter: f.giveUpAfter, KeepHistory: options.KeepHistory, Dependents: dependents}
	if f.retry {
		desired.Retry = subject.NewRetryRequest()
	}
	again := suggest.Uninstall(release, options)
	desired.Remedies = intent.Remedies{Retry: again + " --retry", GiveUp: again + " --give-up-after 1s"}
	if !f.noHooks {
		desired.Remedies.SkipDeleteHooks = again + " --no-hooks"
	}
	return desired, subject.Locate(ctx, c.view(), desired, history)
}

// removalPreview is the result of uninstall --dry-run.
type removalPreview struct {
	Name      string   `json:"name"`
	Namespace string   `json:"namespace"`
	Delete    []string `json:"delete"`
	Keep      []string `json:"keep"`
}

func (p *removalPreview) Text(out term.Stream) (text string) {
	for _, object := range p.Delete {
		text += out.Paint(term.Red, "delete "+object) + "\n"
	}
	for _, object := range p.Keep {
		text += out.Paint(term.Plain, "keep "+object) + "\n"
	}
	return text + fmt.Sprintf("%s: would uninstall: %d to delete, %d to keep.\n", p.Name, len(p.Delete), len(p.Keep))
}

func (f *uninstallFlags) preview(cmd *cobra.Command, c *connection, name string) error {
	desired, err := f.describe(cmd.Context(), c, name)
	if err != nil {
		return err
	}
	deleted, kept, err := newDriver().Removable(cmd.Context(), c.view(), desired)
	if err != nil {
		return errors.New(name + ": " + c.aim.Within(err.Error()))
	}
	preview := &removalPreview{Name: name, Namespace: c.namespace, Delete: []string{}, Keep: []string{}}
	for _, ref := range deleted {
		preview.Delete = append(preview.Delete, ref.String())
	}
	for _, object := range kept {
		preview.Keep = append(preview.Keep, object.Ref.String()+" ("+object.Why+")")
	}
	return f.output.print(cmd, preview)
}
