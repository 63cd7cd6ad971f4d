package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/openapi3"

	"github.com/windvane-dev/windvane/internal/cli/diff"
	"github.com/windvane-dev/windvane/internal/cli/progress"
	"github.com/windvane-dev/windvane/internal/cli/term"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/frontend/flux"
	"github.com/windvane-dev/windvane/internal/frontend/release"
	"github.com/windvane-dev/windvane/internal/frontend/watches"
)

type diffFlags struct {
	deployFlags
	// forFiles are the flags that say how the controllers of the files' objects are set up.
	forFiles                    *pflag.FlagSet
	watchesFile, artifactServer string
	flux                        fluxOptions
	from, to                    int
}

func newDiffCommand() *cobra.Command {
	f := diffFlags{forFiles: pflag.NewFlagSet("", pflag.ContinueOnError)}
	cmd := &cobra.Command{
		Use:   "diff (RELEASE CHART | PATH | NAME)",
		Short: "Show what a deploy, some files or a waiting plan would do, or how two revisions differ",
		Long: `Show what would be created, changed, pruned and kept, and which hooks would run. Nothing is written.

It takes the arguments of deploy, or a PATH: a file, a directory, or - for standard input. There it finds
Releases, HelmReleases and, with --watches-file, an operator's own objects. Those, and the Secrets,
ConfigMaps and Flux sources beside them, count as they would be after kubectl apply.

A NAME that is no path is an object in the cluster, as for status, and shows the plan that waits for approval or
a window. With --from, it is compared from one revision to another instead.

Objects are compared as they are in the cluster, so drift shows too. Secrets are masked.
Rights to read are enough, if they cover the Secrets that hold Helm's records.

The exit code is 0 if nothing would change, 1 if something would, and 2 after an error with any release.`,
		Example: `  windvane diff shop ./chart -n prod -f prod.yaml --set tag=v2
  windvane diff clusters/prod -o markdown > comment.md
  kubectl kustomize overlays/prod | windvane diff -
  windvane diff shop -n prod
  windvane diff shop -n prod --from 3 --to 5`,
		Args:        cobra.RangeArgs(1, 2),
		Annotations: map[string]string{findingsAnnotation: ""},
		RunE:        f.diff,
	}
	f.bind(cmd)
	f.output.allowMarkdown(cmd)
	f.forFiles.StringVar(&f.watchesFile, "watches-file", "", "with PATH, also preview the kinds in this operator-sdk watches.yaml")
	f.forFiles.StringVar(&f.artifactServer, "source-controller", "", "with PATH, the URL at which Flux's source-controller can be reached, for charts that only it can build")
	f.forFiles.StringSliceVar(&f.flux.gates, "feature-gates", nil, "with PATH, the feature gates of the controller of HelmReleases, as NAME=true")
	cmd.Flags().AddFlagSet(f.forFiles)
	cmd.Flags().IntVar(&f.from, "from", 0, "with NAME, the revision to compare from")
	cmd.Flags().IntVar(&f.to, "to", 0, "with --from, the revision to compare to; by default the highest")
	return cmd
}

func (f *diffFlags) diff(cmd *cobra.Command, args []string) error {
	c, err := f.connect(cmd.Context())
	if err != nil {
		return err
	}
	var result *diff.Result
	switch {
	case cmd.Flags().Changed("from") || cmd.Flags().Changed("to"):
		result, err = f.compareRevisions(cmd, c, args)
	case len(args) == 1:
		result, err = f.previewFiles(cmd, c, args[0])
	default:
		result, err = f.previewChart(cmd, c, args[0], args[1])
	}
	if err != nil {
		return err
	}
	if err := f.output.printDiff(cmd, result); err != nil || result.State == diff.Unchanged {
		return err
	}
	return &exitError{code: 1}
}

func (f *format) printReports(cmd *cobra.Command, reports ...*diff.Report) error {
	return f.printDiff(cmd, diff.NewResult(reports, nil))
}

