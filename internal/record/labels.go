package record

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// LabelChanges are labels to give a release's record. As in Helm, the value "null" removes one.
type LabelChanges map[string]string

const removesLabel = "null"

// isReservedLabel reports whether Helm or Windvane keeps its own facts under a key.
func isReservedLabel(key string) bool {
	_, isClaim := Owner{}.labels()[key]
	return isClaim || slices.Contains([]string{"name", "owner", "status", "version", "createdAt", "modifiedAt"}, key)
}

// Check refuses labels that a record cannot have.
func (c LabelChanges) Check() error {
	for _, key := range slices.Sorted(maps.Keys(c)) {
		if isReservedLabel(key) {
			return fmt.Errorf("the label %q is reserved for the release's record", key)
		}
		if problems := append(validation.IsQualifiedName(key), validation.IsValidLabelValue(c[key])...); len(problems) > 0 {
			return fmt.Errorf("the label %q: %s", key+"="+c[key], strings.Join(problems, "; "))
		}
	}
	return nil
}

// Over returns labels with the changes made.
func (c LabelChanges) Over(labels map[string]string) map[string]string {
	changed := map[string]string{}
	maps.Copy(changed, labels)
	for key, value := range c {
		changed[key] = value
		if value == removesLabel {
			delete(changed, key)
		}
	}
	return changed
}

// patchInto adds the changes to the labels of a patch.
func (c LabelChanges) patchInto(labels map[string]*string) {
	for key, value := range c {
		labels[key] = &value
		if value == removesLabel {
			labels[key] = nil
		}
	}
}
