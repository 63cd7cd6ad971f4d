package render

import (
	"net/url"
	"slices"
	"strings"
)

// dropRemoteReferences rewrites a schema so that a reference to a document that is not at hand accepts any value.
// A remote dialect gives way to the default one.
func dropRemoteReferences(document any, base *url.URL, atHand func(*url.URL) bool) {
	local := map[string]bool{withoutFragment(base): true}
	walkSchema(document, base, func(_ map[string]any, base *url.URL) { local[withoutFragment(base)] = true })
	isRemote := func(target *url.URL) bool {
		return target != nil && target.Scheme != "file" && !local[withoutFragment(target)] && !isMetaschema(target)
	}
	walkSchema(document, base, func(schema map[string]any, base *url.URL) {
		if isRemote(resolve(base, schema["$schema"])) {
			delete(schema, "$schema")
		}
		for _, keyword := range []string{"$ref", "$dynamicRef"} {
			if target := resolve(base, schema[keyword]); isRemote(target) && !atHand(target) {
				delete(schema, keyword)
				schema[droppedMark] = true
			}
		}
	})
}

// droppedMark is an unknown keyword, which validation ignores.
const droppedMark = "x-remote-reference"

// isMetaschema reports whether the validator has the document built in.
func isMetaschema(u *url.URL) bool {
	return u.Host == "json-schema.org" && (u.Path == "/schema" || strings.HasPrefix(u.Path, "/draft"))
}

// relaxNegations removes the rules under which accepting more would refuse more, where a reference may lead to one
// that was dropped.
func relaxNegations(schema map[string]any) {
	if hasReference(schema["not"]) {
		delete(schema, "not")
	}
	if hasReference(schema["if"]) {
		delete(schema, "if")
	}
	if choices := schema["oneOf"]; hasReference(choices) {
		all, _ := schema["allOf"].([]any)
		schema["allOf"] = append(all, map[string]any{"anyOf": choices})
		delete(schema, "oneOf")
	}
}

func hasReference(node any) (found bool) {
	walkSchema(node, &url.URL{}, func(schema map[string]any, _ *url.URL) {
		found = found || schema["$ref"] != nil || schema[droppedMark] != nil
	})
	return found
}

// walkSchema visits each subschema with the URL that its references are relative to.
func walkSchema(node any, base *url.URL, visit func(schema map[string]any, base *url.URL)) {
	switch node := node.(type) {
	case []any:
		for _, child := range node {
			walkSchema(child, base, visit)
		}
	case map[string]any:
		for _, keyword := range []string{"id", "$id"} {
			if id := resolve(base, node[keyword]); id != nil {
				base = id
			}
		}
		visit(node, base)
		for keyword, child := range node {
			walkKeyword(keyword, child, base, visit)
		}
	}
}

func walkKeyword(keyword string, value any, base *url.URL, visit func(map[string]any, *url.URL)) {
	data := []string{"const", "default", "enum", "examples"}
	byName := []string{"properties", "patternProperties", "definitions", "$defs", "dependentSchemas", "dependencies"}
	if named, ok := value.(map[string]any); ok && slices.Contains(byName, keyword) {
		for _, schema := range named {
			walkSchema(schema, base, visit)
		}
	} else if !slices.Contains(data, keyword) {
		walkSchema(value, base, visit)
	}
}

// resolve returns nil for what is not a reference, and leaves it to the compiler.
func resolve(base *url.URL, reference any) *url.URL {
	text, ok := reference.(string)
	if !ok {
		return nil
	}
	target, err := base.Parse(text)
	if err != nil {
		return nil
	}
	return target
}

func withoutFragment(u *url.URL) string {
	whole := *u
	whole.Fragment, whole.RawFragment = "", ""
	return whole.String()
}
