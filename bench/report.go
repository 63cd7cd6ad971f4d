package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"text/tabwriter"
)

// figure names something measured, of which less is better.
type figure string

const (
	installWall     figure = "install, wall (s)"
	upgradeWall     figure = "upgrade, wall (s)"
	installCPU      figure = "install, CPU a release (ms)"
	upgradeCPU      figure = "upgrade, CPU a release (ms)"
	installRequests figure = "install, requests a release"
	upgradeRequests figure = "upgrade, requests a release"
	peakMemory      figure = "peak memory (MiB)"
	restartRequests figure = "restart, requests a release"
	restartWrites   figure = "restart, writes a release"
)

// result holds the figures that apply to a contender.
type result map[figure]float64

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
	} {
		rows = append(rows, strings.Join(row(f, contenders, results), "\t"))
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
		cells = append(cells, cell("%.1f", value))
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
