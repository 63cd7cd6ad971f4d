package health

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/windvane-dev/windvane/internal/kube"
)

// Explanation is the cause behind an object that is not ready.
type Explanation struct {
	// Text is empty if nothing is known beyond the object's own status.
	Text string
	// Blocker, if set, is an outdated Pod that has to be deleted before its StatefulSet can go on.
	Blocker kube.Ref
}

// Explain looks for the cause in an object's Pods and in Events. It starts a watch on those Pods.
// What the account may not read is left out: an explanation is never worth a failure.
func (c *Checker) Explain(ctx context.Context, view *kube.View, ref kube.Ref, live *kube.Live) Explanation {
	switch {
	case live == nil || live.Deleting:
		return Explanation{}
	case live.Readiness.Pod != nil:
		return Explanation{Text: c.podTrouble(ctx, view, live)}
	case live.Readiness.PodsRefused:
		return Explanation{Text: live.Readiness.Message}
	case ref.Is(kube.Claim) || ref.Is(kube.Service):
		return Explanation{Text: c.eventsOf(ctx, view, live).describeWarning()}
	case live.Readiness.Pods == "" || live.Held:
		return Explanation{}
	}
	pods, _ := view.Pods(ctx, ref.Namespace, live.Readiness.Pods) // without them, Events may still tell
	outdated, isSafe := blockingPod(live, pods)
	if isSafe {
		return Explanation{Text: c.describeBlocker(live, outdated), Blocker: podRef(outdated)}
	}
	if pod := firstUnready(c.withoutFormerPods(ctx, view, ref, live, pods)); pod != nil {
		trouble := c.podTrouble(ctx, view, pod)
		switch {
		case trouble == "":
			return Explanation{}
		case outdated == nil || outdated == pod:
			return Explanation{Text: podRef(pod).String() + ": " + trouble}
		}
		// The new Pod may need the outdated one for a quorum. Only a person can tell.
		text := fmt.Sprintf("%s: %s; the outdated %s is not ready either, and stays since it may recover", podRef(pod), trouble, podRef(outdated))
		return Explanation{Text: text, Blocker: podRef(outdated)}
	}
	if ref.Is(kube.Deployment) || (ref.Is(kube.Job) && live.Readiness.Run != kube.Unstarted) {
		return Explanation{}
	}
	return Explanation{Text: c.eventsOf(ctx, view, live).describeRefusal()}
}

func podRef(pod *kube.Live) kube.Ref { return kube.NewRef(kube.Pod, pod.Namespace, pod.Name) }

// firstUnready prefers a Pod with a fault. It picks the same one each time, so that a status message stays still.
func firstUnready(pods []*kube.Live) *kube.Live {
	pods = slices.DeleteFunc(slices.Clone(pods), func(pod *kube.Live) bool { return pod.Readiness.Ready || pod.Deleting })
	if len(pods) == 0 {
		return nil
	}
	rank := func(pod *kube.Live) int {
		if pod.Readiness.Stuck {
			return 0
		}
		return 1
	}
	return slices.MinFunc(pods, func(a, b *kube.Live) int { return cmp.Or(rank(a)-rank(b), cmp.Compare(a.Name, b.Name)) })
}

// podTrouble is empty for a Pod that is starting, or at work, as it should.
func (c *Checker) podTrouble(ctx context.Context, view *kube.View, pod *kube.Live) string {
	switch readiness := pod.Readiness; {
	case readiness.Pod.Probed:
		events := c.eventsOf(ctx, view, pod)
		probe := describeProbe(events.fatalProbe)
		if !readiness.Stuck && !readiness.Pod.Restarted {
			probe = cmp.Or(describeProbe(events.probe), probe)
		}
		if probe != "" {
			return readiness.Message + "; " + probe
		}
		return readiness.Message
	case readiness.Stuck:
		return readiness.Message
	case readiness.Run == kube.Unstarted && !pod.Held:
		return c.eventsOf(ctx, view, pod).describeWarning()
	}
	return ""
}

// withoutFormerPods drops the Pods that a Deployment is about to replace, whatever their trouble.
// A DaemonSet replaces such Pods at once, and a StatefulSet waits for them.
func (c *Checker) withoutFormerPods(ctx context.Context, view *kube.View, ref kube.Ref, live *kube.Live, pods []*kube.Live) []*kube.Live {
	if update := live.Readiness.Update; update != nil {
		updated := slices.DeleteFunc(slices.Clone(pods), func(pod *kube.Live) bool { return pod.Readiness.Pod.Template != update.Target })
		if firstUnready(updated) != nil {
			return updated
		}
	}
	if !ref.Is(kube.Deployment) || firstUnready(pods) == nil {
		return pods
	}
	newest := c.newestReplicaSet(ctx, view, live)
	return slices.DeleteFunc(pods, func(pod *kube.Live) bool { return newest != "" && !slices.Contains(pod.Owners, newest) })
}

// newestReplicaSet is what was found while a Deployment was at this revision.
type newestReplicaSet struct {
	uid      types.UID
	revision string
}

// newestReplicaSet is empty if it cannot be told.
func (c *Checker) newestReplicaSet(ctx context.Context, view *kube.View, deployment *kube.Live) types.UID {
	found, known := c.replicaSets[deployment.UID]
	if known && found.revision == deployment.Readiness.Revision {
		return found.uid
	}
	found = newestReplicaSet{revision: deployment.Readiness.Revision}
	resource, err := view.Resource(ctx, kube.Deployment.GroupVersion().WithKind("ReplicaSet"))
	if err != nil {
		return ""
	}
	highest := 0
	err = view.Each(ctx, resource, kube.Query{Namespace: deployment.Namespace, Labels: deployment.Readiness.Pods}, func(text []byte) error {
		var set metav1.PartialObjectMetadata
		err := json.Unmarshal(text, &set)
		number, _ := strconv.Atoi(set.Annotations[kube.DeploymentRevisionAnnotation])
		if owner := metav1.GetControllerOf(&set); owner != nil && owner.UID == deployment.UID && number > highest {
			highest, found.uid = number, set.UID
		}
		return err
	})
	if ignoreForbidden(err) != nil {
		return ""
	}
	if c.replicaSets == nil {
		c.replicaSets = map[types.UID]newestReplicaSet{}
	}
	c.replicaSets[deployment.UID] = found
	return found.uid
}
