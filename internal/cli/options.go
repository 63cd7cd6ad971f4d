package cli

import (
	"errors"

	"github.com/windvane-dev/windvane/internal/cli/suggest"
	"github.com/windvane-dev/windvane/internal/engine"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

func crdPolicy(name string) (_ engine.CRDPolicy, known bool) {
	policy, known := map[string]engine.CRDPolicy{"create": engine.CreateCRDs, "upgrade": engine.UpgradeCRDs, "skip": engine.SkipCRDs}[name]
	return policy, known
}

// options returns those that all commands which drive a release have.
func (f *operationFlags) options() *record.Options {
	o := &record.Options{NoWait: !bool(f.wait), NoHooks: f.noHooks}
	o.Timeout.Duration = f.timeout
	return o
}

// desired returns what a command with these options wants. It ends at the first failure.
// The options go into the journal, so that a retry means what the command did.
func (f *operationFlags) desired(release kube.Release, o *record.Options) (*engine.Desired, error) {
	if o.Timeout.Duration <= 0 {
		return nil, errors.New("--timeout must be more than 0")
	}
	crds, _ := crdPolicy(o.CRDs) // only deploy names one, and has checked it
	desired := &engine.Desired{
		Release: release,
		Holder:  record.Holder{Options: o},
		Operation: engine.Operation{
			Timeout: o.Timeout.Duration, HookTimeout: o.Timeout.Duration, Wait: !o.NoWait, WaitForJobs: o.WaitForJobs, SkipHooks: o.NoHooks,
			OnFailure: engine.Halt, WithoutRollback: engine.Halt, CRDs: crds, Recreate: o.Recreate, Description: o.Description,
		},
		Policy: engine.Policy{
			StalePendingAfter: f.stalePendingAfter, IgnoreHealth: o.NoWait, Adopt: engine.Adoption{Objects: o.TakeOwnership}, MaxHistory: o.MaxHistory,
			CreateNamespace: o.CreateNamespace, PruneData: o.PruneData, RollBackMigrated: o.RollBackMigrated, KeepData: o.KeepData,
		},
		Remedies: engine.Remedies{Retry: suggest.About("retry", release)},
	}
	if o.RollBack {
		desired.Operation.OnFailure = engine.RollBack
	}
	return desired, nil
}
