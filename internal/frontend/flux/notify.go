package flux

import (
	"fmt"
	"os"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	eventv1 "github.com/fluxcd/pkg/apis/event/v1beta1"
	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/windvane-dev/windvane/internal/controller"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/notify"
)

// Announce implements controller.Announcer.
func (f *frontEnd) Announce(pass *controller.Pass, outcome *intent.Outcome, event intent.Event) {
	if f.notifier == nil {
		return
	}
	hr, head := asHelmRelease(pass.Object), ownHead(pass, outcome)
	notification := &eventv1.Event{
		InvolvedObject: corev1.ObjectReference{
			APIVersion: helmv2.GroupVersion.String(), Kind: helmv2.HelmReleaseKind,
			Namespace: hr.Namespace, Name: hr.Name, UID: hr.UID, ResourceVersion: hr.ResourceVersion,
		},
		Severity: eventv1.EventSeverityInfo, Timestamp: metav1.Now(), Reason: fluxReason(event.Reason, head), Message: event.Message,
		Metadata: eventMetadata(hr, eventFacts(pass, outcome, event)), ReportingController: controllerName, ReportingInstance: f.notifier.instance,
	}
	if event.Warning {
		notification.Severity = eventv1.EventSeverityError
	}
	f.notifier.Post(notification)
}

// eventFacts says which chart and values an event is about. The status may lag: news of progress is written late.
func eventFacts(pass *controller.Pass, outcome *intent.Outcome, event intent.Event) map[string]string {
	desired, status := &pass.Desired, &asHelmRelease(pass.Object).Status
	version, ociDigest, token, appVersion := status.LastAttemptedRevision, status.LastAttemptedRevisionDigest, status.LastAttemptedConfigDigest, ""
	latest := latestSnapshot(status)
	if wasAttempted(desired, outcome) {
		chart, known := desired.Chart.Helm.Metadata, controller.Remember[memory](pass)
		if known.eventToken == "" {
			known.eventToken = valuesDigest(desired.Values)
		}
		version, ociDigest, token, appVersion = chart.Version, known.ociDigest, known.eventToken, chart.AppVersion
	} else if latest != nil && latest.ChartVersion == version {
		appVersion = latest.AppVersion
	}
	if event.Reason == intent.ReasonRolledBack && latest != nil {
		version, ociDigest, appVersion = latest.ChartVersion, latest.OCIDigest, latest.AppVersion
	}
	return map[string]string{eventv1.MetaRevisionKey: version, eventv1.MetaTokenKey: token, "oci-digest": ociDigest, "app-version": appVersion}
}

func eventMetadata(hr *helmv2.HelmRelease, facts map[string]string) map[string]string {
	metadata := map[string]string{}
	for key, value := range facts {
		if value != "" {
			metadata[helmv2.GroupVersion.Group+"/"+key] = value
		}
	}
	for key, value := range hr.Annotations {
		if strings.HasPrefix(key, eventv1.Group+"/") {
			metadata[key] = value
		}
	}
	return metadata
}

// notifier posts events to notification-controller.
type notifier struct {
	*notify.Poster
	instance string
}

func newNotifier(address string, log logr.Logger) (*notifier, error) {
	if err := notify.CheckAddress(address); err != nil {
		return nil, fmt.Errorf("--events-addr is %q, and %w", address, err)
	}
	poster := notify.NewPoster(func() (string, error) { return address, nil }, log.WithValues("receiver", "--events-addr"))
	poster.DropsDuplicates = true
	host, err := os.Hostname()
	return &notifier{poster, host}, err
}
