package scaffold

import (
	"encoding/json"
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/go-openapi/jsonpointer"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

type props = apiextensionsv1.JSONSchemaProps

// maxNodes ends the expansion of references, which can double a schema at each level.
const maxNodes = 50_000

// jsonSchema is the part of JSON Schema that bears on a structural schema.
type jsonSchema struct {
	Ref         string `json:"$ref"`
	Description string `json:"description"`
	// Type is a name, or a list of names.
	Type                 any                        `json:"type"`
	Properties           map[string]json.RawMessage `json:"properties"`
	PatternProperties    map[string]json.RawMessage `json:"patternProperties"`
	AdditionalProperties json.RawMessage            `json:"additionalProperties"`
	Items                json.RawMessage            `json:"items"`
	PrefixItems          json.RawMessage            `json:"prefixItems"`
	Required             any                        `json:"required"`
	Enum                 []apiextensionsv1.JSON     `json:"enum"`
	Pattern              string                     `json:"pattern"`
	Minimum              *float64                   `json:"minimum"`
	Maximum              *float64                   `json:"maximum"`
	MinLength            *int64                     `json:"minLength"`
	MaxLength            *int64                     `json:"maxLength"`
	MinItems             *int64                     `json:"minItems"`
	MaxItems             *int64                     `json:"maxItems"`
}

func (s *jsonSchema) types() []string {
	return slices.DeleteFunc(texts(s.Type), func(name string) bool { return name == "null" })
}

// texts reads a string, or a list of strings.
func texts(value any) (found []string) {
	items, isList := value.([]any)
	if !isList {
		items = []any{value}
	}
	for _, item := range items {
		if text, ok := item.(string); ok {
			found = append(found, text)
		}
	}
	return found
}

// converter makes a structural schema that takes, and keeps whole, every spec that the chart's own schema would take. What
// it cannot express it leaves open: the operator still checks the values against the chart's.
type converter struct {
	document     any
	descriptions bool
	// following holds the references that are being expanded.
	following []string
	nodes     int
}

func structural(valuesSchema []byte, descriptions bool) (props, error) {
	c := &converter{descriptions: descriptions}
	if err := json.Unmarshal(valuesSchema, &c.document); err != nil {
		return props{}, err
	}
	spec := c.convert(valuesSchema, false)
	if c.nodes > maxNodes || spec.Type != "object" {
		return props{}, errors.New("the schema is too large, or not that of an object")
	}
	return spec, nil
}

func anything() props { return props{XPreserveUnknownFields: new(true), Nullable: true} }

func openObject() props { return props{Type: "object", XPreserveUnknownFields: new(true)} }

// convert is told whether the value is inside a list. Outside one, it is laid over the chart's defaults: so nothing
// is required of it, and a null removes a default.
func (c *converter) convert(text json.RawMessage, inList bool) (p props) {
	var s jsonSchema
	if c.nodes++; c.nodes > maxNodes || json.Unmarshal(text, &s) != nil { // true and false are schemas too
		return anything()
	}
	switch types := s.types(); {
	case s.Ref != "":
		p = c.follow(s.Ref, inList)
	case len(types) == 2 && slices.Contains(types, "string") && slices.Contains(types, "integer"):
		p = props{XIntOrString: true, Nullable: true}
	case len(types) == 1:
		p = c.ofType(types[0], &s, inList)
	case len(types) == 0 && len(s.Properties) > 0 && c.nodes == len(c.following)+1: // values are always an object
		p = c.ofType("object", &s, inList)
	default:
		p = anything()
	}
	if c.descriptions && s.Description != "" {
		p.Description = s.Description
	}
	return p
}

func (c *converter) follow(ref string, inList bool) props {
	fragment, isLocal := strings.CutPrefix(ref, "#")
	fragment, err := url.PathUnescape(fragment)
	if !isLocal || err != nil || slices.Contains(c.following, ref) {
		return anything()
	}
	pointer, err := jsonpointer.New(fragment)
	if err != nil {
		return anything()
	}
	target, _, err := pointer.Get(c.document)
	text, _ := json.Marshal(target) // it was JSON
	if err != nil {
		return anything()
	}
	c.following = append(c.following, ref)
	defer func() { c.following = c.following[:len(c.following)-1] }()
	return c.convert(text, inList)
}

func (c *converter) ofType(name string, s *jsonSchema, inList bool) props {
	p := props{Type: name, Nullable: !inList || slices.Contains(texts(s.Type), "null")}
	switch name {
	case "object":
		c.addFields(&p, s, inList)
		return p
	case "array":
		items := anything()
		if s.PrefixItems == nil {
			items = c.convert(s.Items, true)
		}
		p.Items, p.MinItems, p.MaxItems = &apiextensionsv1.JSONSchemaPropsOrArray{Schema: &items}, s.MinItems, s.MaxItems
		return p
	case "string":
		p.MinLength, p.MaxLength = s.MinLength, s.MaxLength
		if _, err := regexp.Compile(s.Pattern); err == nil {
			p.Pattern = s.Pattern
		}
	case "integer", "number":
		p.Minimum, p.Maximum = s.Minimum, s.Maximum
		if name == "integer" && (hasFraction(s.Minimum) || hasFraction(s.Maximum)) { // the API server would refuse every value
			p.Minimum, p.Maximum = nil, nil
		}
	case "boolean":
	default:
		return anything()
	}
	// The API server refuses a null wherever there is an enum, even one that lists it.
	if !slices.ContainsFunc(s.Enum, func(value apiextensionsv1.JSON) bool { return value.Raw == nil }) {
		p.Enum = s.Enum
	}
	return p
}

func hasFraction(bound *float64) bool { return bound != nil && *bound != float64(int64(*bound)) }

func (c *converter) addFields(p *props, s *jsonSchema, inList bool) {
	p.Properties = map[string]props{}
	for name, field := range s.Properties {
		p.Properties[name] = c.convert(field, inList)
	}
	if inList {
		p.Required = slices.DeleteFunc(texts(s.Required), func(name string) bool { return s.Properties[name] == nil })
	}
	additional := strings.TrimSpace(string(s.AdditionalProperties))
	switch {
	case len(s.PatternProperties) == 0 && additional == "false" && len(s.Properties) > 0:
	case len(s.PatternProperties)+len(s.Properties) == 0 && strings.HasPrefix(additional, "{"):
		p.AdditionalProperties = &apiextensionsv1.JSONSchemaPropsOrBool{Allows: true, Schema: new(c.convert(s.AdditionalProperties, inList))}
	default:
		p.XPreserveUnknownFields = new(true)
	}
}
