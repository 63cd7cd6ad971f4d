// Package scaffold writes a whole operator for a chart.
package scaffold

import (
	"bytes"
	"cmp"
	"context"
	"embed"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"text/template"

	"github.com/Masterminds/sprig/v3"
	"helm.sh/helm/v4/pkg/ignore"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	"github.com/windvane-dev/windvane/internal/cli/rbac"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/redact"
	"github.com/windvane-dev/windvane/internal/source"
)

//go:embed all:templates
var templates embed.FS

// Options describe the operator. What is empty follows from the chart's name.
type Options struct {
	// APIVersion is GROUP/VERSION.
	APIVersion, Kind string
	// Namespace is the operator's own.
	Namespace        string
	Image, BaseImage string
	// Go asks for a module on the library, in place of a watches file.
	Go     bool
	Module string
}

// operator is what the templates see.
type operator struct {
	Options
	schema.GroupVersion
	// Name is that of the Deployment, its account and its Lease.
	Name, Plural string
	Chart        string
	// Caveats say what the rights and the schema leave out.
	Caveats []string
}

// Project is an operator's files, by their paths with slashes.
type Project struct {
	Files    map[string][]byte
	Warnings []string
}

// New returns the operator for a chart. Its rights are those for the values, which are also its sample's.
func New(ctx context.Context, chart *source.Chart, values map[string]any, options Options) (*Project, error) {
	o, err := describe(chart.Helm.Name(), options)
	if err != nil {
		return nil, err
	}
	p := &Project{Files: map[string][]byte{}}
	for _, file := range chart.Helm.Raw {
		// What it excludes is out already, and it would now apply inside subcharts that came packed.
		if file.Name != ignore.HelmIgnore {
			p.Files[path.Join("chart", file.Name)] = file.Data
		}
	}
	needs := rbac.New(nil, rbac.Options{
		Release: kube.Release{Namespace: o.Namespace, Name: sampleName}, Account: kube.Account{Namespace: o.Namespace, Name: o.Name},
		AnyRelease: true, Diagnostics: true,
	})
	if err := needs.AddChart(ctx, chart, values); err != nil {
		return nil, fmt.Errorf("%w\n  if the chart needs values: give them with -f or --set", err)
	}
	if p.Files["config/chart-rbac.yaml"], err = needs.Manifest(); err != nil {
		return nil, err
	}
	if p.Files["config/crd.yaml"], o.Caveats, err = o.definition(chart.Helm.Schema); err != nil {
		return nil, err
	}
	o.Caveats = append(o.Caveats, needs.Warnings()...)
	p.Warnings = o.Caveats
	var secrets redact.Set
	secrets.AddLikely(values)
	if p.Files["sample.yaml"], err = o.sample(values); err != nil {
		return nil, err
	} else if text := string(p.Files["sample.yaml"]); secrets.Apply(text) != text {
		p.Warnings = append(slices.Clone(p.Warnings), "sample.yaml holds the values that you gave, and some look secret. Replace them before you commit it.")
	}
	for _, set := range []string{"common", map[bool]string{true: "go", false: "watches"}[o.Go]} {
		if err := p.addTemplates("templates/"+set, o); err != nil {
			return nil, err
		}
	}
	return p, nil
}

const sampleName = "sample"

func (o *operator) sample(values map[string]any) ([]byte, error) {
	return yaml.Marshal(map[string]any{"apiVersion": o.APIVersion, "kind": o.Kind, "metadata": map[string]string{"name": sampleName}, "spec": values})
}

func (p *Project) addTemplates(dir string, o *operator) error {
	return fs.WalkDir(templates, dir, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		parsed, err := template.New(entry.Name()).Funcs(sprig.TxtFuncMap()).ParseFS(templates, name)
		if err != nil {
			return err
		}
		var text bytes.Buffer
		err = parsed.Execute(&text, o)
		p.Files[strings.TrimSuffix(strings.TrimPrefix(name, dir+"/"), ".tmpl")] = text.Bytes()
		return err
	})
}

// Paths returns the project's files in order.
func (p *Project) Paths() []string { return slices.Sorted(maps.Keys(p.Files)) }

// These keep each name one word in YAML, Go, a Dockerfile and a shell.
var (
	word       = regexp.MustCompile(`[A-Za-z0-9]+`)
	kindName   = regexp.MustCompile(`^[A-Z][A-Za-z0-9]{0,49}$`)
	imageName  = regexp.MustCompile(`^[a-z0-9][\w./:@-]*$`)
	moduleName = regexp.MustCompile(`^\w[\w./~-]*$`)
	reserved   = regexp.MustCompile(`(^|\.)(k8s|kubernetes)\.io$`)
)

func describe(chart string, options Options) (*operator, error) {
	o := &operator{Options: options, Chart: strings.Join(word.FindAllString(chart, -1), "-")}
	if o.Kind == "" {
		for _, part := range word.FindAllString(chart, -1) {
			o.Kind += strings.ToUpper(part[:1]) + part[1:]
		}
	}
	o.Name, o.Plural = strings.ToLower(o.Kind)+"-operator", rbac.Plural(o.Kind)
	o.Namespace, o.Image = cmp.Or(o.Namespace, o.Name), cmp.Or(o.Image, "registry.example.com/"+o.Name+":v0.1.0")
	o.Module = cmp.Or(o.Module, "example.com/"+o.Name)
	o.Group, o.Version, _ = strings.Cut(o.APIVersion, "/")
	switch {
	case !kindName.MatchString(o.Kind):
		return nil, fmt.Errorf("the kind %q must be a capital and up to 49 more letters and digits: give one with --kind", o.Kind)
	case !strings.Contains(o.Group, ".") || len(validation.IsDNS1123Subdomain(o.Plural+"."+o.Group))+len(validation.IsDNS1035Label(o.Version)) > 0:
		return nil, fmt.Errorf("--api-version %q must be a domain and a version, such as example.com/v1alpha1", o.APIVersion)
	case reserved.MatchString(o.Group):
		return nil, fmt.Errorf("--api-version: the group %s is Kubernetes' own", o.Group)
	case len(validation.IsDNS1123Label(o.Namespace)) > 0:
		return nil, fmt.Errorf("--namespace %q is not a namespace's name", o.Namespace)
	case !imageName.MatchString(o.Image) || strings.Contains(o.Image, "@"):
		return nil, fmt.Errorf("--image %q must be a name and a tag, such as registry.example.com/shop-operator:v1", o.Image)
	case !imageName.MatchString(o.BaseImage):
		return nil, fmt.Errorf("--base-image %q is not an image's name", o.BaseImage)
	case !moduleName.MatchString(o.Module):
		return nil, fmt.Errorf("--module %q is not a module's path", o.Module)
	}
	return o, nil
}
