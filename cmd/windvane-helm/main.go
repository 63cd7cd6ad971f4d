// Windvane-helm is Helm's command line, with install, upgrade, rollback and uninstall run by Windvane's engine.
package main

import (
	"os"

	"github.com/windvane-dev/windvane/internal/cli/dropin"
	"github.com/windvane-dev/windvane/internal/render"
)

func main() {
	render.ServeChild()
	os.Exit(dropin.Main())
}
