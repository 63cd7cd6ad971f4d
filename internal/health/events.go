package health

import (
	"context"
	"encoding/json"
	"maps"
	"regexp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"

	"github.com/windvane-dev/windvane/internal/bound"
	"github.com/windvane-dev/windvane/internal/kube"
)

// Events are read at growing intervals, and not watched: few rollouts ever need them.
const (
	firstEventGap   = time.Second
	longestEventGap = time.Minute
	mostEvents      = 500
)

const failedCreate = "FailedCreate"

// event is the part of an Event that explanations use.
type event struct {
	Metadata              struct{ ResourceVersion string }
	Type, Reason, Message string
}

func (e *event) keepNewer(other event) {
	if !kube.NotNewer(other.Metadata.ResourceVersion, e.Metadata.ResourceVersion) {
		*e = other
	}
}

// eventReport holds the newest Events about one object. They are empty if there are none, or the account may not read them.
type eventReport struct {
	newest, warning event
	// creation is a workload controller's last try to create a Pod.
	creation event
	// probe is the newest failure of a readiness probe, and fatalProbe of one that restarts the container.
	probe, fatalProbe event

	due   time.Time
	reads int
}

func (r *eventReport) untilDue() time.Duration { return time.Until(r.due) }

func (r *eventReport) add(text []byte) error {
	var e event
	err := json.Unmarshal(text, &e)
	e.Message = strings.TrimPrefix(e.Message, "(combined from similar events): ")
	r.newest.keepNewer(e)
	switch {
	case e.Reason == failedCreate || e.Reason == "SuccessfulCreate":
		r.creation.keepNewer(e)
	case e.Reason == "Unhealthy" && strings.HasPrefix(e.Message, "Readiness"):
		r.probe.keepNewer(e)
	case e.Reason == "Unhealthy":
		r.fatalProbe.keepNewer(e)
	case e.Type == corev1.EventTypeWarning && e.Reason != "FailedScheduling": // the Pod's status has that one while it holds
		r.warning.keepNewer(e)
	}
	return err
}

func readEvents(ctx context.Context, view *kube.View, about *kube.Live) (*eventReport, error) {
	report := &eventReport{}
	resource, err := view.Resource(ctx, corev1.SchemeGroupVersion.WithKind("Event"))
	if err == nil {
		selector := fields.OneTermEqualSelector("involvedObject.uid", string(about.UID))
		err = view.Each(ctx, resource, kube.Query{Namespace: about.Namespace, Fields: selector.String(), Limit: mostEvents}, report.add)
	}
	return report, err
}

// eventsOf returns what Events last said of an object, and reads them again if that is due.
func (c *Checker) eventsOf(ctx context.Context, view *kube.View, about *kube.Live) *eventReport {
	report := c.reports[about.UID]
	if report == nil || report.untilDue() <= 0 {
		fresh, err := readEvents(ctx, view, about)
		if report != nil {
			fresh.reads = report.reads
		}
		fresh.reads++
		gap := bound.Doubling(firstEventGap, longestEventGap, fresh.reads)
		if apierrors.IsForbidden(err) {
			gap = longestEventGap
		}
		report, fresh.due = fresh, time.Now().Add(gap)
		if c.reports == nil {
			c.reports = map[types.UID]*eventReport{}
		}
		maps.DeleteFunc(c.reports, func(_ types.UID, old *eventReport) bool { return old.untilDue() < -longestEventGap })
		c.reports[about.UID] = report
	}
	c.lookAgainIn(report.untilDue())
	return report
}

// describeWarning keeps to the first line: a failed mount goes on with its arguments, which may hold a password.
func (r *eventReport) describeWarning() string {
	if r.warning.Reason == "" {
		return ""
	}
	line, _, _ := strings.Cut(r.warning.Message, "\n")
	return r.warning.Reason + ": " + strings.TrimSuffix(line, ".")
}

// describeRefusal is empty unless a workload's controller failed in its last try to create a Pod.
func (r *eventReport) describeRefusal() string {
	if r.creation.Reason != failedCreate {
		return ""
	}
	return kube.DescribePodRefusal(r.creation.Message)
}

// probeCauses matches the kubelet's own words. The rest may be the output of a command, or a URL with a token.
var probeCauses = regexp.MustCompile(`statuscode: \d{3}|connection refused|connection reset|no route to host|deadline exceeded|timed out|i/o timeout|executable file not found`)

func describeProbe(failure event) string {
	kind, detail, found := strings.Cut(failure.Message, " probe ")
	if !found {
		return ""
	}
	text := "its " + strings.ToLower(kind) + " probe fails"
	if cause := probeCauses.FindString(detail); cause != "" {
		text += " (" + strings.Replace(cause, "statuscode:", "HTTP status", 1) + ")"
	}
	return text
}
