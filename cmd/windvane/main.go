// Windvane runs Helm releases on Kubernetes, and resumes them where they were interrupted.
package main

import (
	"os"

	"github.com/windvane-dev/windvane/internal/cli"
	"github.com/windvane-dev/windvane/internal/render"
)

func main() {
	cli.PaceCollector()
	render.ServeChild()
	os.Exit(cli.Main())
}
