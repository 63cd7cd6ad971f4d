package operator

import (
	"cmp"
	"fmt"
	"time"

	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/frontend/ownkind"
)

// Options say how a release is run. The zero value gives the defaults.
type Options struct {
	// ReleaseName and Namespace default to the object's; a cluster-scoped kind
	// needs a Namespace. Neither can change once the release is installed.
	ReleaseName, Namespace string
	// ServiceAccount, of the object's namespace, is impersonated for the release and
	// for the reader. For a cluster-scoped kind it is one of Namespace.
	ServiceAccount string
	// KubeconfigSecret puts the release into another cluster. It names a Secret of
	// the object's namespace, with the key "kubeconfig".
	KubeconfigSecret string

	// Paused stops all writes to the release. Deleting a paused object orphans it.
	Paused bool
	// Adopt allows taking over a release, or objects, that nobody owns. A release
	// that operator-sdk or helm-operator-plugins ran for the object needs no leave.
	Adopt bool

	// UpgradeCRDs keeps the CRDs in the chart's crds/ up to date. By default they are only created, as by Helm.
	UpgradeCRDs bool
	// Recreate allows deleting an object that holds no data to change an immutable field.
	Recreate bool

	// Wait holds post-hooks and After until the objects are ready, and an uninstall until they are gone.
	Wait bool
	// Timeout is how long a rollout may make no progress. The default is 5 minutes.
	Timeout time.Duration
	// HookTimeout is how long a hook may run before the object is Stalled. By default there is no limit.
	HookTimeout time.Duration
	// StalePendingAfter is how long another tool's operation may show no sign of
	// life before it is marked failed. The default is 10 minutes.
	StalePendingAfter time.Duration
	// MaxHistory is how many revisions are kept. The default is 10, and a negative one keeps all.
	MaxHistory int

	OnFailure FailurePolicy
	OnDelete  DeletionPolicy
}

// FailurePolicy says what follows a failed install or upgrade. None uninstalls.
type FailurePolicy string

const (
	// Retry tries the same revision again from the failed step, for ever. It is the default.
	Retry FailurePolicy = "Retry"
	// Rollback goes back to the last deployed revision, unless a pre-upgrade Job has succeeded.
	Rollback FailurePolicy = "Rollback"
	// Halt waits for a change of the object, or for `windvane retry`.
	Halt FailurePolicy = "Halt"
)

// DeletionPolicy says what becomes of a release when its object is deleted.
type DeletionPolicy string

const (
	// Delete uninstalls the release. It is the default.
	Delete DeletionPolicy = "Delete"
	// KeepData uninstalls all but claims, volumes, Secrets, Namespaces, CRDs and custom resources.
	KeepData DeletionPolicy = "KeepData"
	// Orphan leaves it running, as a plain Helm release. So does any unknown policy.
	Orphan DeletionPolicy = "Orphan"
)

func (o *Options) applyTo(access *ownkind.Access, desired *intent.Desired) error {
	mode, knownMode := map[FailurePolicy]intent.FailureMode{Retry: intent.KeepRetrying, Rollback: intent.RollBack, Halt: intent.Halt}[cmp.Or(o.OnFailure, Retry)]
	uninstalls := o.OnDelete == "" || o.OnDelete == Delete || o.OnDelete == KeepData
	*access = ownkind.Access{ServiceAccount: o.ServiceAccount, KubeconfigSecret: o.KubeconfigSecret}
	release, operation := &desired.Release, &desired.Operation
	release.Name, release.Namespace = cmp.Or(o.ReleaseName, release.Name), cmp.Or(o.Namespace, release.Namespace)
	operation.Wait, operation.OnFailure, operation.Recreate = o.Wait, mode, o.Recreate
	if o.UpgradeCRDs {
		operation.CRDs = intent.UpgradeCRDs
	}
	operation.Timeout, operation.HookTimeout = cmp.Or(o.Timeout, operation.Timeout), o.HookTimeout
	desired.Suspend, desired.Adopt = o.Paused, intent.Adoption{Release: o.Adopt, Objects: o.Adopt}
	desired.StalePendingAfter = cmp.Or(o.StalePendingAfter, desired.StalePendingAfter)
	desired.MaxHistory = max(cmp.Or(o.MaxHistory, desired.MaxHistory), 0)
	desired.KeepData = o.OnDelete == KeepData
	if desired.Deletion != nil {
		desired.Deletion.Orphan = !uninstalls
	}
	if !knownMode {
		return fmt.Errorf("%w: OnFailure is %q, and not Retry, Rollback or Halt", ownkind.ErrBadOption, o.OnFailure)
	} else if !uninstalls && o.OnDelete != Orphan {
		return fmt.Errorf("%w: OnDelete is %q, and not Delete, KeepData or Orphan", ownkind.ErrBadOption, o.OnDelete)
	}
	return nil
}
