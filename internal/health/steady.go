package health

import (
	"context"

	"github.com/windvane-dev/windvane/internal/kube"
)

// Workloads is what tells whether a release that is ready stays so.
type Workloads struct {
	// Pods are those that are to keep running. Any that the account may not read are left out.
	Pods []*kube.Live
	// Generations is the sum of the workloads' own. It grows when one is scaled.
	Generations int64
}

// ReadWorkloads finds the workloads among refs, and starts watches on their Pods.
func ReadWorkloads(ctx context.Context, view *kube.View, refs []kube.Ref) (found Workloads, _ error) {
	for _, ref := range refs {
		live, err := view.Object(ctx, ref)
		var pods []*kube.Live
		switch {
		case live == nil || ref.Is(kube.Job):
		case live.Readiness.Pod != nil:
			pods = []*kube.Live{live}
		case live.Readiness.Pods != "":
			found.Generations += live.Generation
			pods, err = view.Pods(ctx, ref.Namespace, live.Readiness.Pods)
		}
		if ignoreForbidden(err) != nil {
			return found, err
		}
		for _, pod := range pods {
			if !pod.Deleting {
				found.Pods = append(found.Pods, pod)
			}
		}
	}
	return found, nil
}
