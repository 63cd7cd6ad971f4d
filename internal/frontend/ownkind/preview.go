package ownkind

import (
	"context"
	"errors"
	"strings"

	"github.com/windvane-dev/windvane/internal/controller"
	"github.com/windvane-dev/windvane/internal/kube"
)

// ForPreview returns the front end of a kind for a controller.Previewer.
func ForPreview(config Config, client *kube.Client) controller.FrontEnd {
	return previewing{&frontEnd{config: config, own: client}}
}

type previewing struct{ *frontEnd }

// Translate returns the error that the controller leaves for Step to report.
func (p previewing) Translate(ctx context.Context, pass *controller.Pass) error {
	err := p.frontEnd.Translate(ctx, pass)
	if verdict := controller.Remember[memory](pass).untranslated; verdict != nil {
		return errors.New(strings.TrimSuffix(verdict.Message, "."))
	}
	return err
}
