package sweep

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/windvane-dev/windvane/test/sweep/witness"
)

// facts is a state that can be compared between runs: each field of each object by its path,
// such as "Job/pre.spec.suspend", with "NS" for the namespace.
type facts map[string]string

var (
	// varyingText matches times, UIDs, digests and ports.
	varyingText = regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:.]+Z|[0-9a-f-]{36}\b|[0-9a-f]{12,}|127\.0\.0\.1:\d+|"[\w+/]{32}"`)
	// varyingFields are masked wherever they are.
	varyingFields = []string{
		"resourceVersion", "createdAt", "modifiedAt", "password", "nonce", "release",
		"windvane.dev/applied", "windvane.dev/hook-run", "applied", "fields", "seal", "inputs",
	}
	// racingFields depend on whether a request to retry comes before the backoff ends. The statuses show each failure.
	racingFields = []string{"retry", "attempts", "attempt", "lastHandledRetry"}
)

func (r *run) mask(text string) string {
	return varyingText.ReplaceAllString(strings.ReplaceAll(text, r.Namespace, "NS"), "*")
}

func (r *run) factsOf(objects witness.Objects) facts {
	all := facts{}
	for key, object := range objects {
		r.flatten(all, r.mask(key), r.comparable(object))
	}
	return all
}

// comparable leaves out the status, which is Kubernetes's, and opens the journal or its remains.
func (r *run) comparable(object *unstructured.Unstructured) map[string]any {
	object = object.DeepCopy()
	managers := map[string]any{}
	for _, entry := range object.GetManagedFields() {
		if entry.Subresource == "" && !strings.HasPrefix(entry.Manager, "kube") {
			managers[entry.Manager+"."+string(entry.Operation)] = true
		}
	}
	object.SetManagedFields(nil)
	fields := object.Object
	fields["managers"] = managers
	delete(fields, "status")
	for field, annotation := range map[string]string{"journal": witness.JournalAnnotation, "remains": "windvane.dev/remains"} {
		if text, ok := object.GetAnnotations()[annotation]; ok {
			var opened any
			r.Must(json.Unmarshal([]byte(text), &opened))
			fields[field] = opened
			unstructured.RemoveNestedField(fields, "metadata", "annotations", annotation)
		}
	}
	return fields
}

func (r *run) flatten(into facts, path string, value any) {
	switch value := value.(type) {
	case map[string]any:
		for field, inner := range value {
			switch {
			case slices.Contains(racingFields, field), slices.Contains(r.front.varying, field):
			case slices.Contains(varyingFields, field):
				into[path+"."+field] = "*"
			default:
				r.flatten(into, path+"."+r.mask(field), inner)
			}
		}
	case []any:
		for i, inner := range value {
			r.flatten(into, fmt.Sprint(path, ".", i), inner)
		}
	default:
		into[path] = r.mask(fmt.Sprint(value))
	}
}

// endState holds the objects, what the records say, the owner's status, and how often each object was
// made and each secret changed. It returns an error while something is still on its way out.
func (r *run) endState() (facts, error) {
	objects, changes := r.world.Objects(), r.world.Changes()
	all := r.factsOf(objects)
	for key, object := range objects {
		if object.GetDeletionTimestamp() != nil {
			return nil, fmt.Errorf("%s is being deleted", key)
		}
	}
	for _, revision := range r.History(name) {
		r.flatten(all, fmt.Sprint("revision ", revision.Version), map[string]any{
			"info": fmt.Sprint(revision.Info), "values": revision.Values, "manifest": revision.Manifest, "hooks": fmt.Sprint(revision.Hooks),
		})
		if live := objects["Secret/"+name]; live != nil && revision.Info.Status == "deployed" && !strings.Contains(revision.Manifest, witness.Text(live, "data", "nonce")) {
			return nil, errors.New("the Secret is not that of the deployed revision")
		}
	}
	for prefix, trails := range map[string]map[string][]string{"UIDs of ": changes.UIDs(), "nonces of ": changes.Secrets("nonce")} {
		for key, trail := range trails {
			all[prefix+r.mask(key)] = fmt.Sprint(len(trail))
		}
	}
	if owner := r.ownerNow(); owner != nil {
		r.flatten(all, "owner", map[string]any{"finalizers": fmt.Sprint(owner.GetFinalizers()), "status": owner.Object["status"]})
	}
	return all, nil
}

// check returns an error unless the state holds the wanted facts.
func (f facts) check(want facts) error {
	var errs []error
	for _, fact := range slices.Sorted(maps.Keys(want)) {
		if f[fact] != want[fact] {
			errs = append(errs, fmt.Errorf("%s is %q, want %q", fact, f[fact], want[fact]))
		}
	}
	return errors.Join(errs...)
}

// equal is check, and allows no other facts.
func (f facts) equal(want facts) error {
	both := facts{}
	for fact := range f {
		both[fact] = ""
	}
	maps.Copy(both, want)
	return f.check(both)
}

// checkInvariants judges all that the watches and the node have seen.
func (r *run) checkInvariants() {
	r.t.Helper()
	want, changes := r.story, r.world.Changes()
	same := func(what string, got, want any) {
		r.t.Helper()
		if !cmp.Equal(got, want, cmpopts.EquateEmpty()) {
			r.t.Errorf("%s: got %#v, want %#v", what, got, want)
		}
	}
	same("Pods started", r.Pods.StartsByName(), want.starts)
	same("statuses of each revision", r.statuses(changes), want.statuses)
	same("objects deleted", strings.Fields(r.mask(strings.Join(changes.Lost(), " "))), want.lost)
	if passwords := changes.Secrets("password")["Secret/"+name]; len(passwords) > 1 {
		r.t.Errorf("there were %d passwords", len(passwords))
	}
	if !want.uninstalls {
		same("times with no deployed record", changes.Undeployed(), []string{})
	}
}

// statuses gives each revision's, from the last that it had in the story's given.
func (r *run) statuses(changes witness.Changes) []string {
	before, all := changes[:r.givenChanges].Statuses(), changes.Statuses()
	var statuses []string
	for _, record := range slices.Sorted(maps.Keys(all)) {
		statuses = append(statuses, strings.Join(all[record][max(len(before[record])-1, 0):], " "))
	}
	return statuses
}
