package cli

import (
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/go-logr/logr"
	"github.com/spf13/pflag"
	"k8s.io/klog/v2"
	crlog "sigs.k8s.io/controller-runtime/pkg/log"
)

// loggingOptions say how the controller logs.
type loggingOptions struct {
	level, encoding string
}

func (o *loggingOptions) bind(flags *pflag.FlagSet) {
	flags.StringVar(&o.level, "log-level", "info", "debug, info or error")
	flags.StringVar(&o.encoding, "log-encoding", "json", "json or console")
}

// install returns the logger, and makes it that of the Kubernetes libraries too.
func (o *loggingOptions) install() (logr.Logger, error) {
	// No level goes deep enough for client-go to print the bodies of requests.
	level, known := map[string]slog.Level{"trace": slog.LevelDebug, "debug": slog.LevelDebug, "info": slog.LevelInfo, "error": slog.LevelError}[o.level]
	if !known {
		return logr.Logger{}, fmt.Errorf("--log-level is %q, and not debug, info or error", o.level)
	}
	var handler slog.Handler
	options := &slog.HandlerOptions{Level: level, ReplaceAttr: asZap}
	switch o.encoding {
	case "json":
		handler = slog.NewJSONHandler(os.Stderr, options)
	case "console":
		handler = slog.NewTextHandler(os.Stderr, options)
	default:
		return logr.Logger{}, fmt.Errorf("--log-encoding is %q, and not json or console", o.encoding)
	}
	log := logr.FromSlogHandler(handler)
	crlog.SetLogger(log)
	klog.SetLogger(log)
	return log, nil
}

// asZap spells the time and level as the controllers that Windvane replaces do.
func asZap(_ []string, attr slog.Attr) slog.Attr {
	if level, ok := attr.Value.Any().(slog.Level); ok && attr.Key == slog.LevelKey {
		if level < slog.LevelInfo {
			level = slog.LevelDebug // logr's verbosities lie between the two
		}
		return slog.String(slog.LevelKey, strings.ToLower(level.String()))
	} else if attr.Key == slog.TimeKey {
		attr.Key = "ts"
	}
	return attr
}
