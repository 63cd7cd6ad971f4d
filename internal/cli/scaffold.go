package cli

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/windvane-dev/windvane/internal/cli/progress"
	"github.com/windvane-dev/windvane/internal/cli/scaffold"
)

type scaffoldFlags struct {
	inputs chartInputs
	scaffold.Options
	dir string
}

func newScaffoldCommand() *cobra.Command {
	var f scaffoldFlags
	cmd := &cobra.Command{
		Use:   "scaffold CHART --dir DIR",
		Short: "Write a whole operator for a chart",
		Long: `Write an operator that keeps one release of the chart for each object of a new kind: its CRD, a sample, its rights,
a Deployment, a kustomization, a Dockerfile and a README that says how to run it.

The values become the sample's spec, and decide which rights the operator gets. It needs no cluster, and overwrites nothing.`,
		Example: `  windvane scaffold ./chart --dir shop-operator --image registry.example.com/shop-operator:v1
  windvane scaffold oci://registry.example.com/charts/shop --dir shop-operator --go --api-version shop.example.com/v1`,
		Args: cobra.ExactArgs(1),
		RunE: f.run,
	}
	f.inputs.bind(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.dir, "dir", "", "directory to write to")
	flags.StringVar(&f.APIVersion, "api-version", "example.com/v1alpha1", "group and version of the new kind")
	flags.StringVar(&f.Kind, "kind", "", "name of the new kind; by default the chart's, such as RedisCache for redis-cache")
	flags.StringVarP(&f.Namespace, "namespace", "n", "", "the operator's own namespace; by default KIND-operator")
	flags.StringVar(&f.Image, "image", "", "name and tag for the operator's image; by default one in registry.example.com")
	flags.StringVar(&f.BaseImage, "base-image", "registry.example.com/windvane:v0.1.0", "Windvane's image, to build on")
	flags.BoolVar(&f.Go, "go", false, "write a Go module on Windvane's library, with a test, in place of a watches file")
	flags.StringVar(&f.Module, "module", "", "with --go, the module's path; by default example.com/KIND-operator")
	return cmd
}

func (f *scaffoldFlags) run(cmd *cobra.Command, args []string) error {
	switch {
	case f.dir == "":
		return errors.New("--dir must name the directory to write to")
	case f.Module != "" && !f.Go:
		return errors.New("--module needs --go")
	case f.Go && cmd.Flags().Changed("base-image"):
		return errors.New("with --go the image holds only your program, so it has no --base-image")
	}
	chart, values, err := f.inputs.load(cmd, args[0])
	if err != nil {
		return err
	}
	display := progress.From(cmd.Context())
	display.Doing("rendering the chart")
	project, err := scaffold.New(cmd.Context(), chart, values, f.Options)
	if err != nil {
		return err
	}
	if err := project.Write(f.dir); err != nil {
		return err
	}
	for _, warning := range project.Warnings {
		display.Warn(warning)
	}
	display.Close()
	return say(cmd, fmt.Sprintf("Wrote %d files. %s says how to run the operator.", len(project.Files), filepath.Join(f.dir, "README.md")))
}
