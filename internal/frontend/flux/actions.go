package flux

import (
	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/windvane-dev/windvane/internal/engine/intent"
)

func newOperation(timeout metav1.Duration, disableWait, disableWaitForJobs, disableHooks bool) intent.Operation {
	return intent.Operation{
		Timeout: timeout.Duration, HookTimeout: timeout.Duration, Wait: !disableWait, WaitForJobs: !disableWaitForJobs, SkipHooks: disableHooks,
	}
}

func (o Options) installOperation(hr *helmv2.HelmRelease) intent.Operation {
	install := hr.GetInstall()
	operation := newOperation(install.GetTimeout(hr.GetTimeout()), install.DisableWait, install.DisableWaitForJobs, install.DisableHooks)
	operation.CRDs = crdPolicy(install.CRDs)
	if install.CRDs == "" && install.SkipCRDs {
		operation.CRDs = intent.SkipCRDs
	}
	answerFailure(&operation, install.GetRetry(o.Gates.DefaultToRetryOnFailure), install.GetRemediation())
	operation.RetriesAsked = install.GetRetry(false) != nil || install.GetRemediation().GetRetries() != 0
	return operation
}

func (o Options) upgradeOperation(hr *helmv2.HelmRelease) intent.Operation {
	upgrade := hr.GetUpgrade()
	operation := newOperation(upgrade.GetTimeout(hr.GetTimeout()), upgrade.DisableWait, upgrade.DisableWaitForJobs, upgrade.DisableHooks)
	operation.CRDs = crdPolicy(upgrade.CRDs)
	answerFailure(&operation, upgrade.GetRetry(o.Gates.DefaultToRetryOnFailure), upgrade.GetRemediation())
	remediation := upgrade.GetRemediation()
	operation.RetriesAsked = upgrade.GetRetry(false) != nil || remediation.GetRetries() != 0
	operation.RollBackBetweenRetries = operation.RetryEvery == 0 && remediation.GetRetries() != 0 && remediation.GetStrategy() == helmv2.RollbackRemediationStrategy
	return operation
}

func rollbackOperation(hr *helmv2.HelmRelease) intent.Operation {
	rollback := hr.GetRollback()
	return newOperation(rollback.GetTimeout(hr.GetTimeout()), rollback.DisableWait, rollback.DisableWaitForJobs, rollback.DisableHooks)
}

func uninstallOperation(hr *helmv2.HelmRelease) intent.Operation {
	uninstall := hr.GetUninstall()
	return newOperation(uninstall.GetTimeout(hr.GetTimeout()), uninstall.DisableWait, true, uninstall.DisableHooks)
}

// crdPolicy defaults to Create for an upgrade too: helm-controller does, though its API reference says Skip.
func crdPolicy(policy helmv2.CRDsPolicy) intent.CRDPolicy {
	switch policy {
	case helmv2.Skip:
		return intent.SkipCRDs
	case helmv2.CreateReplace:
		return intent.UpgradeCRDs
	default:
		return intent.CreateCRDs
	}
}

// answerFailure keeps the counts and the rollback that the spec asks for. Where Flux would uninstall, it halts.
func answerFailure(operation *intent.Operation, retry helmv2.Retry, remediation helmv2.Remediation) {
	switch {
	case retry != nil:
		operation.OnFailure, operation.RetryEvery = intent.KeepRetrying, retry.GetRetryInterval()
	case remediation.GetRetries() < 0:
		operation.OnFailure = intent.KeepRetrying
	default:
		operation.Retries, operation.OnFailure, operation.WithoutRollback = remediation.GetRetries(), intent.HaltButWatch, intent.HaltButWatch
		if remediation.MustRemediateLastFailure() && remediation.GetStrategy() == helmv2.RollbackRemediationStrategy {
			operation.OnFailure = intent.RollBack
		}
	}
}
