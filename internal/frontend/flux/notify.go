package flux

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	eventv1 "github.com/fluxcd/pkg/apis/event/v1beta1"
	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/windvane-dev/windvane/internal/controller"
	"github.com/windvane-dev/windvane/internal/engine/intent"
)

const (
	// queuedEvents is how many may wait for a receiver that is slow or away.
	queuedEvents = 1024
	postTimeout  = 5 * time.Second
	postTries    = 5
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
	select {
	case f.notifier.queue <- notification:
	default:
		pass.Log().Info("Dropped an event, since too many wait for --events-addr", "reason", event.Reason)
	}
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

// notifier posts events to notification-controller, in order, without holding up a release.
type notifier struct {
	address, instance string
	queue             chan *eventv1.Event
	client            http.Client
	log               logr.Logger
}

func newNotifier(address string, log logr.Logger) (*notifier, error) {
	if parsed, err := url.Parse(address); err != nil || parsed.Host == "" || (parsed.Scheme != "http" && parsed.Scheme != "https") {
		return nil, fmt.Errorf("--events-addr is %q, and not an http or https URL", address)
	}
	host, err := os.Hostname()
	return &notifier{address, host, make(chan *eventv1.Event, queuedEvents), http.Client{Timeout: postTimeout}, log}, err
}

// Start implements manager.Runnable.
func (n *notifier) Start(ctx context.Context) error {
	backoff := wait.Backoff{Duration: 250 * time.Millisecond, Factor: 3, Steps: postTries}
	passing := func(err error) bool { return ctx.Err() == nil && !errors.Is(err, errRefused) }
	for {
		select {
		case <-ctx.Done():
			return nil
		case event := <-n.queue:
			if err := retry.OnError(backoff, passing, func() error { return n.post(ctx, event) }); err != nil {
				n.log.Error(err, "Could not send an event to --events-addr", "reason", event.Reason)
			}
		}
	}
}

var errRefused = errors.New("the receiver refused it")

func (n *notifier) post(ctx context.Context, event *eventv1.Event) error {
	body, err := json.Marshal(event)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, n.address, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := n.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	switch code := response.StatusCode; {
	case code < http.StatusBadRequest, code == http.StatusTooManyRequests: // the second is its answer to a duplicate
		return nil
	case code < http.StatusInternalServerError:
		return fmt.Errorf("%w: %s", errRefused, response.Status)
	}
	return fmt.Errorf("the receiver answered %s", response.Status)
}
