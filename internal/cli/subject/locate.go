package subject

import (
	"cmp"
	"context"
	"slices"

	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// Locate points desired at the namespace that the release's newest readable
// record names. Flux may keep the records in another one than the objects.
func Locate(ctx context.Context, view *kube.View, desired *intent.Desired, history record.History) error {
	store := record.Store{Release: desired.Storage()}
	for _, revision := range slices.Backward(history.Installed()) {
		var secret struct {
			Data map[string][]byte `json:"data"`
		}
		if _, err := view.Get(ctx, store.Ref(revision.Number), &secret); err != nil {
			return err
		}
		if payload, corrupt := record.DecodePayload(secret.Data["release"]); corrupt == nil {
			desired.StorageNamespace, desired.Release.Namespace = store.Release.Namespace, cmp.Or(payload.Namespace, store.Release.Namespace)
			break
		}
	}
	return nil
}
