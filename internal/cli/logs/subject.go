package logs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/windvane-dev/windvane/internal/cli/term"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/redact"
)

const (
	// listEvery is for an account that may not watch Pods.
	listEvery = 500 * time.Millisecond
	// lastLines is how long the log of a container that still runs is waited for: it has no end.
	lastLines    = time.Second
	longestError = 500
)

// subject is a hook or a workload whose Pods are followed.
type subject struct {
	choice
	follower *Follower
	ref      kube.Ref
	uid      types.UID
	pods     metav1.ListOptions
	secrets  *redact.Set

	stopWatching, stopReading context.CancelFunc
	reading                   context.Context
	watcher, readers          sync.WaitGroup

	// These are the watcher's, until it has ended.
	logs []*log
	seen map[containerRun]bool
}

// containerRun is one run of a container. Where only crashes count, all runs from one Pod template are alike.
type containerRun struct {
	pod, container string
	restarts       int32
}

// follow begins to read a workload's logs, if any are wanted.
func (f *Follower) follow(w intent.Workload, chosen choice) *subject {
	s := &subject{choice: chosen, follower: f, ref: w.Ref, uid: w.UID, seen: map[containerRun]bool{}}
	var watching context.Context
	s.reading, s.stopReading = context.WithCancel(f.life)
	watching, s.stopWatching = context.WithCancel(s.reading)
	s.pods.LabelSelector = w.Pods
	if w.Ref.Is(kube.Pod) {
		s.pods.FieldSelector = fields.OneTermEqualSelector("metadata.name", w.Ref.Name).String()
	}
	if !chosen.wantsAny() || (w.Pods == "" && !w.Ref.Is(kube.Pod)) {
		return s
	}
	secrets, err := w.Secrets()
	if err != nil {
		f.warnUnread("it is not known what to mask: " + secrets.WaryMessage(err.Error(), longestError))
		return s
	}
	s.secrets = secrets
	s.watcher.Go(func() { s.watch(watching) })
	return s
}

func (s *subject) watch(ctx context.Context) {
	for {
		version, err := s.list(ctx)
		if apierrors.IsForbidden(err) {
			s.warn(ctx, err)
			return
		} else if err == nil {
			s.watchFrom(ctx, version)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(listEvery):
		}
	}
}

func (s *subject) list(ctx context.Context) (resourceVersion string, err error) {
	pods, err := s.follower.core.Pods(s.ref.Namespace).List(ctx, s.pods)
	if err != nil {
		return "", err
	}
	slices.SortStableFunc(pods.Items, func(a, b corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	for i := range pods.Items {
		s.see(&pods.Items[i])
	}
	return pods.ResourceVersion, nil
}

// watchFrom returns when the watch ends, or cannot be had. The next listing makes up for either.
func (s *subject) watchFrom(ctx context.Context, resourceVersion string) {
	options := s.pods
	options.ResourceVersion = resourceVersion
	events, err := s.follower.core.Pods(s.ref.Namespace).Watch(ctx, options)
	if err != nil {
		return
	}
	defer events.Stop()
	for event := range events.ResultChan() {
		if pod, ok := event.Object.(*corev1.Pod); ok && event.Type != watch.Deleted {
			s.see(pod)
		}
	}
}

// see begins to read each run of a Pod's containers that is wanted and new.
func (s *subject) see(pod *corev1.Pod) {
	if s.ref.Is(kube.Pod) && pod.UID != s.uid {
		return
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		run, state := containerRun{pod.Name, status.Name, status.RestartCount}, status.State
		if last := status.LastTerminationState.Terminated; last != nil && (!s.crashes || (last.ExitCode != 0 && !status.Ready)) {
			earlier := run
			if state.Waiting == nil { // a restart is counted when it begins
				earlier.restarts--
			}
			s.read(pod, earlier, corev1.PodLogOptions{Previous: true})
		}
		crashed := state.Terminated != nil && state.Terminated.ExitCode != 0
		if crashed || (!s.crashes && (state.Running != nil || state.Terminated != nil)) {
			s.read(pod, run, corev1.PodLogOptions{Follow: state.Running != nil})
		}
		if !s.crashes {
			s.noteState(run, state)
		}
	}
}

func (s *subject) read(pod *corev1.Pod, run containerRun, options corev1.PodLogOptions) {
	key := run
	if s.crashes {
		if pod.DeletionTimestamp != nil { // how it exits when told to stop is no crash
			return
		}
		key = containerRun{pod: cmp.Or(pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey], pod.Labels[appsv1.ControllerRevisionHashLabelKey]), container: run.container}
		s.forgetGoneCrashes()
	}
	if s.seen[key] || len(s.seen) > s.most {
		return
	}
	s.seen[key] = true
	if len(s.seen) > s.most {
		return
	}
	options.Container = run.container
	l := &log{subject: s, pod: pod, run: run, key: key, options: options, done: make(chan struct{})}
	s.logs = append(s.logs, l)
	s.readers.Go(func() {
		defer close(l.done)
		l.err = l.read(s.reading)
		s.warn(s.reading, l.err)
		if s.crashes {
			l.showTail()
		}
	})
}

// forgetGoneCrashes lets another crash be read in place of one whose log was gone.
func (s *subject) forgetGoneCrashes() {
	s.logs = slices.DeleteFunc(s.logs, func(l *log) bool {
		gone := l.wasGone()
		if gone {
			delete(s.seen, l.key)
		}
		return gone
	})
}

func (s *subject) noteState(run containerRun, state corev1.ContainerState) {
	for _, l := range s.logs {
		if l.run.pod == run.pod && l.run.container == run.container {
			l.running = l.run == run && state.Running != nil
		}
	}
}

func (s *subject) warn(ctx context.Context, err error) {
	switch {
	case err == nil || ctx.Err() != nil:
	case apierrors.IsForbidden(err):
		s.follower.warnDenied(s.secrets.Message(err.Error(), longestError))
	default:
		s.follower.warnUnread(s.secrets.Message(err.Error(), longestError))
	}
}

// finish takes a last look at the Pods, reads their logs until ctx ends, and shows those that are wanted.
func (s *subject) finish(ctx context.Context, failed bool) {
	wanted := s.secrets != nil && (s.crashes || (failed && s.onFailure) || (!failed && s.onSuccess))
	s.stopWatching()
	s.watcher.Wait()
	if wanted {
		for _, l := range s.logs {
			l.running = false // the log of a Pod that has gone comes to its end
		}
		_, err := s.list(ctx)
		s.warn(ctx, err)
		s.awaitLogs(ctx)
	}
	s.stop()
	if !wanted {
		return
	}
	for _, l := range s.logs {
		l.showTail()
	}
	if len(s.seen) > s.most {
		s.follower.display.Line(term.Faint, fmt.Sprintf("Only the first %d logs of %s were read.", s.most, s.ref))
	}
}

func (s *subject) awaitLogs(ctx context.Context) {
	briefly, cancel := context.WithTimeout(ctx, lastLines)
	defer cancel()
	for _, l := range s.logs {
		limit := ctx
		if l.running {
			limit = briefly
		}
		select {
		case <-l.done:
		case <-limit.Done():
			if errors.Is(ctx.Err(), context.DeadlineExceeded) {
				s.follower.warnUnread(fmt.Sprintf("that of Pod %s/%s did not end within %s.", l.pod.Namespace, l.pod.Name, patience))
			}
		}
	}
}

func (s *subject) stop() {
	s.stopReading()
	s.watcher.Wait()
	s.readers.Wait()
}
