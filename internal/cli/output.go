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
	// formatMarkdown is for the commands that allow it.
	formatMarkdown format = "markdown"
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

// formatOrMarkdown is the value of -o for a command whose result is a comment too.
type formatOrMarkdown format

func (f *format) allowMarkdown(cmd *cobra.Command) {
	flag := cmd.Flags().Lookup("output")
	flag.Value, flag.Usage = (*formatOrMarkdown)(f), "text, json, yaml, or markdown for a comment on a pull request"
}

func (f *formatOrMarkdown) String() string { return string(*f) }

func (*formatOrMarkdown) Type() string { return "format" }

func (f *formatOrMarkdown) Set(value string) error {
	if format(value) == formatMarkdown {
		*f = formatOrMarkdown(value)
	} else if (*format)(f).Set(value) != nil {
		return errors.New("it must be text, json, yaml or markdown")
	}
	return nil
}

// comment is a result that has a form for -o markdown.
type comment interface{ Markdown() string }

// result is what a command writes to standard output.
type result interface {
	// Text returns it for people; out says how.
	Text(out term.Stream) string
}

func (f *format) print(cmd *cobra.Command, r result) error {
	progress.From(cmd.Context()).Close() // both streams may lead to one place
	if results, ok := cmd.Context().Value(resultsKey{}).(*results); ok {
		results.Lock()
		defer results.Unlock()
		results.printed = true
	}
	return f.write(cmd.OutOrStdout(), r)
}

func (f *format) write(out io.Writer, r result) (err error) {
	var text []byte
	switch asComment, isComment := r.(comment); {
	case *f == formatMarkdown && isComment:
		text = []byte(asComment.Markdown())
	case *f == formatJSON:
		text, err = json.MarshalIndent(r, "", "  ")
		text = append(text, '\n')
	case *f == formatYAML:
		text, err = yaml.Marshal(r)
	default:
		text = []byte(r.Text(term.NewStream(out)))
	}
	if err == nil {
		_, err = out.Write(text)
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
