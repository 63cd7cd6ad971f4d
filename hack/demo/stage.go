package main

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/windvane-dev/windvane/internal/sandbox"
	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
	"github.com/windvane-dev/windvane/internal/sandbox/node"
	"github.com/windvane-dev/windvane/internal/sandbox/process"
)

// demo is what the steps play on.
type demo struct {
	*sandbox.Sandbox
	binary     string
	pods       *node.Pods
	charts     *chartrepo.Repository
	controller *process.Process
}

func heading(title string) { fmt.Printf("\n== %s\n", title) }

func say(text string) {
	fmt.Println()
	for line := range strings.Lines(text) {
		fmt.Println("   " + strings.TrimRight(line, " \t\n"))
	}
}

func (d *demo) startController(ctx context.Context) (err error) {
	cmd := d.Command(ctx, d.binary, sandbox.ControllerArgs()...)
	if d.controller, err = process.Start(cmd, filepath.Join(d.Dir, "windvane.log")); err != nil {
		return err
	}
	say(fmt.Sprintf("$ windvane run &\nprocess %d", d.controller.PID()))
	return nil
}

func (d *demo) killController() error {
	if d.controller == nil {
		return nil
	}
	return d.controller.Kill()
}

func (d *demo) withControllerLog(err error) error {
	if d.controller == nil {
		return err
	}
	return fmt.Errorf("%w\n\nThe controller's log ends:\n%s", err, d.controller.Tail(30))
}

// await gives up early if the controller ends.
func (d *demo) await(ctx context.Context, check func(context.Context) error) error {
	ctx, cancel := d.controller.Context(ctx)
	defer cancel()
	return sandbox.Poll(ctx, check)
}

func (d *demo) output(ctx context.Context, tool string, args ...string) (string, error) {
	path, err := sandbox.Tool(tool)
	if err != nil {
		return "", err
	}
	return sandbox.Output(d.Command(ctx, path, args...))
}

// show prints a command as one would type it, and its output.
func (d *demo) show(ctx context.Context, tool string, args ...string) error {
	output, err := d.output(ctx, tool, args...)
	if err != nil {
		return err
	}
	typed := []string{"$", strings.TrimSuffix(tool, "4")}
	for _, arg := range args {
		if strings.Contains(arg, `"`) {
			arg = "'" + arg + "'"
		}
		typed = append(typed, arg)
	}
	say(strings.Join(typed, " ") + "\n" + output)
	return nil
}

func (d *demo) showWhenReady(ctx context.Context) error {
	const ready = `.status.conditions[?(@.type=="Ready")]`
	err := d.await(ctx, func(ctx context.Context) error {
		state, err := d.output(ctx, "kubectl", "get", "release", "shop",
			"--output=jsonpath={.metadata.generation}|{"+ready+".observedGeneration} {"+ready+".status}: {"+ready+".message}")
		if err != nil {
			return err
		}
		if generation, condition, _ := strings.Cut(state, "|"); !strings.HasPrefix(condition, generation+" True") {
			return fmt.Errorf("the shop is at generation %s, and Ready is of generation %s", generation, condition)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return d.show(ctx, "kubectl", "get", "releases")
}

// wantHistory compares what Helm reports with a text such as "1 superseded, 2 deployed".
func (d *demo) wantHistory(ctx context.Context, want string) error {
	output, err := d.output(ctx, "helm4", "history", "shop", "--output=json")
	if err != nil {
		return err
	}
	var history []struct {
		Revision int
		Status   string
	}
	if err := json.Unmarshal([]byte(output), &history); err != nil {
		return fmt.Errorf("reading Helm's history: %w", err)
	}
	var revisions []string
	for _, r := range history {
		revisions = append(revisions, fmt.Sprint(r.Revision, " ", r.Status))
	}
	if got := strings.Join(revisions, ", "); got != want {
		return fmt.Errorf("the history is %q, want %q", got, want)
	}
	return nil
}
