package flux

import (
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"k8s.io/utils/ptr"

	"github.com/windvane-dev/windvane/internal/engine/intent"
)

const (
	// unhonouredCondition is present while the spec asks for something that is not done.
	unhonouredCondition = "FieldsNotHonoured"
	reasonUnhonoured    = "NotSupported"
)

// unhonoured names each field of the spec that asks for something that is not done, with what is done instead.
func (o Options) unhonoured(hr *helmv2.HelmRelease) []string {
	const (
		serverSide  = "objects are applied server-side"
		noReplace   = "objects are never replaced"
		noUninstall = "a failure never leads to an uninstall"
	)
	install, upgrade, rollback := hr.GetInstall(), hr.GetUpgrade(), hr.GetRollback()
	var fields []string
	for _, field := range []struct {
		asked         bool
		path, instead string
	}{
		{hr.Spec.KubeConfig != nil && hr.Spec.KubeConfig.ConfigMapRef != nil, "kubeConfig.configMapRef", "only secretRef leads to another cluster"},
		{hr.GetWaitStrategy() == helmv2.WaitStrategyLegacy, "waitStrategy", "readiness is judged by kstatus"},
		{install.GetRemediation().MustRemediateLastFailure(), "install.remediation.remediateLastFailure", noUninstall},
		{!ptr.Deref(install.ServerSideApply, true), "install.serverSideApply", serverSide},
		{upgrade.GetRemediation().IsUninstallAfterUpgrade(), "upgrade.remediation.strategy", noUninstall},
		{upgrade.ChartNameChangeStrategy == helmv2.ChartNameChangeStrategyReinstall, "upgrade.chartNameChangeStrategy", "the release is upgraded in place"},
		{
			upgrade.CleanupOnFail && o.upgradeOperation(hr).OnFailure != intent.RollBack,
			"upgrade.cleanupOnFail", "with no rollback, a failed upgrade's new objects stay until the next revision",
		},
		{upgrade.Force, "upgrade.force", noReplace},
		{upgrade.ServerSideApply == helmv2.ServerSideApplyDisabled, "upgrade.serverSideApply", serverSide},
		{rollback.Force, "rollback.force", noReplace},
		{rollback.Recreate, "rollback.recreate", "Pods are not restarted"}, //nolint:staticcheck // deprecated, and still in the API
		{rollback.ServerSideApply == helmv2.ServerSideApplyDisabled, "rollback.serverSideApply", serverSide},
	} {
		if field.asked {
			fields = append(fields, "spec."+field.path+" ("+field.instead+")")
		}
	}
	return fields
}

func unhonouredMessage(fields []string) string {
	return "Not honoured: " + strings.Join(fields, "; ") + "."
}
