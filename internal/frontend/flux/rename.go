package flux

import (
	"context"
	"fmt"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"

	"github.com/windvane-dev/windvane/internal/controller"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

const (
	reasonRenamed = "ReleaseRenamed"
	// uninstallAnnotation names the place of a release that the spec has left, and that may be uninstalled.
	uninstallAnnotation = "windvane.dev/uninstall-previous"
)

// place is all that identifies a Helm release.
type place struct {
	release kube.Release
	storage string
}

func (p place) String() string {
	if p.storage == p.release.Namespace {
		return p.release.String()
	}
	return p.release.String() + "@" + p.storage
}

func wantedPlace(hr *helmv2.HelmRelease) place {
	return place{kube.Release{Namespace: hr.GetReleaseNamespace(), Name: record.ReleaseName(hr.GetReleaseName())}, hr.GetStorageNamespace()}
}

// recordedPlace returns the release that the status says was made for the object.
func recordedPlace(hr *helmv2.HelmRelease) (_ place, ok bool) {
	latest := latestSnapshot(&hr.Status)
	if latest == nil || hr.Status.StorageNamespace == "" {
		return place{}, false
	}
	return place{kube.Release{Namespace: latest.Namespace, Name: latest.Name}, hr.Status.StorageNamespace}, true
}

// presentPlace returns the release that the object has, or else the one that it wants.
func presentPlace(hr *helmv2.HelmRelease) place {
	if recorded, ok := recordedPlace(hr); ok {
		return recorded
	}
	return wantedPlace(hr)
}

func isRenamed(hr *helmv2.HelmRelease) bool { return presentPlace(hr) != wantedPlace(hr) }

// stallOnRename stands where Flux uninstalls the former release unasked.
func stallOnRename(pass *controller.Pass) {
	hr := asHelmRelease(pass.Object)
	pass.Desired.Drift = intent.IgnoreDrift
	pass.Obstruct(&intent.Obstacle{Reason: reasonRenamed, Stalled: true, Message: fmt.Sprintf(
		"The spec now names Helm release %s, and %s is still installed. Undo the change to keep it.\n"+
			"  to uninstall it, with its data, and install anew: kubectl annotate --overwrite %s %s=%[2]s",
		wantedPlace(hr), presentPlace(hr), pass.KubectlSubject(), uninstallAnnotation)})
}

// stepAside steps the release that the spec has left. The new one begins only
// once the status has forgotten it, so that a crash cannot mix the two up.
func stepAside(ctx context.Context, pass *controller.Pass, step func() intent.Outcome) (outcome intent.Outcome) {
	hr, known := asHelmRelease(pass.Object), controller.Remember[memory](pass)
	confirmed := hr.Annotations[uninstallAnnotation] == presentPlace(hr).String()
	if confirmed {
		pass.Desired.Deletion, pass.Desired.Memo = &intent.Deletion{Since: time.Now()}, intent.Memo{}
		describeDeletion(hr, pass.Desired.Deletion)
		pass.ReadDeletionChoices(pass.Desired.Deletion)
		defer func() { pass.Desired.Deletion = nil }()
	}
	if !known.moved {
		outcome = step()
		known.moved = outcome.Condition == intent.Gone || (outcome.Observed && len(outcome.History.Installed()) == 0)
	}
	if known.moved && confirmed {
		// Left there, it would confirm a later move away from the same name.
		if err := pass.RemoveAnnotation(ctx, uninstallAnnotation); err != nil {
			known.moved = false
			return intent.Outcome{Events: outcome.Events, Verdict: intent.Verdict{Reason: intent.ReasonRetrying, Message: err.Error() + ".", Next: retryPause}}
		}
	}
	if known.moved {
		message := fmt.Sprintf("Going on with Helm release %s.", wantedPlace(hr))
		return intent.Outcome{Events: outcome.Events, Verdict: intent.Verdict{Reason: intent.ReasonProgressing, Message: message}}
	}
	return outcome
}
