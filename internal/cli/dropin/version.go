package dropin

import (
	"bytes"
	"cmp"
	"fmt"
	"os"

	"github.com/Masterminds/semver/v3"
	"github.com/spf13/cobra"
	"helm.sh/helm/v4/pkg/chart/common"

	"github.com/windvane-dev/windvane/internal/cli"
)

// versionVariable names a version to report, for callers that refuse Helm 4.
const versionVariable = "WINDVANE_HELM_VERSION"

// nameVersion prints Helm's whole version, marked as Windvane's. Helm's library knows only its first
// two numbers, unless the linker is told the rest, and `go install` does not do that.
func nameVersion(commandLine []string) wrapper {
	return func(cmd *cobra.Command, _ []string, _ func() error) error {
		named := cmp.Or(os.Getenv(versionVariable), cli.HelmVersion())
		version, err := semver.NewVersion(named)
		if err != nil {
			return fmt.Errorf("%s is %q, and not a version such as 3.19.0", versionVariable, named)
		}
		printed, err := helmsOutput(commandLine)
		if err != nil {
			return err
		}
		whole := fmt.Appendf(nil, "v%d.%d.%d+windvane", version.Major(), version.Minor(), version.Patch())
		_, err = cmd.OutOrStdout().Write(bytes.ReplaceAll(printed, []byte(common.DefaultCapabilities.HelmVersion.Version), whole))
		return err
	}
}
