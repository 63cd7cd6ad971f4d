package kube

import "k8s.io/apimachinery/pkg/runtime/schema"

// Unseen returns the APIs that are registered, but have never told this process their kinds.
func (d *Discovery) Unseen() (versions []schema.GroupVersion) {
	for version := range d.failed {
		if d.lists[version] == nil {
			versions = append(versions, version)
		}
	}
	return versions
}
