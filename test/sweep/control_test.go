package sweep

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/windvane-dev/windvane/test/harness"
)

// These stories are about what people decide. They use annotations, which every front end has.

const thirdRecord = "Secret/sh.helm.release.v1.shop.v3"

// approval has a random Secret, which must not void the approval.
func approval() *story {
	return &story{
		name: "approval", templates: []template{secret, config, hooks},
		given: func(r *run) {
			r.deploy(wish{values: values{Tag: "v1"}})
			r.annotate("windvane.dev/approval", "Risky")
		},
		when: func(r *run) {
			r.apply(wish{values: values{Tag: "v2", Pre: "pre-upgrade"}})
			r.annotate("windvane.dev/approved", r.awaitPlan("approval")+" by alice")
			r.awaitReady()
		},
		statuses: []string{superseded, upgraded},
		starts:   map[string]int{"pre": 1},
		facts:    facts{secondRecord + ".journal.origin.approvedBy": "alice", firstRecord + ".remains.seal": "*"},
	}
}

func window() *story {
	windows := func(schedule string) string { return fmt.Sprintf(`[{schedule: %q, duration: 2m}]`, schedule) }
	return &story{
		name: "window", templates: []template{secret},
		given: func(r *run) { r.deploy(wish{values: values{Tag: "v1"}}) },
		when: func(r *run) {
			r.annotate("windvane.dev/windows", windows(fmt.Sprintf("0 %d * * *", time.Now().Add(12*time.Hour).UTC().Hour())))
			r.apply(wish{values: values{Tag: "v2"}})
			r.annotate("windvane.dev/emergency", r.awaitPlan("a window")+" by alice")
			r.awaitReady()
			r.apply(wish{values: values{Tag: "v3"}})
			r.awaitPlan("a window")
			r.annotate("windvane.dev/windows", windows("* * * * *"))
			r.awaitReady()
		},
		statuses: []string{superseded, upgraded + " superseded", upgraded},
		facts:    facts{secondRecord + ".remains.origin.emergency": "true", thirdRecord + ".journal.origin.emergency": ""},
	}
}

// askedRollback goes back across a migration, and holds.
func askedRollback() *story {
	return &story{
		name: "asked-rollback", templates: []template{secret, deployment, hooks},
		given: func(r *run) {
			r.deploy(wish{values: values{Tag: "v1", Post: "post-rollback"}})
			r.deploy(wish{values: values{Tag: "v2", Pre: "pre-upgrade"}})
		},
		when: func(r *run) {
			r.annotate("windvane.dev/rollback", "1 from 2 across migrations by alice")
			r.awaitOwner("to be stalled", r.owner.stalled)
			r.awaitOwner("to lose the request", func(owner *unstructured.Unstructured) error {
				return harness.Equal(owner.GetAnnotations()["windvane.dev/rollback"], "")
			})
		},
		statuses: []string{"superseded", superseded, "pending-rollback deployed"},
		starts:   map[string]int{"pre": 1, "post": 1, "shop": 3},
		facts:    facts{container + ".image": "shop:v1", thirdRecord + ".journal.origin.by": "alice"},
	}
}

// staged waits for another object to deploy the same version, and is then soaked. Nobody serves that object: the story writes its status.
func staged() *story {
	return &story{
		name: "staged", templates: []template{deployment}, args: []string{"--watch-label-selector=!stand-in"},
		given: func(r *run) {
			r.deploy(wish{values: values{Tag: "v1"}})
			staging := r.ownerNow().DeepCopy()
			staging.Object["metadata"] = map[string]any{"name": "staging", "labels": map[string]any{"stand-in": "true"}}
			_, err := r.owners.Create(r.t.Context(), staging, metav1.CreateOptions{})
			r.Must(err)
			r.annotate("windvane.dev/depends-on", "[{name: staging, sameVersion: true}]")
			r.annotate("windvane.dev/ready-for", "1500ms")
		},
		when: func(r *run) {
			status, err := json.Marshal(map[string]any{"status": r.ownerNow().Object["status"]})
			r.Must(err)
			r.apply(wish{values: values{Tag: "v2"}})
			r.awaitMessage(regexp.MustCompile("dependency staging"))
			_, err = r.owners.Patch(r.t.Context(), "staging", types.MergePatchType, status, metav1.PatchOptions{}, "status")
			r.Must(err)
			r.awaitReady()
		},
		statuses: []string{superseded, upgraded},
		starts:   map[string]int{"shop": 2},
		facts:    facts{container + ".image": "shop:v2"},
	}
}

// notified has a failure and a recovery, of which no message may come twice. A crash may lose one.
func notified() *story {
	return &story{
		name: "notified", templates: []template{config, hooks}, notifies: true,
		when: func(r *run) {
			r.failFirst("post")
			r.apply(wish{values: values{Tag: "v1", Post: "post-install"}})
			r.retryOnceStalled()
			r.awaitOwner("to have been told of", func(owner *unstructured.Unstructured) error {
				return harness.Equal(owner.GetAnnotations()["windvane.dev/notified"], "1")
			})
		},
		statuses: []string{"pending-install failed " + installed},
		starts:   map[string]int{"post": 2},
	}
}

// listen starts a webhook that fails the test if it hears of an event twice, and returns the flag that names it.
func (r *run) listen() string {
	var mu sync.Mutex
	var heard []string
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		var message struct{ Windvane struct{ Event string } }
		err := json.NewDecoder(request.Body).Decode(&message)
		mu.Lock()
		defer mu.Unlock()
		if err == nil && slices.Contains(heard, message.Windvane.Event) {
			r.t.Errorf("the webhook was told %q again", message.Windvane.Event)
		}
		heard = append(heard, message.Windvane.Event)
	}))
	r.t.Cleanup(server.Close)
	return "--notify-url-file=" + r.WriteFile("webhook", server.URL)
}

// awaitPlan returns the digest of the plan that waits for that.
func (r *run) awaitPlan(what string) string {
	r.t.Helper()
	return r.awaitMessage(regexp.MustCompile(`^Plan (\w+) waits for ` + what))[1]
}

// awaitMessage waits until the Ready condition of the owner's present generation matches.
func (r *run) awaitMessage(pattern *regexp.Regexp) (match []string) {
	r.t.Helper()
	r.awaitOwner("to say "+pattern.String(), func(owner *unstructured.Unstructured) error {
		conditions, _, _ := unstructured.NestedSlice(owner.Object, "status", "conditions")
		for _, condition := range conditions {
			fields, _ := condition.(map[string]any)
			if match = pattern.FindStringSubmatch(fmt.Sprint(fields["message"])); match != nil && fields["type"] == "Ready" && fields["observedGeneration"] == owner.GetGeneration() {
				return nil
			}
		}
		return fmt.Errorf("its conditions are %v", conditions)
	})
	return match
}
