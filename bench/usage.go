package main

import (
	"time"

	"github.com/prometheus/procfs"
)

const (
	sampleInterval = 200 * time.Millisecond
	// ticksPerSecond is the unit of the times in /proc on every Linux.
	ticksPerSecond = 100
	mebibyte       = 1 << 20
)

// processes picks those of a contender.
type processes func(procfs.ProcStat) bool

// inGroup picks a controller and its children.
func inGroup(leader int) processes {
	return func(stat procfs.ProcStat) bool { return stat.PGRP == leader }
}

func (picks processes) each(visit func(procfs.Proc, procfs.ProcStat)) error {
	all, err := procfs.AllProcs()
	for _, p := range all {
		// An error means that the process has ended meanwhile.
		if stat, err := p.Stat(); err == nil && picks(stat) {
			visit(p, stat)
		}
	}
	return err
}

// cpu returns the seconds used by the processes, and by their children that have ended.
func (picks processes) cpu() (float64, error) {
	ticks := 0
	err := picks.each(func(_ procfs.Proc, stat procfs.ProcStat) {
		ticks += int(stat.UTime+stat.STime) + stat.CUTime + stat.CSTime
	})
	return float64(ticks) / ticksPerSecond, err
}

// memory returns the MiB that the processes hold, a page that they share counting once,
// or the highest that any one of them has ever held if that is more.
func (picks processes) memory() (float64, error) {
	var private, mapped, highest uint64
	err := picks.each(func(p procfs.Proc, _ procfs.ProcStat) {
		if status, err := p.NewStatus(); err == nil {
			private += status.RssAnon + status.RssShmem
			// They run the same binary.
			mapped = max(mapped, status.RssFile)
			highest = max(highest, status.VmHWM)
		}
	})
	return float64(max(private+mapped, highest)) / mebibyte, err
}

// withPeakMemory adds the peak of memory during measure to its result.
func (picks processes) withPeakMemory(measure func() (result, error)) (result, error) {
	var (
		r    result
		err  error
		peak float64
	)
	done := make(chan struct{})
	go func() {
		defer close(done)
		r, err = measure()
	}()
	for finished := false; !finished; {
		select {
		case <-done:
			finished = true
		case <-time.After(sampleInterval):
		}
		held, sampleErr := picks.memory()
		if sampleErr != nil {
			<-done
			return nil, sampleErr
		}
		peak = max(peak, held)
	}
	if err != nil {
		return nil, err
	}
	r[peakMemory] = peak
	return r, nil
}
