package cli

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/windvane-dev/windvane/internal/cli/term"
)

// version is set by -ldflags '-X github.com/windvane-dev/windvane/internal/cli.version=v1.2.3'.
var version string //nolint:gochecknoglobals // only the linker sets it

// build describes this binary.
type build struct {
	Version  string `json:"version"`
	Commit   string `json:"commit,omitempty"`
	Helm     string `json:"helm"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func thisBuild() *build {
	b := &build{Version: version, Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return b
	}
	b.Version = cmp.Or(b.Version, info.Main.Version)
	for _, setting := range info.Settings {
		if setting.Key == "vcs.revision" {
			b.Commit = setting.Value
		}
	}
	for _, module := range info.Deps {
		if module.Path == "helm.sh/helm/v4" {
			b.Helm = module.Version
		}
	}
	return b
}

func (b *build) Text(term.Stream) string {
	return fmt.Sprintf("windvane %s (Helm library %s, %s, %s)\n", b.Version, b.Helm, b.Go, b.Platform)
}

func newVersionCommand() *cobra.Command {
	var output format
	cmd := &cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Example: "  windvane version -o json",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return output.print(cmd, thisBuild()) },
	}
	output.bind(cmd)
	return cmd
}
