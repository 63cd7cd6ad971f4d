package render

import (
	"os"
	"runtime/debug"
	"runtime/metrics"
	"syscall"
	"time"
)

// limits are what one render may take in a child.
type limits struct {
	// cpu is processor time, so that a busy or frozen machine never makes a good chart look bad.
	cpu    time.Duration
	memory int64
}

func (l limits) apply() error {
	// Garbage alone must not reach the limit, and a stack is copied to one of twice its size.
	debug.SetMemoryLimit(l.memory / 4 * 3)
	debug.SetMaxStack(int(l.memory / 4))
	return limitAddressSpace(l.memory)
}

// watch ends the process if the render passes a limit or the parent dies, until stop is called. An ordinary render
// ends before the first look.
func (l limits) watch(parent int) (stop func()) {
	const interval = 20 * time.Millisecond
	began, done := cpuTime(), make(chan struct{})
	timer := time.AfterFunc(interval, func() {
		for {
			l.enforce(began, parent)
			select {
			case <-done:
				return
			case <-time.After(interval):
			}
		}
	})
	return func() {
		timer.Stop()
		close(done)
	}
}

func (l limits) enforce(began time.Duration, parent int) {
	switch {
	case os.Getppid() != parent:
		os.Exit(exitBroken)
	case memoryInUse() > l.memory:
		os.Exit(exitOverMemory)
	case cpuTime()-began > l.cpu:
		os.Exit(exitOverTime)
	}
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		os.Exit(exitBroken)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func memoryInUse() int64 {
	samples := []metrics.Sample{
		{Name: "/memory/classes/total:bytes"},
		{Name: "/memory/classes/heap/released:bytes"},
		{Name: "/memory/classes/heap/free:bytes"},
	}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64() - samples[1].Value.Uint64() - samples[2].Value.Uint64())
}
