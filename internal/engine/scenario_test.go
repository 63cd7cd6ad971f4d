package engine_test

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/aymanbagabas/go-udiff"
)

var rewrite = flag.Bool("rewrite", false, "write what happens into testdata/*.txt, in place of what they expect")

const (
	titleMark  = "=== "
	outputMark = "----"
)

// block is a paragraph of a scenario file: comments and commands and, after outputMark, what they lead to.
type block struct {
	lines []string
	// checked is false for a block with no outputMark, which only sets the stage.
	checked bool
	output  []string
}

func (b *block) String() string {
	if !b.checked {
		return strings.Join(b.lines, "\n")
	}
	return strings.Join(slices.Concat(b.lines, []string{outputMark}, b.output), "\n")
}

// scenario is a title, and the blocks that are played on one new cluster.
type scenario struct {
	title  string
	blocks []*block
}

// parseScenarios returns what precedes the first title as a scenario with none. Each of the others begins with its blocks.
func parseScenarios(text string) (prelude *scenario, scenarios []*scenario) {
	prelude = &scenario{}
	current := prelude
	for paragraph := range strings.SplitSeq(strings.TrimSpace(text), "\n\n") {
		b := &block{lines: strings.Split(paragraph, "\n")}
		if i := slices.Index(b.lines, outputMark); i >= 0 {
			b.lines, b.checked, b.output = b.lines[:i], true, b.lines[i+1:]
		}
		if title, ok := strings.CutPrefix(paragraph, titleMark); ok {
			title, _, _ = strings.Cut(title, "\n")
			current = &scenario{title: title}
			scenarios = append(scenarios, current)
		}
		current.blocks = append(current.blocks, b)
	}
	return prelude, scenarios
}

// TestScenarios plays testdata/*.txt. The file README.md beside them describes the language.
func TestScenarios(t *testing.T) {
	files, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(files) == 0 {
		t.Fatalf("no scenarios: %v", err)
	}
	for _, file := range files {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".txt"), func(t *testing.T) {
			t.Parallel()
			playFile(t, file)
		})
	}
}

func playFile(t *testing.T, file string) {
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	prelude, scenarios := parseScenarios(string(text))
	all := slices.Clone(prelude.blocks)
	for _, s := range scenarios {
		all = append(all, s.blocks...)
		t.Run(s.title, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { newWorld(t).play(slices.Concat(prelude.blocks, s.blocks)) })
		})
	}
	if *rewrite && !t.Failed() {
		var paragraphs []string
		for _, b := range all {
			paragraphs = append(paragraphs, b.String())
		}
		if err := os.WriteFile(file, []byte(strings.Join(paragraphs, "\n\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

func (w *world) play(blocks []*block) {
	for _, b := range blocks {
		for _, command := range parseCommands(b.lines) {
			w.do(command)
		}
		w.settle()
		expected := b.String()
		output := w.endTranscript()
		if !b.checked {
			continue
		}
		if b.output = output; b.String() != expected && !*rewrite {
			diff, _ := udiff.ToUnified("expected", "happened", expected+"\n", udiff.Lines(expected+"\n", b.String()+"\n"), 100)
			w.t.Fatal("\n" + diff)
		}
	}
}

// command is a line of a block, with the indented lines below it.
type command struct {
	name string
	// text is the rest of the line, and args are its words.
	text string
	args []string
	body []string
}

func parseCommands(lines []string) (commands []*command) {
	for _, line := range lines {
		switch {
		case strings.HasPrefix(line, "#"), strings.HasPrefix(line, titleMark):
		case strings.HasPrefix(line, " ") && len(commands) > 0:
			last := commands[len(commands)-1]
			last.body = append(last.body, strings.TrimSpace(line))
		default:
			name, text, _ := strings.Cut(line, " ")
			commands = append(commands, &command{name: name, text: text, args: strings.Fields(text)})
		}
	}
	return commands
}
