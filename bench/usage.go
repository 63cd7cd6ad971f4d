package main

import (
	"errors"
	"os"
	"slices"
	"strings"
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

// inGroups picks controllers and their children.
func inGroups(leaders []int) processes {
	return func(stat procfs.ProcStat) bool { return slices.Contains(leaders, stat.PGRP) }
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

// controlPlane picks the sandbox's programs.
func controlPlane(stat procfs.ProcStat) bool {
	return stat.PPID == os.Getpid() && (stat.Comm == "etcd" || strings.HasPrefix(stat.Comm, "kube-"))
}

// memory returns the MiB that the processes hold, as the sum of their proportional set sizes:
// the binary's resident pages count, and count once if parent and child share them.
func (picks processes) memory() (float64, error) {
	var held uint64
	err := picks.each(func(p procfs.Proc, _ procfs.ProcStat) {
		if rollup, err := p.ProcSMapsRollup(); err == nil {
			held += rollup.Pss
		}
	})
	return float64(held) / mebibyte, err
}

// peakMemory returns the highest sample of memory while run runs.
func (picks processes) peakMemory(run func() error) (peak float64, err error) {
	done := make(chan error, 1)
	go func() { done <- run() }()
	for {
		select {
		case err := <-done:
			return peak, err
		case <-time.After(sampleInterval):
		}
		held, err := picks.memory()
		if err != nil {
			return 0, errors.Join(err, <-done)
		}
		peak = max(peak, held)
	}
}
