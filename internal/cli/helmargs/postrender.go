package helmargs

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/spf13/pflag"
	helmcli "helm.sh/helm/v4/pkg/cli"
	"helm.sh/helm/v4/pkg/postrenderer"

	"github.com/windvane-dev/windvane/internal/render"
)

// PostRender holds the flags that name a post-renderer.
type PostRender struct {
	name string
	args []string
}

// Bind adds the flags.
func (p *PostRender) Bind(flags *pflag.FlagSet) {
	flags.Var((*onlyOnce)(&p.name), "post-renderer", "a plugin, or the path of a program, that rewrites the rendered objects. A program does not get the hooks")
	flags.StringArrayVar(&p.args, "post-renderer-args", nil, "an argument for the post-renderer")
}

// onlyOnce is a string flag that refuses to drop an earlier value.
type onlyOnce string

func (o *onlyOnce) String() string { return string(*o) }

func (*onlyOnce) Type() string { return "string" }

func (o *onlyOnce) Set(value string) error {
	if *o != "" && value != "" {
		return errors.New("there can be only one post-renderer")
	}
	*o += onlyOnce(value)
	return nil
}

// Find returns the post-renderer, or nil if none is named. A plugin gets the hooks too, as in
// Helm 4, and a program does not, as in Helm 3; strategy says which.
func (p *PostRender) Find(ctx context.Context, settings *helmcli.EnvSettings) (_ render.PostRenderer, strategy string, _ error) {
	if p.name == "" {
		return nil, "", nil
	}
	noPlugin := errors.New("it is a path")
	if filepath.Base(p.name) == p.name {
		var plugin postrenderer.PostRenderer
		if plugin, noPlugin = postrenderer.NewPostRendererPlugin(settings, p.name, p.args...); noPlugin == nil {
			return final(plugin.Run), render.StrategyCombined, nil
		}
	}
	path, err := exec.LookPath(p.name)
	if err != nil {
		return nil, "", fmt.Errorf("the post-renderer %q is no plugin (%w), and no program (%w)", p.name, noPlugin, err)
	}
	return final(func(objects *bytes.Buffer) (*bytes.Buffer, error) { return p.run(ctx, path, objects) }), render.StrategyNoHooks, nil
}

func (p *PostRender) run(ctx context.Context, path string, objects *bytes.Buffer) (*bytes.Buffer, error) {
	var rewritten, complaints bytes.Buffer
	program := exec.CommandContext(ctx, path, p.args...)
	program.Stdin, program.Stdout, program.Stderr = objects, &rewritten, &complaints
	if err := program.Run(); err != nil {
		return nil, fmt.Errorf("%s: %w: %s", p.name, err, strings.TrimSpace(complaints.String()))
	}
	if len(bytes.TrimSpace(rewritten.Bytes())) == 0 { // that would prune the whole release
		return nil, fmt.Errorf("%s printed nothing", p.name)
	}
	return &rewritten, nil
}

// final is a post-renderer whose failure ends the command, where the engine would otherwise try again.
type final func(*bytes.Buffer) (*bytes.Buffer, error)

func (f final) Run(objects *bytes.Buffer) (*bytes.Buffer, error) {
	rewritten, err := f(objects)
	if err != nil {
		return nil, &render.Error{Message: err.Error()}
	}
	return rewritten, nil
}
