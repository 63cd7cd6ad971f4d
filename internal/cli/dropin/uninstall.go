package dropin

import (
	"errors"
	"fmt"

	"helm.sh/helm/v4/pkg/storage/driver"

	"github.com/windvane-dev/windvane/internal/cli"
	"github.com/windvane-dev/windvane/internal/cli/subject"
)

func newUninstall() operation {
	uninstall := cli.NewUninstall()
	return operation{own: uninstall.Embedded, run: func(c *call) error {
		for _, name := range c.args {
			kept, err := uninstall.Run(c.cmd.Context(), name)
			if errors.Is(err, subject.ErrNotFound) {
				return fmt.Errorf("uninstall: Release not loaded: %s: %w", name, driver.ErrReleaseNotFound)
			} else if err != nil {
				return err
			}
			if len(kept) > 0 {
				c.say("These resources were kept due to the resource policy:")
				for _, ref := range kept {
					c.say("[%s] %s", ref.Kind, ref.Name)
				}
				c.say("")
			}
			c.say("release %q uninstalled", name)
		}
		return nil
	}}
}
