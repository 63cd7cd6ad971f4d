package cli

import (
	"errors"
	"fmt"

	"github.com/windvane-dev/windvane/internal/cli/progress"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/windvane-dev/windvane/internal/bound"
	"github.com/windvane-dev/windvane/internal/cli/subject"
)

func newSuspendCommand() *cobra.Command {
	return withSuspension(&suspendFlags{suspend: true, done: "suspended"}, &cobra.Command{
		Use:   "suspend (NAME | --all | --selector LABELS)",
		Short: "Stop a controller from changing a release",
		Long: `Stop a controller from changing a release. Helm and windvane deploy may then work on it.
Deleting a suspended object uninstalls nothing.

` + subjectHelp,
		Example: `  windvane suspend shop -n prod
  windvane suspend -A -l tier=payments`,
	})
}

func newResumeCommand() *cobra.Command {
	return withSuspension(&suspendFlags{done: "resumed"}, &cobra.Command{
		Use:   "resume (NAME | --all | --selector LABELS)",
		Short: "Hand a suspended or rolled-back release back to its controller",
		Long: `Hand a suspended release back to its controller, which brings it to the object's spec.
With NAME, it also ends the hold that windvane rollback has put on the release.

` + subjectHelp,
		Example: `  windvane resume shop -n prod && windvane status shop -n prod --wait
  windvane resume -A -l tier=payments`,
	})
}

type suspendFlags struct {
	connectionFlags
	suspend bool
	done    string

	all, allNamespaces bool
	selector           string
}

func withSuspension(f *suspendFlags, cmd *cobra.Command) *cobra.Command {
	f.bind(cmd)
	cmd.Flags().BoolVar(&f.all, "all", false, "every object of the namespace that manages a release")
	cmd.Flags().StringVarP(&f.selector, "selector", "l", "", "the objects with these labels, such as tier=web")
	cmd.Flags().BoolVarP(&f.allNamespaces, "all-namespaces", "A", false, "with --all or --selector, look in every namespace")
	cmd.Args, cmd.ValidArgsFunction = cobra.MaximumNArgs(1), f.completeRelease
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch many := f.all || f.selector != ""; {
		case many && len(args) == 0:
			return f.changeMany(cmd)
		case many || len(args) == 0 || f.allNamespaces:
			return errors.New("give either one NAME, or --all or --selector")
		}
		c, found, err := f.find(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		object, err := managingObject(found, f.done)
		if err == nil {
			err = object.SetSuspended(cmd.Context(), c.Client, f.suspend, object.IsHeld())
		}
		if err != nil {
			return err
		}
		return say(cmd, object.String()+" "+f.done)
	}
	return cmd
}

// changeMany goes on past an object that it may not change. It ends no rollback's hold: the end of a freeze must not bring a bad revision back.
func (f *suspendFlags) changeMany(cmd *cobra.Command) error {
	selector, err := labels.Parse(f.selector)
	if err != nil {
		return fmt.Errorf("--selector: %w", err)
	}
	ctx := cmd.Context()
	c, err := f.connect(ctx)
	if err != nil {
		return err
	}
	namespace := c.namespace
	if f.allNamespaces {
		namespace = ""
	}
	fleet, err := subject.ReadFleet(ctx, c.Client, namespace, nil)
	if err != nil {
		return err
	}
	for _, gap := range fleet.Gaps {
		progress.From(ctx).Warn(gap)
	}
	objects := fleet.Objects(namespace, selector)
	if len(objects) == 0 {
		return errors.New("no object that manages a release, and that you may list, matches")
	}
	failures, _ := bound.Map(objects, func(object *subject.Object) (error, error) {
		if object.Suspended() == f.suspend {
			return nil, nil
		}
		return object.SetSuspended(ctx, c.Client, f.suspend, false), nil
	})
	for i, object := range objects {
		if failures[i] == nil {
			failures[i] = say(cmd, object.Arguments()+" "+f.done)
		}
	}
	return errors.Join(failures...)
}

// managingObject returns the object that manages a release, or says why nothing can be done to one.
func managingObject(found *subject.Subject, done string) (*subject.Object, error) {
	switch claim := found.History.Claim(); {
	case found.Object != nil:
		return found.Object, nil
	case claim.IsZero():
		return nil, fmt.Errorf("no object manages Helm release %s, so nothing can be %s", found.Release, done)
	default:
		return nil, fmt.Errorf("%s, which claims Helm release %s, is gone or may not be read", claim, found.Release)
	}
}
