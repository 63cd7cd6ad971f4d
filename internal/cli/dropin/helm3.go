package dropin

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// helm3Flags are the switches that Helm 4 has dropped. Most name what it now always does; treatments refuses the other.
var helm3Flags = []struct{ command, name, shorthand string }{
	{"upgrade", "recreate-pods", ""},
	{"rollback", "recreate-pods", ""},
	{"list", "all", "a"},
	{"status", "show-desc", ""},
	{"status", "show-resources", ""},
	{"test", "hide-notes", ""},
	{"version", "client", "c"},
	{"repo add", "no-update", ""},
	{"repo update", "fail-on-repo-update-fail", ""},
}

// addHelm3Flags lets a script for Helm 3 run unchanged, and without warnings about its spellings.
func addHelm3Flags(root *cobra.Command) {
	for _, flag := range helm3Flags {
		if flags := child(root, strings.Fields(flag.command)...).Flags(); flags.Lookup(flag.name) == nil {
			flags.BoolP(flag.name, flag.shorthand, false, "as in Helm 3")
			flags.Lookup(flag.name).Hidden = true
		}
	}
	for _, cmd := range root.Commands() {
		for _, name := range []string{"atomic", "force", "validate"} {
			if flag := cmd.Flags().Lookup(name); flag != nil {
				flag.Deprecated = ""
			}
		}
	}
	// Helm 4 marks these as mutually exclusive, and helm-diff gives Helm 3 both.
	template := child(root, "template").Flags()
	template.Lookup("validate").Annotations, template.Lookup("dry-run").Annotations = nil, nil
}

// listAsHelm3 lists only what is deployed or has failed, unless a flag names other states.
func listAsHelm3(cmd *cobra.Command, _ []string, helm func() error) error {
	states := []string{"all", "deployed", "failed", "pending", "superseded", "uninstalled", "uninstalling"}
	if posesAsHelm3() && !slices.ContainsFunc(states, func(state string) bool { return isSet(cmd, state) }) {
		if err := errors.Join(cmd.Flags().Set("deployed", "true"), cmd.Flags().Set("failed", "true")); err != nil {
			return err
		}
	}
	return helm()
}

// listPluginsAsHelm3 prints only the first three columns, since Ansible takes no more.
func listPluginsAsHelm3(commandLine []string) wrapper {
	return func(cmd *cobra.Command, _ []string, helm func() error) error {
		if !posesAsHelm3() {
			return helm()
		}
		table, err := helmsOutput(commandLine)
		for row := range strings.Lines(string(table)) {
			columns := strings.Split(strings.TrimSuffix(row, "\n"), "\t")
			fmt.Fprintln(cmd.OutOrStdout(), strings.Join(columns[:min(len(columns), 3)], "\t"))
		}
		return err
	}
}
