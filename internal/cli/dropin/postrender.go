package dropin

import (
	"bytes"
	"errors"
	"reflect"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"helm.sh/helm/v4/pkg/postrenderer"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	"sigs.k8s.io/kustomize/kyaml/kio"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/windvane-dev/windvane/internal/cli/helmargs"
	"github.com/windvane-dev/windvane/internal/render"
)

// postRendererSlot is where an action of Helm's keeps its post-renderer. Helm 4's flag takes only
// a plugin, and nothing exported leads to the action, so the slot is found through that flag.
type postRendererSlot struct{ helmsFlag pflag.Value }

// allowPrograms has a command's --post-renderer, if it has one, take a program too.
func allowPrograms(cmd *cobra.Command) (slot postRendererSlot) {
	helms := cmd.Flags().Lookup("post-renderer")
	if helms == nil {
		return slot
	}
	slot.helmsFlag = helms.Value
	own := pflag.NewFlagSet("", pflag.ContinueOnError)
	new(helmargs.PostRender).Bind(own)
	own.VisitAll(func(f *pflag.Flag) {
		replaced := cmd.Flags().Lookup(f.Name)
		replaced.Value, replaced.Usage = f.Value, f.Usage
	})
	return slot
}

// around runs Helm's own action, with the post-renderer that the flags name.
func (s postRendererSlot) around(cmd *cobra.Command, _ []string, helm func() error) error {
	if text(cmd, "post-renderer") == "" {
		return helm()
	}
	renderer, err := findPostRenderer(cmd)
	if err != nil {
		return err
	}
	field := reflect.ValueOf(s.helmsFlag).Elem().FieldByName("options").Elem().FieldByName("renderer")
	if field.Type() != reflect.TypeFor[*postrenderer.PostRenderer]() {
		return errors.New("this build cannot give Helm a post-renderer")
	}
	*(*postrenderer.PostRenderer)(field.UnsafePointer()) = renderer
	return helm()
}

// findPostRenderer returns the one that the flags name, for an action of Helm's. It is nil if they name none.
func findPostRenderer(cmd *cobra.Command) (postrenderer.PostRenderer, error) {
	var named helmargs.PostRender
	own := pflag.NewFlagSet("", pflag.ContinueOnError)
	named.Bind(own)
	settings, err := helmargs.Settings(cmd.Flags())
	own.VisitAll(func(f *pflag.Flag) { err = errors.Join(err, helmargs.CopyFlag(cmd.Flags().Lookup(f.Name), own)) })
	if err != nil {
		return nil, err
	}
	renderer, strategy, err := named.Find(cmd.Context(), settings)
	if strategy == render.StrategyNoHooks {
		return sparingHooks{renderer}, err
	}
	return renderer, err
}

// sparingHooks keeps the hooks from a post-renderer. Helm's commands always hand them over.
type sparingHooks struct{ render.PostRenderer }

func (s sparingHooks) Run(rendered *bytes.Buffer) (*bytes.Buffer, error) {
	all, err := kio.ParseAll(rendered.String())
	if err != nil {
		return nil, err
	}
	var hooks, objects []*kyaml.RNode
	for _, object := range all {
		if _, isHook := object.GetAnnotations()[helmrelease.HookAnnotation]; isHook {
			hooks = append(hooks, object)
		} else {
			objects = append(objects, object)
		}
	}
	hooksText, hooksErr := kio.StringAll(hooks)
	objectsText, err := kio.StringAll(objects)
	if err = errors.Join(err, hooksErr); err != nil || len(objects) == 0 {
		return rendered, err
	}
	rewritten, err := s.PostRenderer.Run(bytes.NewBufferString(objectsText))
	if err == nil && len(hooks) > 0 {
		rewritten.WriteString("\n---\n" + hooksText)
	}
	return rewritten, err
}
