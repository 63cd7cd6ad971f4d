package progress

import (
	"bufio"
	"context"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/windvane-dev/windvane/internal/cli/term"
	"github.com/windvane-dev/windvane/internal/kube"
)

const (
	podsEvery = 500 * time.Millisecond
	// lastLines is how long the end of a log is waited for once the command is done.
	lastLines = time.Second
	// longestLine is where a line of a log is broken.
	longestLine = 16 << 10
)

// HookLogs shows the logs of running hooks, on a terminal only: they can hold
// secrets, and other output is often kept. Logs that cannot be had are no failure.
type HookLogs struct {
	display *Display
	pods    coreclient.PodsGetter

	hook      kube.Ref
	stopLooks context.CancelFunc
	closed    chan struct{}
	followers sync.WaitGroup
}

// HookLogs returns a follower of hooks, which must be closed.
func (d *Display) HookLogs(pods coreclient.PodsGetter) *HookLogs {
	return &HookLogs{display: d, pods: pods, stopLooks: func() {}, closed: make(chan struct{})}
}

// Follow turns to a hook's Job or Pod, or with nil to none.
func (l *HookLogs) Follow(ctx context.Context, hook *kube.Ref) {
	if !l.display.out.Terminal || (hook != nil && *hook == l.hook) {
		return
	}
	l.stopLooks()
	if l.hook = (kube.Ref{}); hook == nil {
		return
	}
	looking, stop := context.WithCancel(ctx)
	l.hook, l.stopLooks = *hook, stop
	l.display.Line(term.Plain, "Running the hook "+hook.String()+".")
	l.followers.Go(func() { l.follow(ctx, looking.Done(), *hook) })
}

// Close waits a moment for the logs' last lines.
func (l *HookLogs) Close() {
	l.stopLooks()
	time.AfterFunc(lastLines, func() { close(l.closed) })
	l.followers.Wait()
}

// follow streams each run of each of the hook's containers. It looks once more after the hook has ended.
func (l *HookLogs) follow(ctx context.Context, ended <-chan struct{}, hook kube.Ref) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-l.closed:
			cancel()
		case <-ctx.Done():
		}
	}()
	var streams sync.WaitGroup
	defer streams.Wait()
	shown := map[containerRun]bool{}
	for last := false; ; {
		runs, err := l.containerRuns(ctx, hook)
		for _, run := range runs {
			if !shown[run] {
				shown[run] = true
				streams.Go(func() { l.stream(ctx, hook.Namespace, run) })
			}
		}
		if last || apierrors.IsForbidden(err) {
			return
		}
		select {
		case <-ended:
			last = true
		case <-time.After(podsEvery):
		}
	}
}

type containerRun struct {
	pod, container string
	restarts       int32
}

func (l *HookLogs) containerRuns(ctx context.Context, hook kube.Ref) ([]containerRun, error) {
	options := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", hook.Name).String()}
	if hook.Is(kube.Job) {
		options = metav1.ListOptions{LabelSelector: labels.Set{"job-name": hook.Name}.String()}
	}
	pods, err := l.pods.Pods(hook.Namespace).List(ctx, options)
	if err != nil {
		return nil, err
	}
	var runs []containerRun
	for i := range pods.Items {
		pod := &pods.Items[i]
		for _, status := range append(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses...) {
			if status.State.Waiting == nil && pod.DeletionTimestamp == nil {
				runs = append(runs, containerRun{pod.Name, status.Name, status.RestartCount})
			}
		}
	}
	return runs, nil
}

func (l *HookLogs) stream(ctx context.Context, namespace string, run containerRun) {
	log, err := l.pods.Pods(namespace).GetLogs(run.pod, &corev1.PodLogOptions{Container: run.container, Follow: true}).Stream(ctx)
	if err != nil {
		return
	}
	defer log.Close()
	for lines := bufio.NewReaderSize(log, longestLine); ; {
		line, _, err := lines.ReadLine()
		if err != nil {
			return
		}
		l.display.Line(term.Faint, "  "+run.container+" | "+strings.ToValidUTF8(string(line), "?"))
	}
}
