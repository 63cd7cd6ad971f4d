package fluxsource

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/windvane-dev/windvane/internal/controller"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/kube"
)

// lookAgain is for what no watch tells of: a right that is granted, and a kind that comes to be served.
const lookAgain = 3 * time.Second

// UseOwn sets the release's chart from a source in its object's namespace, which it reads with the release's rights.
// It needs neither source-controller's kinds nor a right to them until an object names one.
func UseOwn(ctx context.Context, pass *controller.Pass, kind, name string) {
	s := Source{Key: NewKey(kind, pass.Object.GetNamespace(), name)}
	if pass.Preview != nil {
		s.UseProposed(ctx, pass, nil)
		return
	}
	text, err := pass.Input(ctx, s.Ref().GVK(), name)
	if err == nil {
		s.Use(pass, func(into client.Object) error { return json.Unmarshal(text, into) })
		return
	}
	obstacle := &intent.Obstacle{Reason: ReasonNotReady, Message: fmt.Sprintf("%s cannot be read: %v.", s.Key, err), Retry: lookAgain}
	if apierrors.IsForbidden(err) {
		obstacle.Reason, obstacle.Stalled = intent.ReasonAccessDenied, true
	} else if _, unserved := pass.Home.Locate(ctx, s.Ref()); kube.IsGone(unserved) {
		obstacle.Message = fmt.Sprintf("%s cannot be read, since the cluster does not serve that kind. Install Flux's source-controller.", s.Key)
	} else if errors.Is(err, controller.ErrNoSuchInput) {
		obstacle = s.notReady("it does not exist")
	}
	pass.Obstruct(obstacle)
}
