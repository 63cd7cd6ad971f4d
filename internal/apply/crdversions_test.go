package apply

import (
	"fmt"
	"strings"
	"testing"
)

func parseOne(t *testing.T, text string) *Object {
	t.Helper()
	objects, err := Parse(text)
	if err != nil || len(objects) != 1 {
		t.Fatalf("parsing %q: %d objects, %v", text, len(objects), err)
	}
	return objects[0]
}

func definitionOf(t *testing.T, stored string, versions ...string) *Object {
	t.Helper()
	return parseOne(t, fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: a},
  spec: {versions: [%s]}, status: {storedVersions: [%s]}}`, strings.Join(versions, ", "), stored))
}

func TestOnlyACopyThatJustTakesAwayIsOlder(t *testing.T) {
	version := func(name, schema string) string {
		return "{name: " + name + ", schema: {openAPIV3Schema: " + schema + "}}"
	}
	small, large := "{properties: {a: {}}}", "{properties: {a: {}, b: {}}}"
	for name, c := range map[string]struct {
		crd, live []string
		older     bool
	}{
		"the same":              {[]string{version("v1", small)}, []string{version("v1", small)}, false},
		"a field more":          {[]string{version("v1", large)}, []string{version("v1", small)}, false},
		"a field less":          {[]string{version("v1", small)}, []string{version("v1", large)}, true},
		"a field less in items": {[]string{version("v1", "{items: "+small+"}")}, []string{version("v1", "{items: "+large+"}")}, true},
		"a version less":        {[]string{version("v1", small)}, []string{version("v1", small), version("v2", small)}, true},
		"an old version less":   {[]string{version("v2", small)}, []string{version("v1", small), version("v2", small)}, true},
		"a field for another":   {[]string{version("v1", "{properties: {c: {}}}")}, []string{version("v1", small)}, false},
		"any field allowed":     {[]string{version("v1", "{x-kubernetes-preserve-unknown-fields: true}")}, []string{version("v1", large)}, false},
	} {
		if got := isOlderCopy(definitionOf(t, "", c.crd...), definitionOf(t, "", c.live...)); got != c.older {
			t.Errorf("%s: older is %t", name, got)
		}
	}
}

func TestVersionsThatAreServedOrStoredAreKept(t *testing.T) {
	crd := definitionOf(t, "", "{name: new, served: true, storage: true}")
	keepVersions(crd, definitionOf(t, "stored, main", "{name: main, served: true, storage: true}", "{name: served, served: true}", "{name: stored}", "{name: unused}"))
	want := "[map[name:new served:true storage:true] map[name:main served:true storage:false] map[name:served served:true storage:false] map[name:stored storage:false]]"
	if got := fmt.Sprint(crd.Field("spec", "versions")); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
