package operator

import (
	"context"
	"io"
	"log"
	"regexp"

	"github.com/windvane-dev/windvane/internal/redact"
	"github.com/windvane-dev/windvane/internal/render"
)

// discreetRenderer keeps values out of Go's standard log, where Helm's merge
// prints those that it cannot place. That log is the program's, so it is
// filtered and not silenced; and before each render, since the program may replace it.
type discreetRenderer struct{ render.Renderer }

func (r discreetRenderer) Render(ctx context.Context, request render.Request) (*render.Result, error) {
	output := log.Writer()
	if _, filtered := output.(valueFilter); !filtered {
		log.SetOutput(valueFilter{output})
	}
	return r.Renderer.Render(ctx, request)
}

var helmWarning = regexp.MustCompile(`(?s)(warning: (?:cannot overwrite table with non table for .*?|destination for .*? is a table\. Ignoring non-table value) \().*\)`)

// valueFilter gets one whole entry with each write.
type valueFilter struct{ next io.Writer }

func (f valueFilter) Write(entry []byte) (int, error) {
	if _, err := f.next.Write(helmWarning.ReplaceAll(entry, []byte("${1}"+redact.Mask+")"))); err != nil {
		return 0, err
	}
	return len(entry), nil
}
