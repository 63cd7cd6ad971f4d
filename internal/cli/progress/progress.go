// Package progress tells of an operation as it goes: a live line and the logs
// of hooks on a terminal, and a plain line for each piece of news elsewhere.
package progress

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/windvane-dev/windvane/internal/cli/term"
	"github.com/windvane-dev/windvane/internal/engine"
)

const (
	frameEvery = 120 * time.Millisecond
	clearLine  = "\r\x1b[K"
)

// Display writes progress. It is safe for concurrent use.
type Display struct {
	out   term.Stream
	begun time.Time
	stop  func()

	mu sync.Mutex
	// stage and news make up the live line.
	stage, news string
}

// Start returns a Display on out, which must be closed.
func Start(ctx context.Context, out term.Stream) *Display {
	ctx, cancel := context.WithCancel(ctx)
	var animation sync.WaitGroup
	d := &Display{out: out, begun: time.Now(), stop: func() { cancel(); animation.Wait() }}
	if out.Terminal {
		animation.Go(func() { d.animate(ctx) })
	}
	return d
}

func (d *Display) animate(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(frameEvery):
		}
		d.mu.Lock()
		d.draw("")
		d.mu.Unlock()
	}
}

// Close takes the live line away.
func (d *Display) Close() {
	d.stop()
	d.Status("", "")
}

// Status says how things stand. stage, which may be empty, is a few words.
func (d *Display) Status(stage, news string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if stage == d.stage && news == d.news {
		return
	}
	d.stage, d.news = stage, news
	switch {
	case d.out.Terminal:
		d.draw("")
	case stage != "":
		d.draw(d.out.Paint(term.Plain, "["+stage+"] "+news+"\n"))
	case news != "":
		d.draw(d.out.Paint(term.Plain, news+"\n"))
	}
}

// Line writes a line that stays.
func (d *Display) Line(style term.Style, text string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.draw(d.out.Paint(style, text) + "\n")
}

// Warn writes a warning that stays.
func (d *Display) Warn(text string) { d.Line(term.Yellow, "Warning: "+text) }

// draw writes text and, on a terminal, the live line under it.
func (d *Display) draw(text string) {
	if d.out.Terminal {
		text = clearLine + text + d.liveLine()
	}
	fmt.Fprint(d.out, text)
}

// liveLine fits the terminal's width: a line that wraps cannot be cleared.
func (d *Display) liveLine() string {
	if d.news == "" {
		return ""
	}
	frames, elapsed := []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"), time.Since(d.begun)
	lead := strings.TrimSpace(fmt.Sprintf("%c %s %s", frames[int(elapsed/frameEvery)%len(frames)], elapsed.Truncate(time.Second), d.stage))
	news, _, _ := strings.Cut(strings.ReplaceAll(d.news, "\t", " "), "\n")
	line := []rune(term.Cut(lead+"  "+news, d.out.Width()-1))
	split := min(len([]rune(lead)), len(line))
	return d.out.Paint(term.Cyan, string(line[:split])) + d.out.Paint(term.Plain, string(line[split:]))
}

// Step tells what a step of the engine did and, unless it was the last, what is waited for.
func (d *Display) Step(outcome *engine.Outcome, last bool) {
	for _, event := range outcome.Events {
		_, cause, _ := strings.Cut(event.Message, " failed: ")
		switch {
		case last && (event.Message == outcome.Message || cause != "" && strings.Contains(outcome.Message, cause)):
			// The command's result says the same.
		case event.Warning:
			d.Warn(event.Message)
		default:
			d.Line(term.Plain, event.Message)
		}
	}
	if last {
		return
	}
	var stage []string
	if head := outcome.History.Head(); head != nil && head.Unfinished() {
		stage = append(stage, fmt.Sprintf("%s: %s", head.Journal.Action, head.Journal.Phase))
	}
	if outcome.TotalObjects > 0 {
		stage = append(stage, fmt.Sprintf("%d/%d ready", outcome.ReadyObjects, outcome.TotalObjects))
	}
	news, _, _ := strings.Cut(outcome.Message, "\n")
	d.Status(strings.Join(stage, ", "), news)
}
