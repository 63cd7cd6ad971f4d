package render

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
)

// schemaCompiler compiles one chart's schema. It serves references from the chart's own files and from what has been
// fetched, never from the disk or the network.
type schemaCompiler struct {
	chart  *chartv2.Chart
	remote *remoteSchemas

	// refersOut says that the schema has a remote reference, and incomplete that one of those accepts any value.
	refersOut, incomplete bool
	// loaded lists the remote documents that the compiler has asked for.
	loaded []string
}

// compile never blames the chart for what a remote document holds.
func (c *schemaCompiler) compile() (*jsonschema.Schema, error) {
	for {
		wasIncomplete := c.incomplete
		schema, err := c.compileOnce()
		switch {
		case err != nil && len(c.loaded) > 0:
			for _, address := range c.suspects(err) {
				c.remote.discard(address)
			}
		case c.incomplete == wasIncomplete || len(c.remote.wanted) > 0: // or else the documents read earlier are still too strict
			return schema, err
		}
	}
}

// suspects returns the remote documents that an error names, or else all.
func (c *schemaCompiler) suspects(err error) (named []string) {
	for _, address := range c.loaded {
		if strings.Contains(err.Error(), address) {
			named = append(named, address)
		}
	}
	if named == nil {
		return c.loaded
	}
	return named
}

func (c *schemaCompiler) compileOnce() (*jsonschema.Schema, error) {
	c.loaded = nil
	document, err := c.read(c.chart.Schema, schemaURL)
	if err != nil {
		return nil, err
	}
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(c)
	if err := compiler.AddResource(schemaURL, document); err != nil {
		return nil, err
	}
	return compiler.Compile(schemaURL)
}

func (c *schemaCompiler) read(data []byte, location string) (any, error) {
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(data))
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, fmt.Errorf("line %d: %w", 1+bytes.Count(data[:min(int(syntax.Offset), len(data))], []byte("\n")), err)
	} else if err != nil {
		return nil, err
	}
	base, err := url.Parse(location)
	if err != nil {
		return nil, err
	}
	dropRemoteReferences(document, base, func(target *url.URL) bool {
		has := c.remote.has(target)
		c.refersOut, c.incomplete = true, c.incomplete || !has
		return has
	})
	if c.incomplete {
		walkSchema(document, base, func(schema map[string]any, _ *url.URL) { relaxNegations(schema) })
	}
	return document, nil
}

// Load finds a fetched document, or the file whose name is the longest tail of the URL's path: charts name their own
// files by where those lie in an operator's image.
func (c *schemaCompiler) Load(location string) (any, error) {
	if document, known := c.remote.documents[location]; known && document.Failure == "" {
		c.loaded = append(c.loaded, location)
		return c.read(document.Data, location)
	}
	u, err := url.Parse(location)
	if err != nil {
		return nil, err
	}
	for name, more := u.Host+u.Path, u.Scheme == "file"; more; _, name, more = strings.Cut(name, "/") {
		for chart := c.chart; chart != nil; chart = chart.Parent() {
			for _, file := range chart.Raw {
				if file.Name == name {
					return c.read(file.Data, location)
				}
			}
		}
	}
	return nil, errors.New("a schema may refer only to files inside its chart, and to http and https addresses")
}
