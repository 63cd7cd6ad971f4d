package chaos

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/windvane-dev/windvane/test/sweep/witness"
)

// judge reports on each invariant, from all that the watches have seen.
func (f *fleet) judge() {
	f.t.Helper()
	f.Eventually("the watches to catch up", func() error { return f.world.CaughtUp(f.t.Context()) })
	changes := f.world.Changes()
	var stuck []string
	for _, r := range f.releases {
		if err := f.checkSettled(r, f.world.Objects()); err != nil {
			stuck = append(stuck, err.Error())
		}
	}
	hooks, revisions := hookStarts(changes), f.revisions(changes)
	f.t.Logf("%d revisions, %d hooks", len(revisions), len(hooks))
	for _, invariant := range []struct {
		name     string
		breaches []string
	}{
		{"stuck releases", stuck},
		{"repeated hooks", repeated(hooks)},
		{"lost objects", slices.DeleteFunc(changes.Lost(), comesAndGoes)},
		{"objects left unpruned", f.unpruned()},
		{"changed passwords", repeated(changes.Secrets("password"))},
		{"times with no deployed record", changes.Undeployed()},
		{"needless or backward revisions", needless(revisions)},
		{"retries spent", failed(revisions)},
	} {
		f.t.Logf("%s: %d", invariant.name, len(invariant.breaches))
		for _, breach := range invariant.breaches {
			f.t.Error("  ", breach)
		}
	}
}

func comesAndGoes(key string) bool {
	return strings.HasPrefix(key, "Pod/") || strings.HasPrefix(key, "ConfigMap/")
}

func (f *fleet) unpruned() []string {
	objects := f.world.Objects()
	for _, r := range f.releases {
		delete(objects, "ConfigMap/"+r.name+"-"+r.tag())
	}
	var left []string
	for key := range objects {
		if strings.HasPrefix(key, "ConfigMap/") {
			left = append(left, key)
		}
	}
	return left
}

// hookStarts returns the Pods of each hook of each revision.
func hookStarts(changes witness.Changes) map[string][]string {
	pods := map[string][]string{}
	for _, change := range changes {
		pod := change.Object
		if hook := pod.GetLabels()["hook"]; hook != "" && !slices.Contains(pods[hook], pod.GetName()) {
			pods[hook] = append(pods[hook], pod.GetName())
		}
	}
	return pods
}

func repeated(trails map[string][]string) []string {
	var found []string
	for key, trail := range trails {
		if len(trail) > 1 {
			found = append(found, fmt.Sprint(key, ": ", trail))
		}
	}
	return found
}

type revision struct {
	release string
	number  int
	// generation is the one that it was made for, or 0 if the Helm CLI made it.
	generation int
	// failure is the last that its journal held.
	failure string
}

// revisions returns all that ever were, in the order of their making.
func (f *fleet) revisions(changes witness.Changes) []*revision {
	var all []*revision
	byUID := map[types.UID]*revision{}
	for _, change := range changes {
		record := change.Object
		if !witness.IsRecord(record) {
			continue
		}
		var journal struct {
			Holder  struct{ Generation int }
			Failure struct{ Message string }
		}
		if text, ok := record.GetAnnotations()[witness.JournalAnnotation]; ok {
			f.Must(json.Unmarshal([]byte(text), &journal))
		}
		if byUID[record.GetUID()] == nil {
			number, err := strconv.Atoi(record.GetLabels()["version"])
			f.Must(err)
			all = append(all, &revision{release: record.GetLabels()["name"], number: number, generation: journal.Holder.Generation})
			byUID[record.GetUID()] = all[len(all)-1]
		}
		if journal.Failure.Message != "" {
			byUID[record.GetUID()].failure = journal.Failure.Message
		}
	}
	return all
}

// needless finds the revisions that follow one of Windvane's with no newer spec to call for them.
func needless(revisions []*revision) []string {
	var found []string
	last := map[string]*revision{}
	for _, r := range revisions {
		if before := last[r.release]; before != nil && r.generation != 0 && r.generation <= before.generation {
			found = append(found, fmt.Sprintf("%+v follows %+v", *r, *before))
		}
		last[r.release] = r
	}
	return found
}

func failed(revisions []*revision) []string {
	var found []string
	for _, r := range revisions {
		if r.failure != "" {
			found = append(found, fmt.Sprintf("%+v", *r))
		}
	}
	return found
}
