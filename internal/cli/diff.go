package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/windvane-dev/windvane/internal/cli/diff"
	"github.com/windvane-dev/windvane/internal/cli/term"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/source"
)

func newDiffCommand() *cobra.Command {
	var f deployFlags
	cmd := &cobra.Command{
		Use:   "diff (RELEASE CHART | FILE)",
		Short: "Show what a deploy, or applying a Release, would do",
		Long: `Show what would be created, changed, pruned and kept, and which hooks would run. Nothing is written.

It takes the arguments of deploy, or a FILE of Release objects (- for standard input).
Those, and the file's Secrets and ConfigMaps, count as they would be after kubectl apply.
Objects are compared as they are in the cluster, so drift shows too. Secrets are masked.

The exit code is 0 if nothing would change, 1 if something would, and 2 after an error.`,
		Example: `  windvane diff shop ./chart -n prod -f prod.yaml --set tag=v2
  windvane diff release.yaml`,
		Args:        cobra.RangeArgs(1, 2),
		Annotations: map[string]string{findingsAnnotation: ""},
		RunE:        f.diff,
	}
	f.bind(cmd)
	return cmd
}

func (f *deployFlags) diff(cmd *cobra.Command, args []string) error {
	c, err := f.connect(cmd.Context())
	if err != nil {
		return err
	}
	var reports []*diff.Report
	if len(args) == 1 {
		reports, err = c.previewFile(cmd, args[0])
	} else {
		reports = make([]*diff.Report, 1)
		reports[0], err = f.preview(cmd, c, args[0], args[1])
	}
	if err != nil {
		return err
	}
	if err := f.output.printReports(cmd, reports...); err != nil {
		return err
	} else if slices.ContainsFunc(reports, (*diff.Report).Differs) {
		return &exitError{code: 1}
	}
	return nil
}

// diffs is the result of diff and of deploy --dry-run.
type diffs struct {
	Releases []*diff.Report `json:"releases"`
}

func (d diffs) Text(out term.Stream) string {
	texts := make([]string, len(d.Releases))
	for i, report := range d.Releases {
		texts[i] = report.Text(out)
	}
	return strings.Join(texts, "\n")
}

// printReports returns an error if a change would be refused.
func (f *format) printReports(cmd *cobra.Command, reports ...*diff.Report) error {
	if err := f.print(cmd, diffs{reports}); err != nil || !slices.ContainsFunc(reports, (*diff.Report).Refused) {
		return err
	}
	return errors.New("the API server would refuse a change")
}

func (f *deployFlags) preview(cmd *cobra.Command, c *connection, name, chart string) (*diff.Report, error) {
	op, err := f.operation(cmd, c, name, chart)
	if err != nil {
		return nil, err
	}
	if err := op.PrepareFrom(cmd.Context(), c.view()); err != nil {
		return nil, err
	}
	return c.preview(cmd.Context(), op.Desired)
}

func (c *connection) preview(ctx context.Context, desired *intent.Desired) (*diff.Report, error) {
	preview, err := newDriver().Diff(ctx, c.view(), desired)
	if err != nil {
		return nil, fmt.Errorf("%s: %s", desired.Release.Name, c.aim.Within(err.Error()))
	}
	return diff.New(desired.Release, preview)
}

func (c *connection) previewFile(cmd *cobra.Command, path string) (reports []*diff.Report, err error) {
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		if !IsConnectionFlag(flag) && flag.Name != "output" {
			err = fmt.Errorf("--%s needs RELEASE and CHART; a file of Releases says everything itself", flag.Name)
		}
	})
	if err != nil {
		return nil, err
	}
	var text []byte
	if path == "-" {
		text, err = io.ReadAll(cmd.InOrStdin())
	} else {
		text, err = os.ReadFile(path)
	}
	if err != nil {
		return nil, fmt.Errorf("diff takes RELEASE and CHART, or a file of Releases: %w", err)
	}
	file, err := diff.ParseFile(text, c.namespace)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	} else if len(file.Releases) == 0 {
		return nil, fmt.Errorf("%s holds no Release of windvane.dev", path)
	}
	for _, warning := range file.Warnings() {
		cmd.PrintErrln(term.NewStream(cmd.ErrOrStderr()).Paint(term.Yellow, "Warning: "+warning))
	}
	ctx, fetcher := cmd.Context(), source.NewFetcher(source.FetcherOptions{})
	for _, release := range file.Releases {
		desired, err := file.Describe(ctx, c.Client, fetcher, release)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", release.Ref.Name, err)
		}
		report, err := c.preview(ctx, desired)
		if err != nil {
			return nil, err
		}
		reports = append(reports, report)
	}
	return reports, nil
}
