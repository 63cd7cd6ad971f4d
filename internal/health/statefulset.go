package health

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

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
	since  time.Time
	// deleted lists the Pods that have been deleted, by name.
	deleted map[string][]types.UID
	// refusedAt is when the account was last refused a deletion.
	refusedAt time.Time
}

func (c *Checker) updateOf(set *kube.Live) *watchedUpdate {
	if update := c.updates[set.UID]; update != nil && update.target == set.Readiness.Update.Target {
		return update
	}
	if c.updates == nil {
		c.updates = map[types.UID]*watchedUpdate{}
	}
	c.updates[set.UID] = &watchedUpdate{target: set.Readiness.Update.Target, since: time.Now(), deleted: map[string][]types.UID{}}
	return c.updates[set.UID]
}

// Unblock deletes, gracefully, each outdated Pod that blocks its StatefulSet and has no container running. It returns those Pods.
func (c *Checker) Unblock(ctx context.Context, view *kube.View, report Report) (deleted []kube.Ref, err error) {
	for _, unready := range report.Unready {
		set := unready.Live
		if set == nil || set.Readiness.Update == nil || set.Readiness.Update.OnDelete {
			continue
		}
		update := c.updateOf(set)
		if left := unblockAfter - time.Since(update.since); left > 0 {
			c.lookAgainIn(left)
			continue
		}
		pods, err := view.Pods(ctx, set.Namespace, set.Readiness.Pods)
		if err != nil && !apierrors.IsForbidden(err) {
			return deleted, err
		}
		pod := blockingPod(set, pods)
		if pod == nil || !update.mayDelete(pod) {
			continue
		}
		switch err := view.DeleteUnchanged(ctx, podRef(pod), pod); {
		case err == nil:
			update.deleted[pod.Name] = append(update.deleted[pod.Name], pod.UID)
			deleted = append(deleted, podRef(pod))
		case kube.IsRefusal(err):
			update.refusedAt = time.Now()
		case !apierrors.IsConflict(err): // a container may have started, and the watch will tell
			return deleted, err
		}
	}
	return deleted, nil
}

func (u *watchedUpdate) mayDelete(pod *kube.Live) bool {
	earlier := u.deleted[pod.Name]
	return !pod.Readiness.Pod.Active && len(earlier) < mostDeletions && !slices.Contains(earlier, pod.UID) && time.Since(u.refusedAt) > time.Minute
}

// blockingPod returns the lowest Pod within the partition that is outdated and not ready, if replacing it is safe.
func blockingPod(set *kube.Live, pods []*kube.Live) *kube.Live {
	update := set.Readiness.Update
	if update == nil {
		return nil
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
			return pod
		}
	}
	return nil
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
