package cli

import (
	"errors"

	"github.com/spf13/pflag"

	"github.com/windvane-dev/windvane/internal/cli/suggest"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

func crdPolicy(name string) (_ intent.CRDPolicy, known bool) {
	policy, known := map[string]intent.CRDPolicy{"create": intent.CreateCRDs, "upgrade": intent.UpgradeCRDs, "skip": intent.SkipCRDs}[name]
	return policy, known
}

// options returns those that all commands which drive a release have.
func (f *operationFlags) options() *record.Options {
	o := &record.Options{NoWait: !bool(f.wait), NoHooks: f.noHooks}
	o.Timeout.Duration = f.timeout
	return o
}

// with returns a command's own options, and those.
func (f *operationFlags) with(own record.Options) *record.Options {
	shared := f.options()
	own.Timeout, own.NoHooks, own.NoWait = shared.Timeout, shared.NoHooks, shared.NoWait
	return &own
}

func bindForceAndCleanUp(flags *pflag.FlagSet, o *record.Options) {
	flags.BoolVar(&o.Replace, "force-replace", false, "in a new revision, drop what others have added to the objects, unless those may hold data")
	flags.BoolVar(&o.Replace, "force", false, "the same as --force-replace")
	flags.BoolVar(&o.CleanUp, "cleanup-on-fail", false, "delete what a failed upgrade or rollback has created, but for Jobs and what may hold data")
}

// desired returns what a command with these options wants. It ends at the first failure.
// The options go into the journal, so that a retry means what the command did.
func (f *operationFlags) desired(release kube.Release, o *record.Options) (*intent.Desired, error) {
	if o.Timeout.Duration <= 0 {
		return nil, errors.New("--timeout must be more than 0")
	}
	crds, _ := crdPolicy(o.CRDs) // only deploy names one, and has checked it
	desired := &intent.Desired{
		Release: release,
		Holder:  record.Holder{Options: o},
		Operation: intent.Operation{
			Timeout: o.Timeout.Duration, HookTimeout: o.Timeout.Duration, Wait: !o.NoWait, WaitForJobs: o.WaitForJobs, SkipHooks: o.NoHooks,
			OnFailure: intent.Halt, WithoutRollback: intent.Halt, CRDs: crds, Recreate: o.Recreate, Description: o.Description,
			Replace: o.Replace, CleanUpOnFailure: o.CleanUp,
		},
		Policy: intent.Policy{
			StalePendingAfter: f.stalePendingAfter, IgnoreHealth: o.NoWait, Adopt: intent.Adoption{Objects: o.TakeOwnership}, MaxHistory: o.MaxHistory,
			CreateNamespace: o.CreateNamespace, PruneData: o.PruneData, RollBackMigrated: o.RollBackMigrated, KeepData: o.KeepData,
			ReadyFor: o.ReadyFor.Duration,
		},
		Remedies: intent.Remedies{Retry: suggest.About("retry", release)},
	}
	if o.RollBack {
		desired.Operation.OnFailure = intent.RollBack
	}
	return desired, nil
}