// printDiff returns an error if a release has no preview, or a change would be refused.
func (f *format) printDiff(cmd *cobra.Command, result *diff.Result) error {
	if err := f.print(cmd, result); err != nil || result.State != diff.Failed {
		return err
	}
	if i := slices.IndexFunc(result.Releases, func(report *diff.Report) bool { return report.Error != "" }); i >= 0 {
		first := result.Releases[i]
		return fmt.Errorf("%s: %s", cmp.Or(first.Name, first.File), first.Error)
	}
	return errors.New("the API server would refuse a change")
}

func (f *diffFlags) previewChart(cmd *cobra.Command, c *connection, name, chart string) (*diff.Result, error) {
	if names := given(f.forFiles); len(names) > 0 {
		return nil, fmt.Errorf("%s needs a PATH of objects, and not RELEASE and CHART", names[0])
	}
	report, err := f.preview(cmd, c, name, chart)
	if err != nil {
		return nil, err
	}
	return diff.NewResult([]*diff.Report{report}, nil), nil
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

func (f *diffFlags) previewFiles(cmd *cobra.Command, c *connection, path string) (_ *diff.Result, err error) {
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		if !IsConnectionFlag(flag) && flag.Name != "output" && f.forFiles.Lookup(flag.Name) == nil {
			err = fmt.Errorf("--%s needs RELEASE and CHART; a file of Releases says everything itself", flag.Name)
		}
	})
	if err != nil {
		return nil, err
	}
	previewer := &diff.Previewer{
		Client: c.Client, Engine: newEngine(), Namespace: c.namespace, ArtifactServer: f.artifactServer,
	}
	if previewer.Kinds, err = f.kinds(c); err != nil {
		return nil, err
	}
	files, err := readFiles(cmd, path)
	if errors.Is(err, fs.ErrNotExist) {
		files, err = c.readObject(cmd.Context(), previewer.Kinds, path, err)
	}
	if err != nil {
		return nil, fmt.Errorf("diff takes RELEASE and CHART, a file or directory of objects, or an object's name: %w", err)
	}
	progress.From(cmd.Context()).Doing("rendering the charts, and comparing them with the cluster")
	reports, err := previewer.Preview(cmd.Context(), files)
	if err != nil {
		return nil, err
	} else if len(reports) == 0 {
		return nil, fmt.Errorf("%s holds no Release of windvane.dev and no HelmRelease. An operator's own kinds need --watches-file", path)
	}
	for _, report := range reports {
		report.Error = c.aim.Within(report.Error)
	}
	for _, warning := range files.Warnings {
		cmd.PrintErrln(term.NewStream(cmd.ErrOrStderr()).Paint(term.Yellow, "Warning: "+warning))
	}
	return diff.NewResult(reports, files.Warnings), nil
}

func readFiles(cmd *cobra.Command, path string) (*diff.Files, error) {
	if path != "-" {
		return diff.ReadPath(path)
	}
	read := make(chan *diff.Files, 1)
	go func() { read <- diff.ReadStream("standard input", cmd.InOrStdin()) }()
	select {
	case files := <-read:
		return files, nil
	case <-cmd.Context().Done(): // no signal ends a read
		return nil, cmd.Context().Err()
	}
}

// kinds returns those whose objects stand for releases.
func (f *diffFlags) kinds(c *connection) ([]diff.Kind, error) {
	f.flux.Gates.ExternalArtifact = true
	if err := f.flux.readGates(logr.Discard()); err != nil {
		return nil, err
	}
	kinds := []diff.Kind{{FrontEnd: release.FrontEnd{}}, {FrontEnd: flux.ForPreview(f.flux.Options)}}
	if f.watchesFile == "" {
		return kinds, nil
	}
	list, err := watches.Load(f.watchesFile)
	if err != nil {
		return nil, err
	}
	published, err := discovery.NewDiscoveryClientForConfig(c.config)
	if err != nil {
		return nil, err
	}
	for i := range list {
		watch := &list[i]
		front, err := watch.ForPreview(c.Client, c.namespace)
		if err != nil {
			return nil, err
		}
		kinds = append(kinds, diff.Kind{FrontEnd: front, Selector: watch.Selector, Schema: diff.PublishedSchema(openapi3.NewRoot(published.OpenAPIV3()), watch.Kind)})
	}
	return kinds, nil
}
