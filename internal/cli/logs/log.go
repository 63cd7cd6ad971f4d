package logs

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/retry"

	"github.com/windvane-dev/windvane/internal/cli/term"
	"github.com/windvane-dev/windvane/internal/redact"
)

const (
	// backlog is how many lines are asked for of what a container has written already.
	backlog = 10_000
	// tailLines and tailBytes bound the end of a log that is kept to be shown.
	tailLines = 200
	tailBytes = 64 << 10
	// longestLine is where a line is cut. A secret that the cut goes through is not found, so cutMargin more goes after masking.
	longestLine = 16 << 10
	cutMargin   = 2 << 10
	// noticeLength is enough of a log to tell it from a goneNotice.
	noticeLength = 64
)

// goneNotice is how a kubelet begins its answer, with the status 200, for a container that it has just removed.
var goneNotice = regexp.MustCompile(`^(unable to retrieve container logs for |failed to try resolving symlinks in path )`)

var errGone = errors.New("the node has removed its container")

// log is the output of one run of a container.
type log struct {
	subject *subject
	pod     *corev1.Pod
	run     containerRun
	// key is the log's entry in the subject's seen.
	key     containerRun
	options corev1.PodLogOptions
	// running is the watcher's. It says that the container was last seen running.
	running bool
	done    chan struct{}
	// err is why the log could not be read, once done is closed.
	err error

	secrets *redact.Set
	// tail holds the last lines that have not been shown, and dropped counts those before them.
	tail              []line
	tailSize, dropped int
	titled            bool
}

type line struct {
	text string
	cut  bool
}

func (l *log) read(ctx context.Context) error {
	stream, err := l.open(ctx)
	if err != nil {
		return err
	}
	defer stream.Close()
	if l.secrets, err = secretsOf(ctx, l.subject.follower.core, l.pod, l.subject.secrets); err != nil {
		return err
	}
	for reader := bufio.NewReaderSize(stream, longestLine); ; {
		lines, err := readLines(reader)
		l.take(lines)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// open tries again, since a node may not serve a log at the moment when its container starts or restarts.
func (l *log) open(ctx context.Context) (stream io.ReadCloser, err error) {
	options, backoff := l.options, retry.DefaultRetry
	options.TailLines, backoff.Duration = new(int64(backlog)), 200*time.Millisecond
	passes := func(err error) bool {
		return !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err) && ctx.Err() == nil
	}
	err = retry.OnError(backoff, passes, func() error {
		stream, err = l.subject.follower.core.Pods(l.pod.Namespace).GetLogs(l.pod.Name, &options).Stream(ctx)
		if err == nil && !options.Follow { // a running container may write nothing for a long time
			stream, err = unlessGone(stream)
		}
		return err
	})
	if stream == nil && err == nil { // OnError swallows the end of a context
		err = ctx.Err()
	}
	return stream, err
}

// unlessGone returns the whole stream, unless it holds a goneNotice in place of a log.
func unlessGone(stream io.ReadCloser) (io.ReadCloser, error) {
	reader := bufio.NewReader(stream)
	start, err := reader.Peek(noticeLength)
	if goneNotice.Match(start) {
		err = errGone
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, errors.Join(err, stream.Close())
	}
	return struct {
		io.Reader
		io.Closer
	}{reader, stream}, nil
}

// wasGone reports whether reading has ended with errGone.
func (l *log) wasGone() bool {
	select {
	case <-l.done:
		return errors.Is(l.err, errGone)
	default:
		return false
	}
}

// readLines waits for one line, and adds those that have come with it: masking many costs as much as one.
// It drops a line that an error has broken off, which may end in half a secret.
func readLines(reader *bufio.Reader) (lines []line, err error) {
	for {
		text, err := reader.ReadSlice('\n')
		next := line{text: strings.TrimRight(string(text), "\r\n")}
		for errors.Is(err, bufio.ErrBufferFull) {
			_, err = reader.ReadSlice('\n')
			next.cut = true
		}
		if err == nil || (errors.Is(err, io.EOF) && next.text != "") {
			lines = append(lines, next)
		}
		if waiting, _ := reader.Peek(reader.Buffered()); err != nil || !bytes.Contains(waiting, []byte("\n")) {
			return lines, err
		}
	}
}

// cost is what a line takes of the output, with its prefix.
func (l *log) cost(next line) int { return len(next.text) + len(l.run.container) + len("   | \n") }

// take shows lines at once while the command may, and otherwise keeps the last of them.
func (l *log) take(lines []line) {
	size := 0
	for _, next := range lines {
		size += l.cost(next)
	}
	if l.subject.live && l.subject.follower.shownLive.Add(int64(size)) <= mostLive {
		l.show(lines)
		return
	}
	l.tail, l.tailSize = append(l.tail, lines...), l.tailSize+size
	for len(l.tail) > tailLines || l.tailSize > tailBytes {
		l.tail, l.tailSize, l.dropped = l.tail[1:], l.tailSize-l.cost(l.tail[0]), l.dropped+1
	}
}

func (l *log) showTail() {
	l.show(l.tail)
	l.tail = nil
}

// show writes lines in one piece, so that those of other logs do not come between.
func (l *log) show(lines []line) {
	if len(lines) == 0 {
		return
	}
	var out []string
	if !l.titled {
		l.titled, out = true, append(out, l.title())
	}
	if l.dropped > 0 {
		out = append(out, fmt.Sprintf("  (%d lines of container %s are left out)", l.dropped, l.run.container))
	}
	texts := make([]string, len(lines))
	for i, next := range lines {
		texts[i] = next.text
	}
	for i, text := range l.secrets.ApplyAll(texts) {
		if lines[i].cut {
			text = text[:max(len(text)-cutMargin, 0)] + "…"
		}
		out = append(out, "  "+l.run.container+" | "+strings.ToValidUTF8(text, "?"))
	}
	l.subject.follower.display.Line(term.Faint, strings.Join(out, "\n"))
}

func (l *log) title() string {
	title := fmt.Sprintf("Log of Pod %s/%s, container %s", l.pod.Namespace, l.pod.Name, l.run.container)
	if l.run.restarts > 0 {
		title += fmt.Sprintf(", restart %d", l.run.restarts)
	}
	if l.subject.crashes {
		title += ", which has crashed"
	}
	return title + ":"
}
