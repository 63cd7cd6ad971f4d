package dropin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/release"
	"helm.sh/helm/v4/pkg/release/common"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage/driver"

	"github.com/windvane-dev/windvane/internal/cli"
	"github.com/windvane-dev/windvane/internal/cli/progress"
	"github.com/windvane-dev/windvane/internal/cli/term"
)

// dryRunUpgrade is Helm's dry run. That refuses a pending release, which would keep a pipeline from ever reaching the upgrade that resumes it.
func (c *call) dryRunUpgrade(deploy *cli.Deploy, helm func() error) error {
	ctx := progress.Quiet(term.NewStream(os.Stderr)).Into(c.cmd.Context())
	c.cmd.SetContext(ctx)
	// Helm's code reports whatever keeps the history from being read.
	if history, err := deploy.History(ctx, c.args[0]); err != nil || len(history) == 0 || !history.Head().Status.IsPending() {
		return helm()
	}
	planned, err := c.dryRunPastPending(ctx, deploy)
	if err != nil {
		return fmt.Errorf("UPGRADE FAILED: %w", err)
	}
	if text(c.cmd, "output") == "table" {
		c.say("Release %q has been upgraded. Happy Helming!", planned.Name)
	}
	return c.printRelease(planned)
}

func (c *call) dryRunPastPending(ctx context.Context, deploy *cli.Deploy) (*helmrelease.Release, error) {
	config := action.NewConfiguration()
	if err := config.Init(c.settings.RESTClientGetter(), c.settings.Namespace(), "secret"); err != nil {
		return nil, err
	}
	config.Releases.Driver = unlocked{config.Releases.Driver}
	upgrade, cmd := action.NewUpgrade(config), c.cmd
	upgrade.Namespace, upgrade.Description, upgrade.ServerSideApply = c.settings.Namespace(), text(cmd, "description"), text(cmd, "server-side")
	upgrade.DryRunStrategy = action.DryRunClient
	if text(cmd, "dry-run") == string(action.DryRunServer) {
		upgrade.DryRunStrategy = action.DryRunServer
	}
	for name, option := range map[string]*bool{
		"reset-values": &upgrade.ResetValues, "reuse-values": &upgrade.ReuseValues, "reset-then-reuse-values": &upgrade.ResetThenReuseValues,
		"hide-secret": &upgrade.HideSecret, "render-subchart-notes": &upgrade.SubNotes, "enable-dns": &upgrade.EnableDNS, "take-ownership": &upgrade.TakeOwnership,
		"skip-schema-validation": &upgrade.SkipSchemaValidation, "disable-openapi-validation": &upgrade.DisableOpenAPIValidation,
	} {
		*option = isSet(cmd, name)
	}
	var labelsErr, rendererErr error
	upgrade.Labels, labelsErr = cmd.Flags().GetStringToString("labels")
	upgrade.PostRenderer, rendererErr = findPostRenderer(cmd)
	given, err := deploy.Inputs(ctx, c.args[1])
	if err = cmp.Or(err, labelsErr, rendererErr); err != nil {
		return nil, err
	}
	planned, err := upgrade.RunWithContext(ctx, c.args[0], given.Chart.Helm, given.Values)
	if result, known := planned.(*helmrelease.Release); known || err != nil {
		return result, err
	}
	return nil, errors.New("the dry run gave a release of an unknown format")
}

// unlocked shows Helm each pending revision as failed.
type unlocked struct{ driver.Driver }

func (u unlocked) Query(labels map[string]string) ([]release.Releaser, error) {
	revisions, err := u.Driver.Query(labels)
	for _, revision := range revisions {
		if r, known := revision.(*helmrelease.Release); known && r.Info != nil && r.Info.Status.IsPending() {
			r.Info.Status = common.StatusFailed
		}
	}
	return revisions, err
}
