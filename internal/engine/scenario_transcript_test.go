package engine_test

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
	"github.com/windvane-dev/windvane/internal/sandbox/memory"
)

// transcript is what has happened in a block. It leaves out reads, dry runs, and writes of a journal that change nothing which it shows.
type transcript struct {
	lines []string
	// told holds each actor's last outcome, until it writes an object. It outlasts the block.
	told map[string]string
	// recordsChanged says that a record has come, gone or got another status.
	recordsChanged bool
	// timedFrom is when a wait began, during one, and lastTime the last time into it that was noted.
	timedFrom time.Time
	lastTime  time.Duration
	// moment is the index of the first line of that time.
	moment int
}

func (t *transcript) noteTime() {
	if since := time.Since(t.timedFrom).Round(time.Second); !t.timedFrom.IsZero() && since != t.lastTime {
		t.lines, t.lastTime, t.moment = append(t.lines, "after "+since.String()+":"), since, len(t.lines)
	}
}

func (t *transcript) note(line string) {
	t.noteTime()
	t.lines = append(t.lines, line)
	for i := len(t.lines) - 1; i > 0 && inNoOrder(t.lines[i-1], line) && t.lines[i-1] > line; i-- {
		t.lines[i-1], t.lines[i] = line, t.lines[i-1]
	}
}

// inNoOrder reports whether two lines tell of requests that are sent side by side: dry runs, and like writes of one kind.
func inNoOrder(a, b string) bool {
	const dryRun = "  dry run "
	verbAndKind, _, _ := strings.Cut(a, "/")
	return (strings.HasPrefix(a, " ") && strings.HasPrefix(b, verbAndKind+"/")) || (strings.HasPrefix(a, dryRun) && strings.HasPrefix(b, dryRun))
}

func (w *world) endTranscript() []string {
	for _, a := range w.running() {
		if !slices.ContainsFunc(w.lines, func(line string) bool { return strings.HasPrefix(line, a.name+": ") }) {
			delete(w.told, a.name)
			w.noteOutcome(a)
		}
	}
	if w.recordsChanged {
		var records []string
		for _, revision := range w.history() {
			records = append(records, fmt.Sprint(revision.Number, " ", revision.Status))
		}
		w.note("records: " + cmp.Or(strings.Join(records, ", "), "none"))
	}
	lines := w.lines
	w.transcript = transcript{told: w.told}
	return lines
}

func (t *transcript) noteChange(change memory.Change) {
	if before, after := revisionIn(change.Before), revisionIn(change.After); before != after {
		t.recordsChanged = t.recordsChanged || before == nil || after == nil || before.Status != after.Status
	}
	if line := describeChange(change); line != "" && change.User != person && change.User != "" {
		t.note("  " + line)
		if change.Before == nil || revisionIn(change.After) == nil {
			delete(t.told, change.User)
		}
	}
}

// noteRefusal notes a write that was refused, once for each time that is shown: a backoff is random.
func (t *transcript) noteRefusal(request memory.Request, err error) {
	if request.Review || slices.Contains([]string{"get", "list", "watch"}, request.Verb) {
		return
	}
	verb := map[string]string{"delete": "delete"}[request.Verb]
	if request.DryRun {
		verb = "dry run"
	}
	line := fmt.Sprintf("  %s %s/%s: %s", cmp.Or(verb, "write"), request.Kind, request.Name, apierrors.ReasonForError(err))
	t.noteTime()
	if !slices.Contains(t.lines[t.moment:], line) {
		t.note(line)
	}
}

func (t *transcript) noteEvents(events []intent.Event) {
	for _, event := range events {
		t.note("  event " + event.Reason + ": " + event.Message)
	}
}

var planDigest = regexp.MustCompile(`\b[0-9a-f]{20}\b`)

func (t *transcript) noteOutcome(a *actor) {
	if a.outcome == nil {
		return
	}
	text := fmt.Sprintf("%s: %s (%s, %s): %s", a.name, cmp.Or(a.outcome.State, "no state"), a.outcome.Condition, a.outcome.Reason, planDigest.ReplaceAllString(a.outcome.Message, "DIGEST"))
	if t.told[a.name] != text || a.ended {
		t.told[a.name] = text
		t.note(strings.ReplaceAll(text, "\n  ", "\n    "))
	}
}

// isScenery reports whether an object is there only for the scenario's sake, or as part of another.
func isScenery(object *unstructured.Unstructured) bool {
	return object.GetKind() == releaseKind.Kind || object.GetName() == namespace || metav1.GetControllerOf(object) != nil
}

func isHeld(object *unstructured.Unstructured) bool {
	return object != nil && object.GetAnnotations()[kube.HeldAnnotation] != ""
}

func isDeletion(change memory.Change) bool {
	return change.Before != nil && change.Before.GetDeletionTimestamp() == nil && (change.After == nil || change.After.GetDeletionTimestamp() != nil)
}

func describeChange(change memory.Change) string {
	name := change.Object().GetKind() + "/" + change.Object().GetName()
	switch before, after := revisionIn(change.Before), revisionIn(change.After); {
	case after != nil:
		return describeRecordChange(before, after)
	case before != nil:
		return fmt.Sprint("delete record ", before.Number)
	case isDeletion(change):
		return "delete " + name
	case change.Before == nil && isHeld(change.After):
		return "create " + name + ", held"
	case change.Before == nil:
		return "create " + name
	case isHeld(change.Before) && !isHeld(change.After):
		return "start " + name
	}
	return "update " + name
}

func describeRecordChange(before, after *record.Revision) string {
	text := describeRevision(after)
	switch {
	case before != nil && before.Owner != after.Owner && after.Owner.IsZero():
		text += "; unclaimed"
	case before != nil && before.Owner != after.Owner:
		text += "; claimed by " + after.Owner.Name
	case before != nil && describeRevision(before) == text:
		return ""
	}
	return fmt.Sprintf("record %d: %s", after.Number, text)
}

func describeRevision(revision *record.Revision) string {
	parts, journal := []string{revision.Status.String()}, revision.Journal
	switch {
	case journal != nil && journal.Abandoned:
		parts = append(parts, "abandoned")
	case revision.Unfinished():
		parts[0] += " at " + string(journal.Phase)
		for _, run := range journal.Hooks {
			parts = append(parts, run.Ref.Name+" "+string(run.State))
		}
		if journal.Attempts > 0 {
			parts = append(parts, fmt.Sprint("failures: ", journal.Attempts))
		}
	}
	return strings.Join(parts, ", ")
}
