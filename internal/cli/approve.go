package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/windvane-dev/windvane/internal/cli/subject"
	"github.com/windvane-dev/windvane/internal/controller"
	"github.com/windvane-dev/windvane/internal/engine/intent"
)

type approveFlags struct {
	connectionFlags
	now bool
}

func newApproveCommand() *cobra.Command {
	var f approveFlags
	cmd := &cobra.Command{
		Use:   "approve NAME DIGEST",
		Short: "Let a waiting plan go ahead",
		Long: `Let exactly the plan with this digest go ahead. If the object has windows, it starts in the next one.
The approval is void once the chart, the values or the highest revision change.

` + subjectHelp,
		Example: `  windvane diff shop -n prod
  windvane approve shop 3f9c2a71d04be6581c7a -n prod && windvane status shop -n prod --wait`,
		Args:              cobra.ExactArgs(2),
		ValidArgsFunction: f.completeRelease,
		RunE: func(cmd *cobra.Command, args []string) error {
			return f.approve(cmd, args[0], strings.TrimSpace(args[1]))
		},
	}
	f.bind(cmd)
	cmd.Flags().BoolVar(&f.now, "now", false, "in an emergency, also let it start outside the windows")
	return cmd
}

func (f *approveFlags) approve(cmd *cobra.Command, name, digest string) error {
	if err := intent.CheckDigest(digest); err != nil {
		return err
	}
	ctx, key := cmd.Context(), controller.ApprovedAnnotation
	if f.now {
		key = controller.EmergencyAnnotation
	}
	c, found, err := f.find(ctx, name)
	if err != nil {
		return err
	}
	object, err := managingObject(found, "approved")
	if err != nil {
		return err
	}
	switch waiting := intent.WaitingDigest(object.Message()); {
	case strings.HasPrefix(object.Metadata.Annotations[key], digest) && (waiting == "" || waiting == digest):
		return say(cmd, fmt.Sprintf("%s: plan %s has been approved already", object, digest))
	case waiting == "":
		return fmt.Errorf("no plan of %s is waiting\n  to see how it stands: %s", object, c.aim.Command("windvane status "+object.Arguments()))
	case waiting != digest:
		return fmt.Errorf("the plan that is waiting is %s, and not %s: the inputs or the release have changed\n  to see it: %s", waiting, digest, c.aim.Command("windvane diff "+object.Arguments()))
	}
	who, err := subject.WhoAmI(ctx, c.Client)
	if err == nil {
		err = object.Annotate(ctx, c.Client, key, new(controller.SignedBy(digest, who)))
	}
	if err != nil {
		return err
	}
	return say(cmd, fmt.Sprintf("%s: plan %s approved", object, digest))
}
