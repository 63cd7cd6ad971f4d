package health

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"k8s.io/apimachinery/pkg/types"

	"github.com/windvane-dev/windvane/internal/bound"
	"github.com/windvane-dev/windvane/internal/kube"
)

// A StatefulSet replaces no Pod while one is not ready, not even that one. So a bad revision blocks its own correction.

const (
	// unblockAfter spares an update that is merely under way a watch on its Pods.
	unblockAfter = 2 * time.Second
	// mostDeletions ends the tries on a Pod that keeps coming back outdated.
	mostDeletions = 3
)

// watchedUpdate is what is remembered of a StatefulSet's update to one template.
type watchedUpdate struct {
	target string
	// notBefore is when a Pod may next be deleted, and failures counts the deletions that have failed.
	notBefore time.Time
	failures  int
	// deleted lists the Pods that have been deleted, by name.
	deleted map[string][]types.UID
}

func (c *Checker) updateOf(set *kube.Live) *watchedUpdate {
	if update := c.updates[set.UID]; update != nil && update.target == set.Readiness.Update.Target {
		return update
	}
	if c.updates == nil {
		c.updates = map[types.UID]*watchedUpdate{}
	}
	c.updates[set.UID] = &watchedUpdate{target: set.Readiness.Update.Target, notBefore: time.Now().Add(unblockAfter), deleted: map[string][]types.UID{}}
	return c.updates[set.UID]
}

// Unblock deletes, gracefully, each outdated Pod that blocks its StatefulSet and has no container running. It returns those Pods.
// Where that fails, Explain gives the command instead, and the rollout keeps its timeout.
func (c *Checker) Unblock(ctx context.Context, view *kube.View, report Report) (deleted []kube.Ref) {
	for _, unready := range report.Unready {
		set := unready.Live
		if set == nil || set.Readiness.Update == nil || set.Readiness.Update.OnDelete {
			continue
		}
		update := c.updateOf(set)
		if left := time.Until(update.notBefore); left > 0 {
			c.lookAgainIn(left)
			continue
		}
		pods, _ := view.Pods(ctx, set.Namespace, set.Readiness.Pods) // with none, there is nothing to delete
		pod, isSafe := blockingPod(set, pods)
		if !isSafe || !update.mayDelete(pod) {
			continue
		}
		switch err := view.DeleteUnchanged(ctx, podRef(pod), pod, metav1.DeletePropagationBackground); {
		case err == nil:
			update.deleted[pod.Name] = append(update.deleted[pod.Name], pod.UID)
			deleted = append(deleted, podRef(pod))
		case !kube.IsOutdated(err): // if it has changed, a container may have started, and the watch will tell
			update.failures++
			pause := bound.Doubling(unblockAfter, time.Minute, update.failures)
			update.notBefore = time.Now().Add(pause)
			c.lookAgainIn(pause)
		}
	}
	return deleted
}

func (u *watchedUpdate) mayDelete(pod *kube.Live) bool {
	earlier := u.deleted[pod.Name]
	return !pod.Readiness.Pod.Active && len(earlier) < mostDeletions && !slices.Contains(earlier, pod.UID)
}

// blockingPod returns the lowest Pod within the partition that is outdated and not ready. It prefers one that is safe to replace.
func blockingPod(set *kube.Live, pods []*kube.Live) (blocker *kube.Live, isSafe bool) {
	update := set.Readiness.Update
	if update == nil {
		return nil, false
	}
	pods = slices.DeleteFunc(slices.Clone(pods), func(pod *kube.Live) bool { return !slices.Contains(pod.Owners, set.UID) })
	slices.SortFunc(pods, func(a, b *kube.Live) int { return ordinal(a) - ordinal(b) })
	// A Pod of the template that has served may recover, and the new template may be the bad one.
	// Such Pods are given up one at a time, and only while all that have been replaced are well.
	replacedAreWell := !slices.ContainsFunc(pods, func(pod *kube.Live) bool {
		return pod.Deleting || (pod.Readiness.Pod.Template == update.Target && !pod.Readiness.Ready)
	})
	for i, pod := range pods {
		template := pod.Readiness.Pod.Template
		if template == update.Target || ordinal(pod) < update.Partition || pod.Readiness.Ready || pod.Deleting {
			continue
		}
		lowerOnesExist := ordinal(pod) == update.FirstOrdinal+i
		if template != update.Former || (replacedAreWell && lowerOnesExist) {
			return pod, true
		}
		blocker = cmp.Or(blocker, pod)
	}
	return blocker, false
}

func ordinal(pod *kube.Live) int {
	number, _ := strconv.Atoi(pod.Name[strings.LastIndex(pod.Name, "-")+1:])
	return number
}

func (c *Checker) describeBlocker(set, pod *kube.Live) string {
	text := "it waits for the outdated " + podRef(pod).String() + " (" + pod.Readiness.Message + ")"
	if len(c.updateOf(set).deleted[pod.Name]) >= mostDeletions {
		text += ", which Kubernetes keeps making from the former template: set updateStrategy.rollingUpdate.partition to 0"
	}
	return text
}
