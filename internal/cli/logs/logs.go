// Package logs shows the logs of an operation's hooks and crashing Pods. It reads them
// while they run, since a Job, a TTL or a delete policy may remove a Pod as soon as it has failed.
// A log that cannot be had is no failure.
package logs

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/windvane-dev/windvane/internal/cli/progress"
	"github.com/windvane-dev/windvane/internal/cli/term"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/kube"
)

const (
	// mostWorkloads is how many unready workloads are watched at once.
	mostWorkloads = 8
	// mostHookLogs and mostWorkloadLogs are how many runs of containers are read, of one hook and of one workload.
	mostHookLogs     = 16
	mostWorkloadLogs = 4
	// mostLive is how many bytes a command shows as they come. After that, it shows the end of each log.
	mostLive = 2 << 20
	// patience is how long an operation waits for logs. It is well under the life of a command's heartbeat.
	patience = 10 * time.Second
)

// Mode is the value of --logs. Without one, hooks' logs go to a terminal, and elsewhere only if their chart asks.
type Mode string

// The modes.
const (
	All    Mode = "all"
	Failed Mode = "failed"
	None   Mode = "none"
)

func (m *Mode) String() string { return string(*m) }

// Type names the value in a command's help.
func (*Mode) Type() string { return "which" }

// Set takes the flag's value.
func (m *Mode) Set(value string) error {
	if !slices.Contains([]Mode{All, Failed, None}, Mode(value)) {
		return errors.New("it must be all, failed or none")
	}
	*m = Mode(value)
	return nil
}

// Follower is an intent.Witness. Its methods are for one goroutine.
type Follower struct {
	mode    Mode
	display *progress.Display
	core    coreclient.CoreV1Interface
	// life outlasts an interruption, after which a command may still roll back.
	life context.Context

	hooks, workloads map[types.UID]*subject
	ended            map[types.UID]bool
	missed           bool

	shownLive              atomic.Int64
	saidDenied, saidUnread sync.Once
}

// NewFollower returns a Follower, which must be closed.
func NewFollower(ctx context.Context, mode Mode, display *progress.Display, core coreclient.CoreV1Interface) *Follower {
	return &Follower{
		mode: mode, display: display, core: core, life: context.WithoutCancel(ctx),
		hooks: map[types.UID]*subject{}, workloads: map[types.UID]*subject{}, ended: map[types.UID]bool{},
	}
}

// choice says which of a subject's logs are shown, and when.
type choice struct {
	// live shows them as they come, and onSuccess and onFailure their ends once there is an outcome.
	live, onSuccess, onFailure bool
	// crashes shows the end of a container's log once it has crashed.
	crashes bool
	most    int
}

func (c choice) wantsAny() bool { return c.live || c.onSuccess || c.onFailure || c.crashes }

func (f *Follower) hookChoice(hook intent.Workload) choice {
	switch {
	case f.mode == None:
		return choice{}
	case f.mode == All, f.mode != Failed && f.display.Terminal():
		return choice{live: true, onSuccess: true, onFailure: true, most: mostHookLogs}
	}
	return choice{onSuccess: hook.Output.OnSuccess, onFailure: hook.Output.OnFailure || f.mode == Failed, most: mostHookLogs}
}

func (f *Follower) workloadChoice(workload intent.Workload) choice {
	switch {
	case f.mode != All && f.mode != Failed:
		return choice{}
	case workload.Ref.Is(kube.Job): // it may remove a Pod that has never crashed
		return choice{onFailure: true, most: mostWorkloadLogs}
	}
	return choice{crashes: true, most: mostWorkloadLogs}
}

// Running begins to read a hook's logs.
func (f *Follower) Running(hook intent.Workload) {
	if f.hooks[hook.UID] != nil || f.ended[hook.UID] {
		return
	}
	chosen := f.hookChoice(hook)
	if chosen.live {
		f.display.Line(term.Plain, "Running the hook "+hook.Ref.String()+".")
	}
	f.hooks[hook.UID] = f.follow(hook, chosen)
}

// Ended reads what is left of a hook's logs, and shows them if they are wanted.
func (f *Follower) Ended(ctx context.Context, hook intent.Workload, failed bool) {
	if f.ended[hook.UID] {
		return
	}
	f.Running(hook)
	f.finish(ctx, f.hooks, failed, hook.UID)
}

// Unready watches these workloads for crashes, and no others.
func (f *Follower) Unready(workloads []intent.Workload) {
	for uid, s := range f.workloads {
		if !slices.ContainsFunc(workloads, func(w intent.Workload) bool { return w.UID == uid }) {
			s.stop()
			delete(f.workloads, uid)
		}
	}
	for _, workload := range workloads {
		if f.workloads[workload.UID] == nil && !f.ended[workload.UID] && len(f.workloads) < mostWorkloads {
			f.workloads[workload.UID] = f.follow(workload, f.workloadChoice(workload))
		}
	}
}

// Failed reads what is left of all that has had no outcome, and shows it if it is wanted.
func (f *Follower) Failed(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for _, subjects := range []map[types.UID]*subject{f.hooks, f.workloads} {
		f.finish(ctx, subjects, true, slices.Sorted(maps.Keys(subjects))...)
	}
}

func (f *Follower) finish(ctx context.Context, subjects map[types.UID]*subject, failed bool, uids ...types.UID) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for _, uid := range uids {
		s := subjects[uid]
		s.finish(ctx, failed)
		f.missed = f.missed || (failed && s.ref.RunsOnce() && !s.onFailure && !s.crashes)
		f.ended[uid] = true
		delete(subjects, uid)
	}
}

// Missed reports whether a Job or Pod has failed whose logs were not asked for.
func (f *Follower) Missed() bool { return f.missed }

// Close ends all reading.
func (f *Follower) Close() {
	for _, s := range slices.Concat(slices.Collect(maps.Values(f.hooks)), slices.Collect(maps.Values(f.workloads))) {
		s.stop()
	}
}

// warnDenied and warnUnread each speak once for a command. cause must be masked.
func (f *Follower) warnDenied(cause string) {
	f.saidDenied.Do(func() {
		f.display.Warn("Logs are not shown without the rights to list pods and to get pods/log: " + cause)
	})
}

func (f *Follower) warnUnread(cause string) {
	f.saidUnread.Do(func() { f.display.Warn("Could not read a log: " + cause) })
}
