package term

import (
	"os"
	"os/exec"
	"testing"

	"golang.org/x/term"
)

func TestAQuotedWordReachesAProgramAsItIs(t *testing.T) {
	for _, word := range []string{"prod", "", "my context", "it's", "$HOME;*", "arn:aws:eks/a@b"} {
		got, err := exec.CommandContext(t.Context(), "sh", "-c", "printf '[%s]' "+Quote(word)).Output()
		if err != nil || string(got) != "["+word+"]" {
			t.Errorf("%s gave %s, %v", Quote(word), got, err)
		}
	}
}

func TestNobodyWatchesTheTerminalOfACIJob(t *testing.T) {
	terminal, err := os.OpenFile("/dev/ptmx", os.O_RDWR, 0)
	if err != nil {
		t.Skip(err)
	}
	defer terminal.Close()
	if !term.IsTerminal(int(terminal.Fd())) {
		t.Skip("/dev/ptmx is no terminal here")
	}
	for _, variable := range []string{"TERM", "NO_COLOR", "JENKINS_URL", "TF_BUILD", "TEAMCITY_VERSION", "CODEBUILD_BUILD_ID"} {
		t.Setenv(variable, "")
	}
	for ci, watched := range map[string]bool{"": true, "false": true, "true": false, "1": false} {
		t.Setenv("CI", ci)
		if s := NewStream(terminal); s.Terminal != watched || !s.Colour {
			t.Errorf("with CI=%s, Terminal is %t and Colour %t", ci, s.Terminal, s.Colour)
		}
	}
}

func TestTextIsNoCommandToATerminalOrACISystem(t *testing.T) {
	for text, want := range map[string]string{
		"a\x1b[2J\rb":                   "a\ufffd[2J\ufffdb",
		"::error::no":                   `:\:error::no`,
		"a\n \t::add-mask::b":           "a\n \t:\\:add-mask::b",
		"a ##[error]b ##vso[task.x]c":   `a #\#[error]b #\#vso[task.x]c`,
		"##teamcity[buildStop]":         `#\#teamcity[buildStop]`,
		"::1 localhost\n## a std::b::c": "::1 localhost\n## a std::b::c",
	} {
		if got := (Stream{}).Paint(Plain, text); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}
