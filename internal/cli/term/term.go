// Package term fits text to where it is read: colour for a terminal, and quoting for a shell.
package term

import (
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/term"
)

// Style is an ANSI graphic rendition.
type Style string

// The styles in use.
const (
	Plain  Style = ""
	Bold   Style = "1"
	Faint  Style = "2"
	Red    Style = "31"
	Green  Style = "32"
	Yellow Style = "33"
	Cyan   Style = "36"
)

// Stream is standard output or standard error.
type Stream struct {
	io.Writer
	// Terminal says that a person watches, and that a line can be drawn again.
	Terminal bool
	Colour   bool

	descriptor int
}

// NewStream looks at where w leads, at NO_COLOR and TERM, and at whether this is a CI job.
func NewStream(w io.Writer) Stream {
	s := Stream{Writer: w}
	if file, ok := w.(*os.File); ok {
		s.descriptor = int(file.Fd())
		s.Terminal = term.IsTerminal(s.descriptor) && os.Getenv("TERM") != "dumb"
	}
	s.Colour = s.Terminal && os.Getenv("NO_COLOR") == ""
	s.Terminal = s.Terminal && !inCI()
	return s
}

// inCI reports whether output is kept in a job's log. Some CI systems give each job a terminal.
func inCI() bool {
	return slices.ContainsFunc([]string{"CI", "JENKINS_URL", "TF_BUILD", "TEAMCITY_VERSION", "CODEBUILD_BUILD_ID"}, func(variable string) bool {
		return os.Getenv(variable) != "" && os.Getenv(variable) != "false"
	})
}

// Width returns how many columns the terminal has now.
func (s Stream) Width() int {
	const usual = 80
	if width, _, err := term.GetSize(s.descriptor); err == nil && width > 0 {
		return width
	}
	return usual
}

// These match the start of what a CI system takes for a command in a job's output: GitHub Actions at
// the start of a line, and GitHub Actions, Azure Pipelines and TeamCity anywhere in one.
var (
	leadingCommand = regexp.MustCompile(`(?m)^([\s\p{Z}]*):(:[A-Za-z].*::)`)
	inlineCommand  = regexp.MustCompile(`(?i)#(#(?:vso|teamcity)?\[)`)
)

// Paint returns text in a style, with no control character of its own but tabs and line
// feeds, and with no command to a CI system: much of what is shown was written by others.
func (s Stream) Paint(style Style, text string) string {
	text = strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return unicode.ReplacementChar
		}
		return r
	}, strings.ReplaceAll(text, "\r\n", "\n"))
	text = inlineCommand.ReplaceAllString(leadingCommand.ReplaceAllString(text, `$1:\$2`), `#\$1`)
	if !s.Colour || style == Plain {
		return text
	}
	return "\x1b[" + string(style) + "m" + text + "\x1b[0m"
}

// Cut shortens text to at most width characters.
func Cut(text string, width int) string {
	if runes := []rune(text); len(runes) > width {
		return string(runes[:max(width-1, 0)]) + "…"
	}
	return text
}

// Program returns what the user types to run this binary, which may be installed only as a plugin.
func Program() string {
	switch name := filepath.Base(os.Args[0]); {
	case strings.HasPrefix(name, "kubectl-"):
		return "kubectl windvane"
	case strings.Contains(name, "helm"): // windvane-helm holds these commands too
		return Quote(name) + " windvane"
	case IsHelmPlugin():
		return "helm windvane"
	}
	return "windvane"
}

// IsHelmPlugin reports whether Helm has started this binary.
func IsHelmPlugin() bool { return os.Getenv("HELM_PLUGIN_NAME") == "windvane" }

// Quote returns text as one word of a shell command.
func Quote(text string) string {
	special := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_./:@=+,", r)
	}
	if text != "" && !strings.ContainsFunc(text, special) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
