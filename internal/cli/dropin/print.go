package dropin

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/fatih/color"
	"helm.sh/helm/v4/pkg/cli/output"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"

	"github.com/windvane-dev/windvane/internal/cli/progress"
	"github.com/windvane-dev/windvane/internal/render"
)

// dryRunDescription is Helm's for the release of a dry run.
const dryRunDescription = "Dry run complete"

// printRelease prints what Helm does after an install or upgrade. Helm exports no printer for that.
func (c *call) printRelease(release *helmrelease.Release) error {
	progress.From(c.cmd.Context()).Close()
	return output.Format(text(c.cmd, "output")).Write(c.cmd.OutOrStdout(), releasePrinter{release, c.settings.Debug, isSet(c.cmd, "hide-notes")})
}

type releasePrinter struct {
	*helmrelease.Release
	debug, hideNotes bool
}

func (p releasePrinter) WriteJSON(out io.Writer) error { return output.EncodeJSON(out, p.Release) }

func (p releasePrinter) WriteYAML(out io.Writer) error { return output.EncodeYAML(out, p.Release) }

func (p releasePrinter) WriteTable(out io.Writer) error {
	paint := color.GreenString
	if p.Info.Status.IsPending() {
		paint = color.YellowString
	}
	fmt.Fprintf(out, "NAME: %s\nLAST DEPLOYED: %s\nNAMESPACE: %s\nSTATUS: %s\nREVISION: %d\nDESCRIPTION: %s\n",
		p.Name, p.Info.LastDeployed.Format(time.ANSIC), color.CyanString(p.Namespace), paint(p.Info.Status.String()), p.Version, p.Info.Description)
	if !p.hasTests() {
		fmt.Fprintln(out, "TEST SUITE: None")
	}
	if p.debug {
		if err := p.writeValues(out); err != nil {
			return err
		}
	}
	if p.debug || p.Info.Description == dryRunDescription {
		fmt.Fprintln(out, "HOOKS:")
		for _, hook := range p.Hooks {
			fmt.Fprintf(out, "---\n# Source: %s\n%s\n", hook.Path, hook.Manifest)
		}
		fmt.Fprintf(out, "MANIFEST:\n%s\n", p.Manifest)
	}
	if p.hideNotes || p.Info.Notes == "" {
		return nil
	}
	_, err := fmt.Fprintf(out, "NOTES:\n%s\n", strings.TrimSpace(p.Info.Notes))
	return err
}

func (p releasePrinter) hasTests() bool {
	return slices.ContainsFunc(p.Hooks, func(hook *helmrelease.Hook) bool { return slices.Contains(hook.Events, helmrelease.HookTest) })
}

func (p releasePrinter) writeValues(out io.Writer) error {
	computed, err := render.NullsAsHelm3.Coalesce(p.Chart, p.Config)
	if err != nil {
		return err
	}
	fmt.Fprintln(out, "USER-SUPPLIED VALUES:")
	err = output.EncodeYAML(out, p.Config)
	fmt.Fprint(out, "\nCOMPUTED VALUES:\n")
	err = errors.Join(err, output.EncodeYAML(out, computed))
	fmt.Fprintln(out)
	return err
}
