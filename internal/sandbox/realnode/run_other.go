//go:build !linux

package realnode

import (
	"context"
	"errors"
)

// Run refuses: only Linux can run the node.
func Run(context.Context, func(Cluster) error) error {
	return errors.New("the real node needs root on Linux: docs/e2e.md says how to use another cluster")
}
