package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/windvane-dev/windvane/internal/cli/status"
	"github.com/windvane-dev/windvane/internal/cli/subject"
)

func newHistoryCommand() *cobra.Command {
	var f connectionFlags
	var output format
	cmd := &cobra.Command{
		Use:   "history NAME",
		Short: "Show what caused each revision, who asked for it, and which hooks ran",
		Long: `Show each revision that the release has kept: what caused it, who or which CI job asked for it and
approved it, and which hooks ran. Of a revision that another tool wrote, it shows what the records tell.

` + subjectHelp,
		Example: `  windvane history shop -n prod
  windvane diff shop -n prod --from 3 --to 4`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: f.completeRelease,
		RunE: func(cmd *cobra.Command, args []string) error {
			c, err := f.connect(cmd.Context())
			if err != nil {
				return err
			}
			found, err := c.findRecords(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			history, err := status.ReadHistory(cmd.Context(), c.view(), found)
			if err != nil {
				return err
			}
			return output.print(cmd, history)
		},
	}
	f.bind(cmd)
	output.bind(cmd)
	return cmd
}

// findRecords finds a release that has records which may be read.
func (c *connection) findRecords(ctx context.Context, name string) (*subject.Subject, error) {
	found, err := subject.Find(ctx, c.Client, c.namespace, name)
	switch {
	case err != nil || len(found.History) > 0:
		return found, err
	case found.Object.Remote():
		return nil, fmt.Errorf("the records of %s are in another cluster: name helm/%s there, with -n %s and --context", found.Object, found.Release.Name, found.Release.Namespace)
	}
	if _, err := subject.History(ctx, c.Client, found.Release); err != nil {
		return nil, err // Find has passed over a lack of rights
	}
	return nil, fmt.Errorf("%s has no revision yet", found.Object)
}
