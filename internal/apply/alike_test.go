package apply

import (
	"fmt"
	"testing"
	"time"
)

func TestOnlyWhatVariesBetweenRendersMayDifferInARecord(t *testing.T) {
	now := time.Date(2030, 5, 6, 7, 8, 9, 0, time.UTC)
	object := func(data string) []*Object {
		return []*Object{parseOne(t, fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {%s}}", data))}
	}
	for name, c := range map[string]struct {
		stored, first, second string
		alike                 bool
	}{
		"the same":                      {"a: x", "a: x", "a: x", true},
		"another value":                 {"a: old", "a: x", "a: x", false},
		"a key more":                    {"a: x, b: x", "a: x", "a: x", false},
		"a key less":                    {"a: x", "a: x, b: x", "a: x, b: x", false},
		"a random value":                {"a: r0", "a: r1", "a: r2", true},
		"a change beside a random one":  {"a: r0, b: old", "a: r1, b: x", "a: r2, b: x", false},
		"a random word in a script":     {"a: login r0 now", "a: login r1 now", "a: login r2 now", true},
		"a change in the same script":   {"a: logout r0 now", "a: login r1 now", "a: login r2 now", false},
		"the time":                      {"a: at 2029-01-01T00.00", "a: at 2030-05-06T07.08", "a: at 2030-05-06T07.08", true},
		"a date that is not the time":   {"a: at 2029-01-01T00.00", "a: at 2029-02-02T00.00", "a: at 2029-02-02T00.00", false},
		"a number where there was text": {"a: 1", "a: r1", "a: r2", false},
	} {
		if got := Alike(object(c.stored), [][]*Object{object(c.first), object(c.second)}, now); got != c.alike {
			t.Errorf("%s: alike is %t", name, got)
		}
	}
}
