package dropin

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"helm.sh/helm/v4/pkg/cli/output"
	"helm.sh/helm/v4/pkg/release/common"
	"sigs.k8s.io/yaml"

	"github.com/windvane-dev/windvane/internal/cli"
)

// helmfile and Ansible skip an upgrade if the highest revision has the wanted inputs, even if it never finished.
// The two questions that they ask are answered so that they see a change, and run the command that finishes it.

func isUnfinished(status common.Status) bool {
	return status.IsPending() || status == common.StatusFailed || status == common.StatusUninstalling
}

// unfinishedMarker is in no chart, so helm-diff shows it as removed.
const unfinishedMarker = `---
# Source: windvane/unfinished-revision
apiVersion: v1
kind: ConfigMap
metadata:
  name: windvane-unfinished-revision
data:
  note: Revision %d is %s, so an upgrade is due. This object is only a marker, and is not in the cluster.
`

// markUnfinishedManifest adds a marker to the manifest that helm-diff compares with.
func markUnfinishedManifest(cmd *cobra.Command, args []string, helm func() error) error {
	if err := helm(); err != nil || os.Getenv("HELM_PLUGIN_NAME") != "diff" || cmd.Flags().Changed("revision") || otherDriver() != "" {
		return err
	}
	reader := cli.NewReader()
	if err := passFlags(cmd.Flags(), reader.Flags()); err != nil {
		return err
	}
	history, err := reader.History(cmd.Context(), args[0])
	if head := history.Head(); head != nil && isUnfinished(head.Status) {
		_, err = fmt.Fprintf(cmd.OutOrStdout(), unfinishedMarker, head.Number, head.Status)
	}
	return err
}

// markUnfinishedRows changes the listing that Ansible asks for, which is filtered and in YAML.
func markUnfinishedRows(commandLine []string) wrapper {
	return func(cmd *cobra.Command, _ []string, helm func() error) error {
		if text(cmd, "output") != "yaml" || text(cmd, "filter") == "" || isSet(cmd, "short") || otherDriver() != "" {
			return helm()
		}
		listing, err := helmsOutput(commandLine)
		var rows []map[string]string
		if err == nil {
			err = yaml.Unmarshal(listing, &rows)
		}
		if err != nil {
			return err
		}
		for _, row := range rows {
			status := common.Status(row["status"])
			if isUnfinished(status) {
				row["chart"] += "+unfinished"
			}
			if status == common.StatusUninstalling { // Ansible takes that for gone
				row["status"] = "pending-uninstall"
			}
		}
		return output.EncodeYAML(cmd.OutOrStdout(), rows)
	}
}
