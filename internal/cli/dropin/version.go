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

func reportedVersion() (*semver.Version, error) {
	named := cmp.Or(os.Getenv(versionVariable), cli.HelmVersion())
	version, err := semver.NewVersion(named)
	if err != nil {
		return nil, fmt.Errorf("%s is %q, and not a version such as 3.19.0", versionVariable, named)
	}
	return version, nil
}

// posesAsHelm3 reports whether callers are told that this is Helm 3, and so expect its listings.
func posesAsHelm3() bool {
	version, err := reportedVersion()
	return err == nil && version.Major() == 3
}

// nameVersion prints Helm's whole version, marked as Windvane's. Helm's library knows only its first
// two numbers, unless the linker is told the rest, and `go install` does not do that.
func nameVersion(commandLine []string) wrapper {
	return func(cmd *cobra.Command, _ []string, _ func() error) error {
		version, err := reportedVersion()
		if err != nil {
			return err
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
