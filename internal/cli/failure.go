package cli

import (
	"context"
	"io"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/windvane-dev/windvane/internal/cli/diff"
	"github.com/windvane-dev/windvane/internal/cli/term"
)

// failure is the result of a command that ends with none of its own, so that a script always has one to read.
type failure struct {
	// State is Error, or Interrupted after a signal.
	State   string `json:"state"`
	Message string `json:"message"`
}

// Text is empty: people have standard error.
func (failure) Text(term.Stream) string { return "" }

func (f failure) Markdown() string { return diff.ErrorMarkdown(f.Message) }

// results notes whether a command has printed one. Its lock keeps a second signal from cutting one short.
type results struct {
	sync.Mutex
	printed bool
}

type resultsKey struct{}

// execute runs a command line. The first signal cancels the command, and a second ends the process at once.
// However it ends, a format for scripts gets a result.
func execute(root *cobra.Command, args []string) (*cobra.Command, error) {
	shown := &results{}
	ctx, cancel := context.WithCancel(context.WithValue(context.Background(), resultsKey{}, shown))
	defer cancel()
	out := root.OutOrStdout()
	named, _, _ := root.Find(args) // executing it complains of an unknown one
	fail := func(state, message string) {
		wanted := requestedFormat(named, args)
		if wanted == formatText {
			return
		}
		shown.Lock()
		defer shown.Unlock()
		if !shown.printed {
			shown.printed = true
			_ = wanted.write(out, failure{state, message}) // standard error has it too
		}
	}
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-signals
		cancel()
		second := <-signals
		fail("Interrupted", "A second signal ended the command before it had tidied up.")
		signal.Stop(signals)
		if self, err := os.FindProcess(os.Getpid()); err != nil || self.Signal(second) != nil {
			os.Exit(1)
		}
	}()
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(ctx)
	if err != nil && ctx.Err() != nil {
		fail("Interrupted", err.Error())
	} else if err != nil {
		fail("Error", err.Error())
	}
	return cmd, err
}

// requestedFormat finds -o in a command line that may be wrong in any other way.
func requestedFormat(cmd *cobra.Command, args []string) format {
	if flag := cmd.Flags().Lookup("output"); flag != nil && flag.Changed {
		return format(flag.Value.String())
	}
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	flags.SetOutput(io.Discard)
	wanted := formatText
	flags.VarP((*formatOrMarkdown)(&wanted), "output", "o", "")
	_ = flags.Parse(args) // the command itself complains
	return wanted
}
