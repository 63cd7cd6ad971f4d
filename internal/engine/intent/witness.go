package intent

import (
	"context"

	"k8s.io/apimachinery/pkg/types"

	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
	"github.com/windvane-dev/windvane/internal/redact"
)

// Witness reads Pods' logs while they exist. The engine removes nothing while it is in Ended
// or Failed, so those must return within seconds. It may be told of the same thing many times.
type Witness interface {
	// Running is told of a hook's Job or Pod, if possible before that starts.
	Running(Workload)
	// Ended is told of the outcome of a hook's Job or Pod.
	Ended(ctx context.Context, hook Workload, failed bool)
	// Unready is told of all the release's workloads that are not ready now.
	Unready([]Workload)
	// Failed is told that the operation has failed, before a TTL is restored or a rollback begins.
	Failed(context.Context)
}

// Workload is a Pod, or an object that has Pods.
type Workload struct {
	Ref kube.Ref
	UID types.UID
	// Pods is the label selector of its Pods. It is empty for a Pod, and for a Job that is gone.
	Pods string
	// Output is what the chart asks for a hook's logs.
	Output record.HookOutput
	// Secrets returns what to mask. It may make requests, and is only for the call that the Workload came with.
	Secrets func() (*redact.Set, error)
}
