// Clidocs prints the reference page of the command line, from its commands.
package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/windvane-dev/windvane/internal/cli"
)

const introduction = `<!-- Generated from the commands by ~make generate~. -->

# The command line

All commands but ~run~ need only a kubeconfig: no CRD and no controller. Results go to standard output and progress to
standard error. Colour is used on a terminal, unless ~NO_COLOR~ is set. ~windvane completion --help~ sets up completion.
[Doctor](doctor.md) and [Pipelines](pipelines.md) show the commands in use.

`

const connection = `
## Connection flags

Helm's variables for these, such as ~HELM_NAMESPACE~ and ~HELM_KUBECONTEXT~, count where a flag is not given.
`

const plugins = `
## As a plugin

An unpacked release archive is a plugin for Helm 3 and 4, and holds one for kubectl.

~~~sh
mkdir -p ~HOME/.local/share/windvane && cd ~HOME/.local/share/windvane && tar -xzf /path/to/windvane_*.tar.gz
helm plugin install .          # helm windvane doctor -A
export PATH="$PWD:$PATH"       # kubectl windvane doctor -A
~~~
`

func main() {
	commands := cli.NewCommand().Commands()
	fmt.Print(markdown(introduction), "| Command | What it does |\n|---|---|\n")
	for _, cmd := range commands {
		fmt.Printf("| [`%s`](#windvane-%[1]s) | %s |\n", cmd.Name(), cmd.Short)
	}
	var shared []*pflag.Flag
	for _, cmd := range commands {
		if own := printCommand(cmd); len(own) > 0 {
			shared = own
		}
	}
	fmt.Print(markdown(connection))
	printFlags(shared)
	fmt.Print(markdown(strings.ReplaceAll(plugins, "~HOME", "$HOME")))
}

// markdown makes up for Go's raw strings, which cannot hold a backquote.
func markdown(text string) string { return strings.ReplaceAll(text, "~", "`") }

// printCommand returns the command's connection flags, which it leaves out.
func printCommand(cmd *cobra.Command) (shared []*pflag.Flag) {
	fmt.Printf("\n## windvane %s\n\n    %s\n", cmd.Name(), cmd.UseLine())
	if cmd.Long != "" {
		fmt.Printf("\n%s\n", cmd.Long)
	}
	fmt.Printf("\n```sh\n%s\n```\n", strings.TrimSpace(strings.ReplaceAll(cmd.Example, "\n  ", "\n")))
	var own []*pflag.Flag
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if cli.IsConnectionFlag(flag) {
			shared = append(shared, flag)
		} else if !flag.Hidden {
			own = append(own, flag)
		}
	})
	printFlags(own)
	if len(shared) > 0 {
		fmt.Println("\nIt takes the [connection flags](#connection-flags).")
	}
	return shared
}

func printFlags(flags []*pflag.Flag) {
	if len(flags) > 0 {
		fmt.Print("\n| Flag | Default | Meaning |\n|---|---|---|\n")
	}
	for _, flag := range flags {
		name, preset := "`--"+flag.Name+"`", ""
		if flag.Shorthand != "" {
			name = "`-" + flag.Shorthand + "`, " + name
		}
		if !slices.Contains([]string{"", "false", "[]", "0s"}, flag.DefValue) {
			preset = "`" + flag.DefValue + "`"
		}
		fmt.Printf("| %s | %s | %s |\n", name, preset, strings.NewReplacer("|", `\|`, "*", `\*`).Replace(flag.Usage))
	}
}
