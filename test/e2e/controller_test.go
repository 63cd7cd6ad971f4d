//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/windvane-dev/windvane/test/harness"
)

const (
	windvaneChart = root + "/charts/windvane"
	// windvaneLease is named after the Helm release.
	windvaneLease = "windvane"
)

// windvaneValues keep the chart's cluster-wide rights. The shard keeps it from the other scenarios' Releases.
func (s *scenario) windvaneValues(more string) string {
	return fmt.Sprintf("image: {repository: %s/windvane}\nshard: scenario=%s\n%s", images, s.Namespace, more)
}

// installWindvane installs the chart, without the CRD that all scenarios share, and serves the published charts.
func (s *scenario) installWindvane(values string) {
	s.t.Helper()
	s.installWindvaneWith(s.windvaneValues("crds: {install: false}\n" + values))
}

func (s *scenario) installWindvaneWith(values string, helmArgs ...string) {
	s.t.Helper()
	chart, err := filepath.Abs(windvaneChart)
	s.Must(err)
	s.Helm4(append([]string{"install", "windvane", chart, "--values", s.WriteFile("values.yaml", values)}, helmArgs...)...).Run()
	s.serveCharts()
	s.awaitRollout("windvane")
}

func (s *scenario) awaitRollout(deployment string) {
	s.t.Helper()
	s.Kubectl("rollout", "status", "deployment/"+deployment).Run()
}

// addDeployer makes the account of the scenario's Releases, with the rights for any of its charts.
func (s *scenario) addDeployer(clusterWide bool) {
	s.t.Helper()
	s.Kubectl("create", "serviceaccount", "deployer").Run()
	account := "--serviceaccount=" + s.Namespace + ":deployer"
	if clusterWide {
		s.Kubectl("create", "clusterrolebinding", s.Namespace+":deployer", "--clusterrole=cluster-admin", account).Run()
	} else {
		s.Kubectl("create", "rolebinding", "deployer", "--clusterrole=admin", account).Run()
	}
}

// release applies a Release of the chart with the same name, for the scenario's Windvane.
func (s *scenario) release(name, version string, spec ...string) {
	s.t.Helper()
	s.releaseOf(name, name, version, spec...)
}

func (s *scenario) releaseOf(name, chart, version string, spec ...string) {
	s.t.Helper()
	manifest := s.ReleaseOfYAML(name, chart, version, append(spec, "serviceAccountName: deployer")...)
	s.Apply(strings.Replace(manifest, "metadata: {", "metadata: {labels: {scenario: "+s.Namespace+"}, ", 1))
}

func (s *scenario) deleteRelease(name string) {
	s.t.Helper()
	s.Delete(name, harness.Release())
	s.AwaitGone(name, harness.Release())
}

// leader is a process that holds a Lease.
type leader struct {
	// identity is the Pod's name, an underscore, and something that differs for each process.
	identity string
	pod      *corev1.Pod
}

// awaitLeader waits until a process other than the former holds the Lease. former may be empty.
func (s *scenario) awaitLeader(name string, former leader) leader {
	s.t.Helper()
	now := leader{pod: &corev1.Pod{}}
	s.Eventually("a new holder of the Lease "+name, func() error {
		var lease coordinationv1.Lease
		if err := s.TryGet(name, &lease); err != nil {
			return err
		}
		now.identity = ptr.Deref(lease.Spec.HolderIdentity, "")
		if now.identity == "" || now.identity == former.identity {
			return fmt.Errorf("its holder is %q", now.identity)
		}
		pod, _, _ := strings.Cut(now.identity, "_")
		if err := s.TryGet(pod, now.pod); err != nil {
			return err
		}
		return harness.Equal(now.pod.DeletionTimestamp, nil)
	})
	return now
}

func (s *scenario) deletePod(pod *corev1.Pod) {
	s.t.Helper()
	s.Must(s.Client.Delete(s.t.Context(), pod))
}

// forceDeleteReplicas deletes every Pod with the labels of this one, with no grace period.
func (s *scenario) forceDeleteReplicas(pod *corev1.Pod) {
	s.t.Helper()
	s.Must(s.Client.DeleteAllOf(s.t.Context(), &corev1.Pod{},
		client.InNamespace(s.Namespace), client.MatchingLabels(pod.Labels), client.GracePeriodSeconds(0)))
}

// evict does what draining a node does, and so waits for the chart's disruption budget.
func (s *scenario) evict(pod *corev1.Pod) {
	s.t.Helper()
	s.Eventually("the eviction of "+pod.Name, func() error {
		eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: pod.Name, Namespace: pod.Namespace}}
		return s.Client.SubResource("eviction").Create(s.t.Context(), pod, eviction)
	})
}

// exhaustMemory fills a Pod's memory limit with many small processes, until the kernel kills the largest: the Pod's own.
// They are in its PID namespace, and end with it.
func (s *scenario) exhaustMemory(pod *corev1.Pod) {
	s.t.Helper()
	s.Kubectl("debug", pod.Name, "--image", images+"/busybox:1", "--profile=restricted", "--target", pod.Spec.Containers[0].Name,
		"--", "sh", "-c", "while usleep 20000; do dd if=/dev/zero bs=3M | sleep 3600 & done").Run()
	s.Eventually("the kernel to kill "+pod.Name, func() error {
		s.Get(pod.Name, pod)
		status := pod.Status.ContainerStatuses[0]
		for _, ended := range []*corev1.ContainerStateTerminated{status.State.Terminated, status.LastTerminationState.Terminated} {
			if ended != nil && ended.Reason == "OOMKilled" {
				return nil
			}
		}
		return errors.New(status.String())
	})
}
