// Command library is the benchmark's operator built on the Go library. Its argument is the chart's directory.
package main

import (
	"log"
	"log/slog"
	"os"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/windvane-dev/windvane/operator"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: library CHART")
	}
	ctrl.SetLogger(logr.FromSlogHandler(slog.Default().Handler()))
	mgr, err := ctrl.NewManager(ctrl.GetConfigOrDie(), ctrl.Options{Metrics: server.Options{BindAddress: "0"}})
	if err != nil {
		log.Fatal(err)
	}
	app := schema.GroupVersionKind{Group: "bench.windvane.dev", Version: "v1", Kind: "App"}
	if err := operator.Add(mgr, operator.Controller[*unstructured.Unstructured]{Kind: app, Chart: os.Args[1]}); err != nil {
		log.Fatal(err)
	}
	if err := mgr.Start(ctrl.SetupSignalHandler()); err != nil {
		log.Fatal(err)
	}
}
