package released_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/windvane-dev/windvane/internal/sandbox/node"
	"github.com/windvane-dev/windvane/test/harness"
)

const journalAnnotation = "windvane.dev/journal"

var timestamp = regexp.MustCompile(`\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d`)

// read returns a sample's objects as if it had been taken a minute ago, or every timeout would have run out.
func (s *shop) read(file string) (objects []*unstructured.Unstructured) {
	text, err := os.ReadFile(file)
	s.Must(err)
	first, rest, _ := bytes.Cut(text, []byte("\n"))
	var head header
	s.Must(json.Unmarshal(first, &head))
	shift := time.Since(head.Taken) - time.Minute
	rest = timestamp.ReplaceAllFunc(rest, func(text []byte) []byte {
		const layout = "2006-01-02T15:04:05"
		then, err := time.Parse(layout, string(text))
		s.Must(err)
		return then.Add(shift).AppendFormat(nil, layout)
	})
	for line := range bytes.Lines(rest) {
		object := &unstructured.Unstructured{}
		s.Must(object.UnmarshalJSON(line))
		objects = append(objects, object)
	}
	return objects
}

// restore makes the cluster as the killed process left it. The API server gives new UIDs, which replace the old in all annotations.
func (s *shop) restore(file string) {
	samples := s.read(file)
	var uids []string
	for _, sample := range samples {
		uids = append(uids, string(sample.GetUID()), string(s.create(sample).GetUID()))
	}
	newUIDs := strings.NewReplacer(uids...)
	for _, sample := range samples {
		// The managed fields last and alone, since any other write changes them. Windvane finds drift by their digest.
		for _, field := range []string{"annotations", "managedFields"} {
			if value, found, _ := unstructured.NestedFieldNoCopy(sample.Object, "metadata", field); found {
				patch, err := json.Marshal(map[string]any{"metadata": map[string]any{field: value}})
				s.Must(err)
				s.Patch(sample.GetName(), harness.Kind(sample.GetAPIVersion(), sample.GetKind()), newUIDs.Replace(string(patch)))
			}
		}
		if sample.GetDeletionTimestamp() != nil {
			s.Delete(sample.GetName(), harness.Kind(sample.GetAPIVersion(), sample.GetKind()))
		}
	}
}

func (s *shop) create(sample *unstructured.Unstructured) *unstructured.Unstructured {
	object := sample.DeepCopy()
	for _, field := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "managedFields"} {
		unstructured.RemoveNestedField(object.Object, "metadata", field)
	}
	switch object.GetKind() {
	case "Release":
		s.createRelease(object, sample)
	case "Job":
		s.createJob(object)
	default:
		s.Must(s.Client.Create(s.t.Context(), object))
	}
	return object
}

// createRelease brings the Release to the generation that its journal and status name, and to this test's repository.
func (s *shop) createRelease(object, sample *unstructured.Unstructured) {
	generation := sample.GetGeneration()
	if sample.GetDeletionTimestamp() != nil {
		generation-- // the deletion counts as one
	}
	for edits := generation - 1; edits >= 0; edits-- {
		s.Must(unstructured.SetNestedField(object.Object, s.Charts.URL+strings.Repeat("/", int(edits)), "spec", "chart", "repo"))
		if object.GetUID() == "" {
			s.Must(s.Client.Create(s.t.Context(), object))
		} else {
			s.Must(s.Client.Update(s.t.Context(), object))
		}
	}
	object.Object["status"] = sample.Object["status"]
	s.Must(s.Client.Status().Update(s.t.Context(), object))
}

// createJob lets the Job come as far as it had: held, running, complete or failed.
func (s *shop) createJob(object *unstructured.Unstructured) {
	var sample batchv1.Job
	s.Must(runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &sample))
	unstructured.RemoveNestedField(object.Object, "spec", "selector")
	unstructured.RemoveNestedField(object.Object, "spec", "template", "metadata", "labels")
	has := func(job *batchv1.Job, end batchv1.JobConditionType) bool {
		return slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool { return c.Type == end })
	}
	pods := node.Named(sample.Name)
	switch {
	case has(&sample, batchv1.JobFailed):
		s.Pods.Finish(pods, 1)
	case !has(&sample, batchv1.JobComplete):
		s.Pods.Hold(pods)
	}
	s.Must(s.Client.Create(s.t.Context(), object))
	if !*sample.Spec.Suspend {
		s.AwaitStarts(sample.Name, 1)
	}
	for _, end := range []batchv1.JobConditionType{batchv1.JobFailed, batchv1.JobComplete} {
		s.Eventually(fmt.Sprint("Job ", sample.Name, " to be as it was"), func() error {
			var job batchv1.Job
			s.Get(sample.Name, &job)
			return harness.Equal(has(&job, end), has(&sample, end))
		})
	}
	if has(&sample, batchv1.JobFailed) {
		s.Pods.Hold(pods) // for a second run
	}
}
