package apply

import "slices"

func versionsOf(crd *Object) map[any]any {
	list, _ := crd.Field("spec", "versions").([]any)
	versions := make(map[any]any, len(list))
	for _, version := range list {
		name, _ := field(version, "name").(string)
		versions[name] = version
	}
	return versions
}

// isOlderCopy reports whether crd only takes versions or fields away from the
// live one. Another release may have brought that, and the API server would
// drop those fields from its objects.
func isOlderCopy(crd, live *Object) bool { return hasMore(live, crd) && !hasMore(crd, live) }

func hasMore(a, b *Object) bool {
	theirs := versionsOf(b)
	for name, version := range versionsOf(a) {
		other, ok := theirs[name]
		if !ok || schemaHasMore(field(version, "schema", "openAPIV3Schema"), field(other, "schema", "openAPIV3Schema")) {
			return true
		}
	}
	return false
}

func schemaHasMore(a, b any) bool {
	if _, isSchema := a.(map[string]any); !isSchema || field(b, "x-kubernetes-preserve-unknown-fields") == true {
		return false
	}
	properties, _ := field(a, "properties").(map[string]any)
	for name, property := range properties {
		if other := field(b, "properties", name); other == nil || schemaHasMore(property, other) {
			return true
		}
	}
	return schemaHasMore(field(a, "items"), field(b, "items")) || schemaHasMore(field(a, "additionalProperties"), field(b, "additionalProperties"))
}

// keepVersions adds to crd the live versions that it lacks and that are served or hold stored objects.
func keepVersions(crd, live *Object) {
	versions, _ := crd.Field("spec", "versions").([]any)
	liveVersions, _ := live.Field("spec", "versions").([]any)
	stored, _ := live.Field("status", "storedVersions").([]any)
	wanted := versionsOf(crd)
	for _, version := range liveVersions {
		name := field(version, "name")
		if fields, ok := version.(map[string]any); ok && wanted[name] == nil && (fields["served"] == true || slices.Contains(stored, name)) {
			fields["storage"] = false
			versions = append(versions, fields)
		}
	}
	crd.Set(versions, "spec", "versions")
}
