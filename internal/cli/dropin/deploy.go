package dropin

import (
	"errors"
	"fmt"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/release/common"
	"helm.sh/helm/v4/pkg/storage/driver"
	"k8s.io/apimachinery/pkg/types"

	"github.com/windvane-dev/windvane/internal/cli"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/record"
)

func newInstall() operation {
	deploy := cli.NewDeploy()
	return operation{own: deploy.Embedded, run: func(c *call) error {
		if err := c.install(deploy); err != nil {
			return fmt.Errorf("INSTALLATION FAILED: %w", err)
		}
		return nil
	}}
}

func newUpgrade() operation {
	deploy := cli.NewDeploy()
	return operation{
		own:    deploy.Embedded,
		run:    func(c *call) error { return c.upgrade(deploy) },
		dryRun: func(c *call, helm func() error) error { return c.dryRunUpgrade(deploy, helm) },
	}
}

func (c *call) install(deploy *cli.Deploy) error {
	naming := action.Install{GenerateName: isSet(c.cmd, "generate-name"), NameTemplate: text(c.cmd, "name-template")}
	name, chart, err := naming.NameAndChart(c.args)
	flags := deploy.Flags()
	if err = errors.Join(err, c.prepare(deploy), flags.Set("reset-values", "true"), flags.Set("history-max", "0")); err != nil {
		return err
	}
	var admitted types.UID // this command may have closed that record since
	release, err := deploy.Run(c.cmd.Context(), name, chart, func(desired *intent.Desired, history record.History) error {
		if head := history.Head(); head != nil {
			if (head.Live.UID != admitted || head.Deployed()) && !mayInstallOver(head, isSet(c.cmd, "replace")) {
				return errors.New("cannot reuse a name that is still in use")
			}
			admitted = head.Live.UID
		}
		desired.RecordClientSideApply = c.isClientSide()
		return nil
	})
	if err != nil {
		return err
	}
	return c.printRelease(release)
}

// mayInstallOver reports whether a name is free, or its install is there to be carried on.
func mayInstallOver(head *record.Revision, replace bool) bool {
	if replace && (head.Status == common.StatusUninstalled || head.Status == common.StatusFailed || head.Unfinished()) {
		return true
	} else if !head.Unfinished() || head.Journal.Action != record.Install {
		return false
	}
	// After a failure with --atomic, Helm would have uninstalled the release.
	options := head.Journal.Holder.Options
	return head.Journal.Failure == nil || (options != nil && options.RollBack)
}

func (c *call) upgrade(deploy *cli.Deploy) error {
	name, mayInstall, table := c.args[0], isSet(c.cmd, "install"), text(c.cmd, "output") == "table"
	err := c.prepare(deploy)
	if !mayInstall {
		err = errors.Join(err, deploy.Flags().Set("create-namespace", "false"))
	}
	if err != nil {
		return err
	}
	installs := false
	release, err := deploy.Run(c.cmd.Context(), name, c.args[1], func(desired *intent.Desired, history record.History) error {
		absent := len(history.Installed()) == 0
		if absent && !mayInstall {
			return driver.NewErrNoDeployedReleases(name)
		} else if absent && table && !installs {
			c.say("Release %q does not exist. Installing it now.", name)
		}
		installs, desired.RecordClientSideApply = absent, c.isClientSide()
		if desired.MaxHistory == 1 {
			desired.MaxHistory = 2 // Helm trims before an upgrade, and spares what is deployed then
		}
		if history.EverDeployed() {
			desired.Operation.CRDs = intent.SkipCRDs
		}
		return nil
	})
	switch {
	case err != nil && installs:
		return err
	case err != nil:
		return fmt.Errorf("UPGRADE FAILED: %w", err)
	case table && !installs:
		c.say("Release %q has been upgraded. Happy Helming!", name)
	}
	return c.printRelease(release)
}

// prepare checks the flags that install and upgrade share, and has each run make a revision.
func (c *call) prepare(deploy *cli.Deploy) error {
	if isSet(c.cmd, "hide-secret") {
		return errors.New("hiding Kubernetes secrets requires a dry-run mode")
	}
	return errors.Join(c.checkServerSide(), deploy.Flags().Set("always-revise", "true"))
}

func (c *call) checkServerSide() error {
	if value := text(c.cmd, "server-side"); value != "true" && value != "false" && value != "auto" {
		return fmt.Errorf("--server-side is %q, and not true, false or auto", value)
	}
	return nil
}

// isClientSide reports whether the record is to tell Helm 4 to go on client-side. The engine picks its own way for each object.
func (c *call) isClientSide() bool { return text(c.cmd, "server-side") == "false" }
