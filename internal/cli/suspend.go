package cli

import (
	"fmt"

	"github.com/spf13/cobra"
)

func newSuspendCommand() *cobra.Command {
	return withSuspension(true, "suspended", &cobra.Command{
		Use:   "suspend NAME",
		Short: "Stop a controller from changing a release",
		Long: `Stop a controller from changing a release. Helm and windvane deploy may then work on it.
Deleting a suspended object uninstalls nothing.

` + subjectHelp,
		Example: "  windvane suspend shop -n prod",
	})
}

func newResumeCommand() *cobra.Command {
	return withSuspension(false, "resumed", &cobra.Command{
		Use:     "resume NAME",
		Short:   "Hand a suspended release back to its controller",
		Long:    "Hand a suspended release back to its controller, which brings it to the object's spec.\n\n" + subjectHelp,
		Example: "  windvane resume shop -n prod && windvane status shop -n prod --wait",
	})
}

func withSuspension(suspended bool, done string, cmd *cobra.Command) *cobra.Command {
	var f connectionFlags
	f.bind(cmd)
	cmd.Args, cmd.ValidArgsFunction = cobra.ExactArgs(1), f.completeRelease
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, found, err := f.find(cmd.Context(), args[0])
		switch {
		case err != nil:
			return err
		case found.Object == nil && found.History.Claim().IsZero():
			return fmt.Errorf("no object manages Helm release %s, so nothing can be %s", found.Release, done)
		case found.Object == nil:
			return fmt.Errorf("%s, which claims Helm release %s, is gone or may not be read", found.History.Claim(), found.Release)
		}
		if err := found.Object.SetSuspended(cmd.Context(), c.Client, suspended); err != nil {
			return err
		}
		return say(cmd, found.Object.String()+" "+done)
	}
	return cmd
}
