package sweep

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/windvane-dev/windvane/internal/sandbox/proxy"
	"github.com/windvane-dev/windvane/test/sweep/witness"
)

// write says what a request does, in words that are the same in every run. Its place among all writes
// would not do: some are sent side by side, and some only if a step is slow.
type write struct {
	label string
	// timed says that the clock may decide whether it is sent: a status of mere progress, or a journal alone.
	timed bool
}

// point is the nth write of a run with the same label, counting from 1.
type point struct {
	write
	nth int
	// repeated says that it is a status which has been written before, with no write of a record since.
	// That follows only a report of progress, so the clock decides about it too.
	repeated bool
}

func (p point) String() string { return fmt.Sprintf("%s.%d", p.label, p.nth) }

// pointsOf returns the point of each request in turn.
func pointsOf(namespace string, requests []proxy.Request) []point {
	points, seen := make([]point, len(requests)), map[write]int{}
	sinceRecord := map[write]bool{}
	for i, request := range requests {
		w := describe(namespace, request)
		if strings.HasPrefix(request.Name, "sh.helm.release.") {
			clear(sinceRecord)
		}
		seen[w]++
		points[i] = point{w, seen[w], request.Subresource == "status" && sinceRecord[w]}
		sinceRecord[w] = true
	}
	return points
}

// match picks the point's request in a run.
func (p point) match(namespace string) proxy.Match {
	return proxy.Nth(p.nth, func(r proxy.Request) bool { return proxy.Writes(r) && describe(namespace, r) == p.write })
}

func describe(namespace string, r proxy.Request) write {
	var body struct {
		Metadata metav1.ObjectMeta
		Data     json.RawMessage
		Status   struct{ Conditions []metav1.Condition }
	}
	words := []string{r.Verb, cmp.Or(r.Subresource, r.Resource), strings.ReplaceAll(r.Name, namespace, "NS")}
	timed := false
	var operations []struct{ Value json.RawMessage }
	if r.Subresource == "status" && json.Unmarshal(r.Body, &operations) == nil { // an own kind's: the last sets the whole status
		r.Body = fmt.Appendf(nil, `{"status": %s}`, operations[len(operations)-1].Value)
	}
	switch {
	case json.Unmarshal(r.Body, &body) != nil: // a JSON patch, or a deletion with no options
	case r.Subresource == "status":
		state := stateOf(body.Status.Conditions)
		words, timed = append(words, cmp.Or(state, "progress")), state == ""
	case strings.HasPrefix(r.Name, "sh.helm.release."):
		words = append([]string{r.Verb, "record", path.Ext(r.Name)[1:], body.Metadata.Labels["status"]}, stepOf(body.Metadata.Annotations[witness.JournalAnnotation])...)
		timed = r.Verb == "patch" && body.Data == nil
	}
	return write{strings.Join(slices.DeleteFunc(words, func(word string) bool { return word == "" }), "_"), timed}
}

// stateOf returns "" for a status that only tells of progress.
func stateOf(conditions []metav1.Condition) string {
	for _, c := range conditions {
		if c.Status == metav1.ConditionTrue && (c.Type == "Ready" || c.Type == "Stalled") {
			return c.Type
		}
	}
	return ""
}

// stepOf returns a journal's phase and the states of its hooks.
func stepOf(annotation string) []string {
	var journal struct {
		Phase string
		Hooks []struct{ State string }
	}
	if json.Unmarshal([]byte(annotation), &journal) != nil {
		return nil // the record has none
	}
	words := []string{journal.Phase}
	for _, hook := range journal.Hooks {
		words = append(words, hook.State)
	}
	return words
}

// fault is what happens at a point.
type fault struct {
	name   string
	inject proxy.Fault
	// crash says that the controller is then killed, and a fresh one started.
	crash bool
	// late says that every watch event of the run is delayed as well.
	late bool
}

func faults() []fault {
	return []fault{
		{name: "cut-before", inject: proxy.CutBefore(), crash: true},
		{name: "cut-after", inject: proxy.CutAfter(), crash: true},
		{name: "error", inject: proxy.Fail(http.StatusInternalServerError)},
		{name: "lost-reply", inject: proxy.LoseReply()},
		// With the reply lost too, the controller has nothing that tells it of its own write.
		{name: "late-events", inject: proxy.LoseReply(), late: true},
	}
}
