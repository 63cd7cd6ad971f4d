package cli

import (
	"encoding/json"
	"errors"
	"io"
	"slices"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"github.com/windvane-dev/windvane/internal/cli/progress"
	"github.com/windvane-dev/windvane/internal/cli/term"
)

// format is the value of -o.
type format string

const (
	formatText format = "text"
	formatJSON format = "json"
	formatYAML format = "yaml"
)

func (f *format) bind(cmd *cobra.Command) {
	*f = formatText
	cmd.Flags().VarP(f, "output", "o", "text, json or yaml")
}

func (f *format) String() string { return string(*f) }

func (*format) Type() string { return "format" }

func (f *format) Set(value string) error {
	if value == "table" { // Helm's word for it
		value = string(formatText)
	}
	if !slices.Contains([]format{formatText, formatJSON, formatYAML}, format(value)) {
		return errors.New("it must be text, json or yaml")
	}
	*f = format(value)
	return nil
}

// result is what a command writes to standard output.
type result interface {
	// Text returns it for people; out says how.
	Text(out term.Stream) string
}

func (f *format) print(cmd *cobra.Command, r result) (err error) {
	progress.From(cmd.Context()).Close() // both streams may lead to one place
	var text []byte
	switch *f {
	case formatJSON:
		text, err = json.MarshalIndent(r, "", "  ")
		text = append(text, '\n')
	case formatYAML:
		text, err = yaml.Marshal(r)
	default:
		text = []byte(r.Text(term.NewStream(cmd.OutOrStdout())))
	}
	if err == nil {
		_, err = cmd.OutOrStdout().Write(text)
	}
	return err
}

// exitError ends the program with a code other than 1, or with no message.
type exitError struct {
	code  int
	cause error
}

func (e *exitError) Error() string {
	if e.cause == nil {
		return ""
	}
	return e.cause.Error()
}

func (e *exitError) Unwrap() error { return e.cause }

func say(cmd *cobra.Command, line string) error {
	_, err := io.WriteString(cmd.OutOrStdout(), line+"\n")
	return err
}
