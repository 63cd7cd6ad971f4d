package main

import (
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"
	"text/tabwriter"
)

// figure names something measured.
type figure string

const (
	installWall       figure = "install, wall (s)"
	upgradeWall       figure = "upgrade, wall (s)"
	installCPU        figure = "install, CPU a release (ms)"
	upgradeCPU        figure = "upgrade, CPU a release (ms)"
	installRequests   figure = "install, requests a release"
	upgradeRequests   figure = "upgrade, requests a release"
	peakMemory        figure = "peak memory (MiB)"
	restartRequests   figure = "restart, requests a release"
	restartWrites     figure = "restart, writes"
	installServerCPU  figure = "install, control plane CPU a release (ms)"
	upgradeServerCPU  figure = "upgrade, control plane CPU a release (ms)"
	idleRequests      figure = "idle, requests"
	changeInRestart   figure = "a change starts, in a restart (s)"
	changeInRollout   figure = "a change starts, in a rollout (s)"
	overtaken         figure = "releases that were still waiting then"
	driftRepair       figure = "drift repair (s)"
	diffWall          figure = "diff (s)"
	doctorWall        figure = "doctor (s)"
	statusWall        figure = "status (s)"
	fleetStatusWall   figure = "status -A (s)"
	fleetSameWall     figure = "diff of a directory, no change (s)"
	fleetDiffWall     figure = "diff of a directory, all changed (s)"
	uninstallRequests figure = "uninstall, requests a release"
	uninstallWall     figure = "uninstall, wall (s)"
)

// result holds the figures that apply to a contender.
type result map[figure]float64

func (r result) String() string {
	var parts []string
	for _, f := range slices.Sorted(maps.Keys(r)) {
		parts = append(parts, fmt.Sprintf("%s %.2f", f, r[f]))
	}
	return strings.Join(parts, "; ")
}

// report prints each contender's medians, and for each of Windvane's how many times more the best peer needs.
func report(out io.Writer, contenders []contender, results map[string][]result) error {
	header := append([]string{""}, names(contenders)...)
	for _, c := range contenders {
		if c.role == subject {
			header = append(header, "best peer / "+c.name)
		}
	}
	rows := []string{strings.Join(header, "\t")}
	for _, f := range []figure{
		installWall, upgradeWall, installCPU, upgradeCPU, installRequests, upgradeRequests, peakMemory, restartRequests, restartWrites,
		installServerCPU, upgradeServerCPU, idleRequests, changeInRestart, changeInRollout, overtaken,
		driftRepair, diffWall, doctorWall, statusWall, fleetStatusWall, fleetSameWall, fleetDiffWall, uninstallWall, uninstallRequests,
	} {
		if slices.ContainsFunc(contenders, func(c contender) bool { return !math.IsNaN(median(f, results[c.name])) }) {
			rows = append(rows, strings.Join(row(f, contenders, results), "\t"))
		}
	}
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	if _, err := fmt.Fprintln(table, strings.Join(rows, "\n")); err != nil {
		return err
	}
	return table.Flush()
}

func row(f figure, contenders []contender, results map[string][]result) []string {
	cells, bestPeer := []string{string(f)}, math.Inf(1)
	for _, c := range contenders {
		value := median(f, results[c.name])
		cells = append(cells, cell("%.2f", value))
		if c.role == peer && value < bestPeer {
			bestPeer = value
		}
	}
	for _, c := range contenders {
		if c.role == subject {
			cells = append(cells, cell("%.1fx", bestPeer/median(f, results[c.name])))
		}
	}
	return cells
}

func cell(format string, value float64) string {
	if math.IsNaN(value) || math.IsInf(value, 0) {
		return "-"
	}
	return fmt.Sprintf(format, value)
}

// median is NaN for a figure that was not measured.
func median(f figure, results []result) float64 {
	var values []float64
	for _, r := range results {
		if value, measured := r[f]; measured {
			values = append(values, value)
		}
	}
	if len(values) == 0 {
		return math.NaN()
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}
