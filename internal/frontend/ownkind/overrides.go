package ownkind

import (
	"fmt"
	"maps"
	"slices"

	"helm.sh/helm/v4/pkg/strvals"
)

// ParseOverrides turns paths and their values into values, as `helm --set-string` does.
func ParseOverrides(overrides map[string]string) (map[string]any, error) {
	values := map[string]any{}
	for _, path := range slices.Sorted(maps.Keys(overrides)) {
		if strvals.ParseIntoString(path+"="+overrides[path], values) != nil { // its error quotes the value
			return nil, fmt.Errorf(`%q cannot be set as by helm --set-string: check the path, and write a comma in the value as \,`, path)
		}
	}
	return values, nil
}
