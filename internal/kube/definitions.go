package kube

import (
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// definitionLag is how long an API server may take to catch up with a CRD.
const definitionLag = 10 * time.Second

// definitionChange is a write of a CRD by this process.
type definitionChange struct {
	at      time.Time
	existed bool
}

// DefinitionChanged notes that a kind's CRD has just been created or, if
// existed, changed.
func (c *Cluster) DefinitionChanged(kind schema.GroupKind, existed bool) {
	c.discovery.invalidated.Store(time.Now().UnixNano())
	c.definitionChanges.Store(kind, definitionChange{time.Now(), existed})
}

func (c *Cluster) recentChange(kind schema.GroupKind) (change definitionChange, ok bool) {
	stored, _ := c.definitionChanges.Load(kind)
	change, ok = stored.(definitionChange)
	return change, ok && time.Since(change.at) < definitionLag
}

// SchemaMayLag reports whether the API server may still judge objects of this
// kind by the schema that its CRD had before a change.
func (c *Cluster) SchemaMayLag(kind schema.GroupKind) bool {
	change, ok := c.recentChange(kind)
	return ok && change.existed
}

// cacheMayLag reports whether the API server may have no cache of this kind yet.
// It builds one at the first request, and puts watches off for a second meanwhile.
func (c *Cluster) cacheMayLag(kind schema.GroupKind) bool {
	change, ok := c.recentChange(kind)
	return ok && !change.existed
}
