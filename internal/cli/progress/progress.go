// Package progress tells of an operation as it goes: a live line on a terminal, and
// elsewhere a plain line for each piece of news, and another whenever there has long been none.
package progress

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/windvane-dev/windvane/internal/cli/term"
	"github.com/windvane-dev/windvane/internal/engine/intent"
)

const (
	frameEvery = 120 * time.Millisecond
	// longestSilence keeps well within the half minute that some CI systems allow a job to be silent.
	longestSilence = 25 * time.Second
	clearLine      = "\r\x1b[K"
)

// Queued is the stage of a command that waits for another.
const Queued = "queued"

// Display writes progress. It is safe for concurrent use.
type Display struct {
	out   term.Stream
	begun time.Time
	stop  func()
	// quiet leaves out all that is routine.
	quiet bool

	mu sync.Mutex
	// stage and news make up the live line.
	stage, news string
	// task is what the command does while there is no news, and written when it last wrote.
	task    string
	written time.Time
}

// Start returns a Display on out, which must be closed.
func Start(ctx context.Context, out term.Stream) *Display {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx)) // a command tidies up after an interruption
	var animation sync.WaitGroup
	d := &Display{out: out, begun: time.Now(), task: "working", written: time.Now(), stop: func() { cancel(); animation.Wait() }}
	if out.Terminal {
		animation.Go(func() { d.animate(ctx) })
	} else {
		animation.Go(func() { d.breakSilences(ctx) })
	}
	return d
}

// Quiet returns a Display that writes only warnings, logs, and that it waits for or resumes another's operation.
// Some callers take any other line on standard error for a failure.
func Quiet(out term.Stream) *Display {
	out.Terminal = false
	return &Display{out: out, stop: func() {}, quiet: true}
}

// Terminal reports whether a person watches.
func (d *Display) Terminal() bool { return d.out.Terminal }

func (d *Display) breakSilences(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(d.breakSilence()):
		}
	}
}

// breakSilence says again how things stand if that is due, and returns when it next may be.
func (d *Display) breakSilence() time.Duration {
	d.mu.Lock()
	defer d.mu.Unlock()
	if left := longestSilence - time.Since(d.written); left > 0 {
		return left
	}
	news, _, _ := strings.Cut(d.plainLine(), "\n")
	d.draw(d.out.Paint(term.Plain, fmt.Sprintf("After %s: %s\n", time.Since(d.begun).Truncate(time.Second), cmp.Or(news, "still "+d.task+"."))))
	return longestSilence
}

// Doing names a task, such as "fetching the chart", that is worth a line only if it takes long. It ends the news.
func (d *Display) Doing(task string) {
	d.Status("", "")
	d.mu.Lock()
	defer d.mu.Unlock()
	d.task = task
}

func (d *Display) animate(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(frameEvery):
		}
		d.mu.Lock()
		if d.news != "" { // otherwise the terminal may be in use for input
			d.draw("")
		}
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
	if d.out.Terminal {
		d.draw("")
	} else if line := d.plainLine(); line != "" && (!d.quiet || stage == Queued) {
		d.draw(d.out.Paint(term.Plain, line+"\n"))
	}
}

func (d *Display) plainLine() string {
	if d.stage == "" {
		return d.news
	}
	return "[" + d.stage + "] " + d.news
}

// Line writes a line that stays.
func (d *Display) Line(style term.Style, text string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.draw(d.out.Paint(style, text) + "\n")
}

// Detail writes a line that stays, unless the Display is quiet.
func (d *Display) Detail(style term.Style, text string) {
	if !d.quiet {
		d.Line(style, text)
	}
}

// Warn writes a warning that stays.
func (d *Display) Warn(text string) { d.Line(term.Yellow, "Warning: "+text) }

// draw writes text and, on a terminal, the live line under it.
func (d *Display) draw(text string) {
	if d.out.Terminal {
		text = clearLine + text + d.liveLine()
	}
	fmt.Fprint(d.out, text)
	d.written = time.Now()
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
func (d *Display) Step(outcome *intent.Outcome, last bool) {
	for _, event := range outcome.Events {
		_, cause, _ := strings.Cut(event.Message, " failed: ")
		switch {
		case last && (event.Message == outcome.Message || cause != "" && strings.Contains(outcome.Message, cause)):
			// The command's result says the same.
		case event.Warning:
			d.Warn(event.Message)
		case event.Reason == intent.ReasonResumed || event.Reason == intent.ReasonRetrying || event.Reason == intent.ReasonKept:
			d.Line(term.Plain, event.Message)
		default:
			d.Detail(term.Plain, event.Message)
		}
	}
	if last {
		return
	}
	var stage []string
	if head := outcome.History.Head(); head != nil && head.Unfinished() {
		stage = append(stage, fmt.Sprintf("%s: %s", head.Journal.Action, head.Journal.ShownPhase()))
	}
	if outcome.TotalObjects > 0 {
		stage = append(stage, fmt.Sprintf("%d/%d ready", outcome.ReadyObjects, outcome.TotalObjects))
	}
	if d.quiet && outcome.Reason == intent.ReasonOtherOperation {
		stage = []string{Queued}
	}
	news, _, _ := strings.Cut(outcome.Message, "\n")
	d.Status(strings.Join(stage, ", "), news)
}

type displayKey struct{}

// Into returns a context that holds a command's Display.
func (d *Display) Into(ctx context.Context) context.Context {
	return context.WithValue(ctx, displayKey{}, d)
}

// From returns the Display that Into has put in a context.
func From(ctx context.Context) *Display {
	return ctx.Value(displayKey{}).(*Display) // the key holds nothing else
}
