package kube

import (
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
)

func TestEachStepOfARolloutCountsAsProgress(t *testing.T) {
	const former, present = `"observedGeneration": 1, `, `"observedGeneration": 2, `
	pods := func(all, updated, ready int) string {
		return fmt.Sprintf(`"replicas": %d, "updatedReplicas": %d, "readyReplicas": %d`, all, updated, ready)
	}
	for name, test := range map[string]struct {
		kind, spec string
		statuses   []string
	}{
		"a rolling update": {"Deployment", `"replicas": 3`, []string{
			former + pods(3, 3, 3), present + pods(4, 1, 3), present + pods(4, 2, 3), present + pods(4, 3, 3), present + pods(3, 3, 3),
		}},
		"an update to fewer Pods": {"Deployment", `"replicas": 2`, []string{
			former + pods(20, 20, 20), present + pods(20, 0, 20), present + pods(3, 1, 2), present + pods(3, 2, 2),
		}},
		"scaling down one by one": {"StatefulSet", `"replicas": 1`, []string{
			former + pods(3, 3, 3), present + pods(3, 3, 3), present + pods(2, 2, 2), present + pods(1, 1, 1),
		}},
		"node by node": {"DaemonSet", "", []string{
			former + `"desiredNumberScheduled": 9, "updatedNumberScheduled": 9, "numberReady": 9`,
			present + `"desiredNumberScheduled": 9, "updatedNumberScheduled": 1, "numberReady": 8`, present + `"desiredNumberScheduled": 9, "updatedNumberScheduled": 2, "numberReady": 8`,
		}},
	} {
		before := Progress{Done: -1}
		for _, status := range test.statuses {
			live, err := decodeLive(appsv1.SchemeGroupVersion.WithKind(test.kind), fmt.Appendf(nil, `{"metadata": {"generation": 2}, "spec": {%s}, "status": {%s}}`, test.spec, status))
			if err != nil {
				t.Fatal(err)
			} else if now := live.Readiness.Progress; now.Done <= before.Done && now.Left >= before.Left {
				t.Errorf("%s: %s is no progress", name, status)
			}
			before = live.Readiness.Progress
		}
	}
}

func TestAHeldWorkloadIsReadyOnlyWhileItsPodsServe(t *testing.T) {
	const onDelete, paused = `"updateStrategy": {"type": "OnDelete"}`, `"replicas": 2, "paused": true`
	for _, test := range []struct {
		kind, spec, status string
		ready              bool
	}{
		{"DaemonSet", onDelete, `"observedGeneration": 2, "desiredNumberScheduled": 2, "numberAvailable": 2`, true},
		{"DaemonSet", onDelete, `"observedGeneration": 2, "desiredNumberScheduled": 2, "numberAvailable": 1`, false},
		{"DaemonSet", onDelete, `"observedGeneration": 1, "desiredNumberScheduled": 2, "numberAvailable": 2`, false},
		{"StatefulSet", `"replicas": 2, ` + onDelete, `"observedGeneration": 2, "replicas": 2, "availableReplicas": 2`, true},
		{"StatefulSet", `"replicas": 2, ` + onDelete, `"observedGeneration": 2, "replicas": 1, "availableReplicas": 1`, false},
		{"StatefulSet", `"replicas": 2, ` + onDelete, `"observedGeneration": 2`, false},
		{"StatefulSet", `"replicas": 2, ` + onDelete, `"replicas": 0`, false},
		{"StatefulSet", `"replicas": 0, ` + onDelete, `"observedGeneration": 2`, true},
		{"Deployment", paused, `"observedGeneration": 2`, true},
		{"Deployment", paused, `"observedGeneration": 2, "replicas": 3, "availableReplicas": 2`, true},
		{"Deployment", paused, `"observedGeneration": 2, "replicas": 2, "availableReplicas": 1`, false},
	} {
		live, err := decodeLive(appsv1.SchemeGroupVersion.WithKind(test.kind), fmt.Appendf(nil, `{"metadata": {"generation": 2}, "spec": {%s}, "status": {%s}}`, test.spec, test.status))
		if err != nil {
			t.Fatal(err)
		} else if live.Readiness.Ready != test.ready {
			t.Errorf("%+v: got %+v", test, live.Readiness)
		}
	}
}
