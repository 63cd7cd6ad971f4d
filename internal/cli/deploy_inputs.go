package cli

import (
	"maps"
	"strings"

	"github.com/spf13/cobra"

	"github.com/windvane-dev/windvane/internal/cli/helmargs"
	"github.com/windvane-dev/windvane/internal/cli/progress"
	"github.com/windvane-dev/windvane/internal/cli/term"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/record"
	"github.com/windvane-dev/windvane/internal/render"
)

// readInputs reads the chart and values that a command names.
func readInputs(cmd *cobra.Command, chart *helmargs.Chart, values *helmargs.Values, name string) (given helmargs.Inputs, err error) {
	settings, err := helmargs.Settings(cmd.Flags())
	if err != nil {
		return given, err
	}
	ctx := cmd.Context()
	display := progress.From(ctx)
	display.Doing("reading the values")
	if given.Values, err = values.Merge(ctx, settings); err != nil {
		return given, err
	}
	display.Doing("fetching the chart")
	if given.Chart, err = chart.Load(ctx, settings, name, chatter{display}); err == nil && given.Chart.Helm.Metadata.Deprecated {
		display.Warn("The chart is deprecated.")
	}
	return given, err
}

// chatter shows what Helm's downloaders say.
type chatter struct{ display *progress.Display }

func (c chatter) Write(text []byte) (int, error) {
	c.display.Detail(term.Faint, strings.TrimSuffix(string(text), "\n"))
	return len(text), nil
}

// addPostRenderer gives desired the post-renderer that the command names, if any.
func (f *deployFlags) addPostRenderer(cmd *cobra.Command, desired *intent.Desired) error {
	settings, err := helmargs.Settings(cmd.Flags())
	if err != nil {
		return err
	}
	renderer, strategy, err := f.postRender.Find(cmd.Context(), settings)
	if renderer != nil {
		desired.PostRenderers, desired.Render.PostRenderStrategy = []render.PostRenderer{renderer}, strategy
	}
	return err
}

// relabels reports whether the deployed head's labels are not the wanted ones, which takes a new revision.
func relabels(changes record.LabelChanges, history record.History) bool {
	head := history.Head()
	return head != nil && head.Deployed() && !maps.Equal(head.ReleaseLabels(), changes.Over(head.ReleaseLabels()))
}
