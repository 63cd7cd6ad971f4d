// Package monitoring tests the chart's alerts and dashboard with promtool. Run it with `make monitoring`.
package monitoring
