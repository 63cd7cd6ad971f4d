package hook

import (
	"fmt"
	"slices"
	"strings"

	helmrelease "helm.sh/helm/v4/pkg/release/v1"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/record"
)

const (
	// MaxRuns is how many hooks one operation may have: its journal names each.
	MaxRuns = 500
	// maxNames is the room for their names, beside the 370 bytes that each run takes at the most.
	maxNames = 50 << 10
)

// CheckLimits refuses hooks that some operation's journal could not hold.
func CheckLimits(hooks []*helmrelease.Hook) error {
	runs, names := map[record.Action]int{}, map[record.Action]int{}
	for _, h := range hooks {
		count, length := 1, len(h.Name)
		if strings.HasSuffix(h.Kind, "List") {
			objects, err := apply.Parse(h.Manifest)
			if err != nil {
				return err
			}
			count = len(objects)
			for _, object := range objects {
				length += len(object.Ref.Name)
			}
		}
		for _, action := range []record.Action{record.Install, record.Upgrade, record.Rollback, record.Uninstall} {
			pre, post := Events(action)
			for _, event := range []helmrelease.HookEvent{pre, post, helmrelease.HookTest} {
				if slices.Contains(h.Events, event) {
					runs[action] += count
					names[action] += length
				}
			}
			if runs[action] > MaxRuns || names[action] > maxNames {
				return &apply.ManifestError{Problem: fmt.Sprintf(
					"the hooks of one %s pass the limit of %d objects, or of %d KiB for their names", action, MaxRuns, maxNames>>10)}
			}
		}
	}
	return nil
}
