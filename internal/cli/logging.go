package cli

import (
	"fmt"
	"log/slog"
	"os"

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
	switch options := (&slog.HandlerOptions{Level: level}); o.encoding {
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
