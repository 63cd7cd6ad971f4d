package record

import (
	"slices"
	"strings"

	helmrelease "helm.sh/helm/v4/pkg/release/v1"
)

// IsRollback reports whether a record was made by a rollback, be it Windvane's or Helm's.
func (h *Head) IsRollback() bool {
	return h.Info.RollbackRevision > 0 || strings.HasPrefix(h.Info.Description, Rollback.Title())
}

// HooksRun returns the hooks that have been started for a record. A rollback copies the hooks of
// its target with their last runs, so only those of a rollback count there.
func HooksRun(head *Head, content *Content) []*helmrelease.Hook {
	return slices.DeleteFunc(slices.Clone(content.Hooks), func(h *helmrelease.Hook) bool {
		forRollback := slices.Contains(h.Events, helmrelease.HookPreRollback) || slices.Contains(h.Events, helmrelease.HookPostRollback)
		return h.LastRun.StartedAt.IsZero() || (head.IsRollback() && !forRollback)
	})
}
