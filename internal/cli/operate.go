package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/windvane-dev/windvane/internal/cli/logs"
	"github.com/windvane-dev/windvane/internal/cli/progress"
	"github.com/windvane-dev/windvane/internal/cli/subject"
	"github.com/windvane-dev/windvane/internal/cli/term"
	"github.com/windvane-dev/windvane/internal/engine"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/frontend/command"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/redact"
	"github.com/windvane-dev/windvane/internal/render"
)

// operationFlags are those of every command that drives a release itself.
type operationFlags struct {
	timeout, stalePendingAfter time.Duration
	wait                       waitFlag
	noHooks                    bool
	logs                       logs.Mode
}

func (f *operationFlags) bind(flags *pflag.FlagSet) {
	f.wait = true
	flags.DurationVar(&f.timeout, "timeout", intent.DefaultTimeout, "how long each hook may run, and a rollout may make no progress")
	flags.VarPF(&f.wait, "wait", "", "wait until the objects are ready or, in an uninstall, gone").NoOptDefVal = "true"
	flags.BoolVar(&f.noHooks, "no-hooks", false, "run no hooks")
	flags.Var(&f.logs, "logs", "show the logs of hooks and crashing Pods, masked: all, failed or none. By default a terminal gets those of hooks, and other output only what the chart asks for")
	bindStalePendingAfter(flags, &f.stalePendingAfter)
}

func bindStalePendingAfter(flags *pflag.FlagSet, into *time.Duration) {
	flags.DurationVar(into, "stale-pending-after", intent.DefaultStalePendingAfter, "how long another tool's operation may show no sign of life before it counts as dead")
}

// waitFlag is a boolean that also takes the names of Helm 4's wait strategies.
type waitFlag bool

func (w *waitFlag) String() string { return fmt.Sprint(bool(*w)) }

func (*waitFlag) Type() string { return "bool" }

func (w *waitFlag) Set(value string) error {
	wait, known := map[string]waitFlag{"true": true, "watcher": true, "legacy": true, "false": false, "hookOnly": false}[value]
	if !known {
		return errors.New("it must be true or false")
	}
	*w = wait
	return nil
}

func newDriver() *engine.Driver {
	return newEngine().NewDriver()
}

// ending is how an operation ended.
type ending struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	Revision  int    `json:"revision,omitempty"`
	State     string `json:"state"`
	Reason    string `json:"reason"`
	Message   string `json:"message"`
	Notes     string `json:"notes,omitempty"`
	// HandedOver names the fields that are left to their other writers.
	HandedOver []string `json:"handedOver,omitempty"`

	outcome intent.Outcome
}

// Text is empty for a failure, which goes to standard error.
func (e *ending) Text(out term.Stream) string {
	if e.State == intent.Stalled.String() {
		return ""
	}
	text := out.Paint(term.Green, e.Name+": "+e.Message) + "\n"
	if len(e.HandedOver) > 0 {
		text += out.Paint(term.Faint, "  handed over: "+strings.Join(e.HandedOver, "\n  handed over: ")) + "\n"
	}
	if notes := strings.TrimSpace(e.Notes); notes != "" {
		text += "\nNOTES:\n" + out.Paint(term.Plain, notes) + "\n"
	}
	if strings.Contains(e.Notes, redact.Mask) {
		text += "\n" + out.Paint(term.Faint, "Text that is also in a Secret is masked; helm get notes shows it.") + "\n"
	}
	return text
}

// operate runs op, with progress on standard error.
func (c *connection) operate(cmd *cobra.Command, op *command.Operation, shown logs.Mode) (_ *ending, err error) {
	ctx, desired := cmd.Context(), op.Desired
	op.Driver, op.Client = newDriver(), c.Client
	op.Reconnect = func(ctx context.Context) (*kube.Client, error) {
		cluster, err := kube.NewCluster(ctx, c.config, kube.Options{Namespaced: true})
		if err != nil {
			return nil, err
		}
		return cluster.As(c.Account), nil
	}
	if op.Leases, err = coordinationclient.NewForConfig(c.config); err != nil {
		return nil, err
	}
	core, err := coreclient.NewForConfig(c.config)
	if err != nil {
		return nil, err
	}
	display := progress.From(ctx)
	op.Display = display
	follower := logs.NewFollower(ctx, shown, display, core)
	defer follower.Close()
	desired.Witness = follower
	outcome, err := op.Run(ctx)
	if err != nil || outcome.Condition == intent.Stalled {
		follower.Failed(ctx)
	}
	if err != nil && ctx.Err() != nil {
		return nil, fmt.Errorf("%s: interrupted. Run the same command again to carry on", desired.Release.Name)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", desired.Release.Name, err)
	}
	end := &ending{Name: desired.Release.Name, Namespace: desired.Storage().Namespace, State: outcome.Condition.String(), Reason: outcome.Reason, Message: outcome.Message}
	end.outcome = outcome
	if outcome.Reason == intent.ReasonClaimed {
		end.Message += c.waysAroundClaim(ctx, desired)
	}
	if outcome.Condition == intent.Stalled && follower.Missed() {
		end.Message += "\n  to have the logs of what fails printed here: add --logs failed"
	}
	end.Message, end.HandedOver = c.aim.Within(end.Message), outcome.HandedOver
	if head := outcome.History.Head(); head != nil {
		end.Revision = head.Number
		if outcome.Condition == intent.Ready {
			if end.Notes, err = op.Driver.WholeNotes(ctx, c.view(), desired, head); err != nil {
				op.Display.Warn("Could not read the chart's notes: " + err.Error())
			}
		}
	}
	return end, nil
}

// waysAroundClaim suggests what to do with the object that manages a release, if that can be read.
func (c *connection) waysAroundClaim(ctx context.Context, desired *intent.Desired) string {
	found, err := subject.OfRelease(ctx, c.Client, desired.Storage())
	if err != nil || found.Object == nil || found.Object.Owner() != found.History.Claim() {
		return ""
	}
	if desired.Deletion != nil {
		return "\n  to uninstall it: kubectl delete " + found.Object.Arguments()
	}
	return " Change that object instead.\n  to work on the release by hand: windvane suspend " + found.Object.Arguments()
}

// conclude prints an ending, and returns an error if it is a failure.
func (f *format) conclude(cmd *cobra.Command, end *ending) error {
	if err := f.print(cmd, end); err != nil || end.State != intent.Stalled.String() {
		return err
	}
	return errors.New(end.Name + ": " + end.Message)
}

// newEngine returns one that renders in this process, and that Ctrl-C can interrupt.
func newEngine() *engine.Engine { return engine.New(render.Interruptible(render.NewInProcess())) }
