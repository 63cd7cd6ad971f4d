package cli

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/windvane-dev/windvane/internal/cli/subject"
	"github.com/windvane-dev/windvane/internal/cli/suggest"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/frontend/command"
)

type uninstallFlags struct {
	connectionFlags
	operationFlags
	output format

	keepData, ignoreNotFound, retry bool
	giveUpAfter                     time.Duration
}

func newUninstallCommand() *cobra.Command {
	var f uninstallFlags
	cmd := &cobra.Command{
		Use:   "uninstall RELEASE",
		Short: "Uninstall a release that no object manages",
		Long: `Uninstall a Helm release, whoever made it, in turn with deploys. Run again after an interruption,
it carries on. A release that an object manages is uninstalled by deleting that object.`,
		Example:           "  windvane uninstall shop -n staging --keep-data",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: f.completeRelease,
		RunE:              func(cmd *cobra.Command, args []string) error { return f.uninstall(cmd, args[0]) },
	}
	flags := cmd.Flags()
	f.connectionFlags.bind(cmd)
	f.operationFlags.bind(flags)
	f.output.bind(cmd)
	flags.BoolVar(&f.keepData, "keep-data", false, "keep claims, volumes, CRDs, custom resources, Secrets and Namespaces")
	flags.BoolVar(&f.ignoreNotFound, "ignore-not-found", false, "succeed if there is no such release")
	flags.BoolVar(&f.retry, "retry", false, "run a hook again whose outcome is unknown, or that has outlasted the timeout")
	flags.DurationVar(&f.giveUpAfter, "give-up-after", 0, "once the uninstall is this old, stop and list what is left")
	return cmd
}

func (f *uninstallFlags) uninstall(cmd *cobra.Command, name string) error {
	c, err := f.connect(cmd.Context())
	if err != nil {
		return err
	}
	release, err := c.release(name)
	if err != nil {
		return err
	}
	history, err := subject.History(cmd.Context(), c.Client, release)
	if err != nil {
		return err
	} else if len(history) == 0 && !f.ignoreNotFound {
		return fmt.Errorf("release %q %w in namespace %s", name, subject.ErrNotFound, release.Namespace)
	}
	options := f.options()
	options.KeepData = f.keepData
	desired, err := f.desired(release, options)
	if err != nil {
		return err
	}
	if err := subject.Locate(cmd.Context(), c.view(), desired, history); err != nil {
		return err
	}
	desired.Deletion = &intent.Deletion{Since: time.Now(), GiveUpAfter: f.giveUpAfter}
	if f.retry {
		desired.Retry = subject.NewRetryRequest()
	}
	again := suggest.Uninstall(release, options)
	desired.Remedies = intent.Remedies{Retry: again + " --retry", GiveUp: again + " --give-up-after 1s"}
	if !f.noHooks {
		desired.Remedies.SkipDeleteHooks = again + " --no-hooks"
	}
	end, err := c.operate(cmd, &command.Operation{Desired: desired}, f.logs)
	if err != nil {
		return err
	}
	return f.output.conclude(cmd, end)
}
