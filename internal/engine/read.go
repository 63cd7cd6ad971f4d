package engine

import (
	"context"

	helmrelease "helm.sh/helm/v4/pkg/release/v1"

	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// Release returns a revision's whole record, which holds secrets.
func (d *Driver) Release(ctx context.Context, view *kube.View, desired *Desired, revision *record.Revision) (*helmrelease.Release, error) {
	payload, err := d.newStep(view, desired).store.Read(ctx, revision)
	if err != nil {
		return nil, err
	}
	return payload.Release()
}
