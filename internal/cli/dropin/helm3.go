package dropin

import (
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
		for _, name := range []string{"atomic", "force"} {
			if flag := cmd.Flags().Lookup(name); flag != nil {
				flag.Deprecated = ""
			}
		}
	}
}
