// Django-operator runs a Django site for each DjangoApp, from an embedded Helm chart.
package main

import (
	"context"
	"embed"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/windvane-dev/windvane/examples/django-operator/api"
	"github.com/windvane-dev/windvane/operator"
)

//go:embed all:chart
var files embed.FS

func main() {
	metrics := flag.String("metrics-bind-address", "0", "address of the metrics endpoint; 0 turns it off")
	flag.Parse()
	ctrl.SetLogger(logr.FromSlogHandler(slog.Default().Handler()))
	if err := run(ctrl.SetupSignalHandler(), *metrics); err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, metricsAddress string) error {
	mgr, err := ctrl.NewManager(ctrl.GetConfigOrDie(), ctrl.Options{Metrics: metricsserver.Options{BindAddress: metricsAddress}})
	if err != nil {
		return err
	}
	api.AddToScheme(mgr.GetScheme())
	err = operator.Add(mgr, operator.Controller[*api.DjangoApp]{
		Files: files, Chart: "chart",
		Values: translate,
		After:  noteMigration,
	})
	if err != nil {
		return err
	}
	return mgr.Start(ctx)
}

// values are those of the chart.
type values struct {
	Image       string `json:"image"`
	Replicas    int32  `json:"replicas"`
	DatabaseURL string `json:"databaseURL"`
}

// translate runs again whenever the Secret changes, and the URL is masked wherever the app is spoken of.
func translate(ctx context.Context, app *api.DjangoApp, reader client.Reader) (any, error) {
	var secret corev1.Secret
	err := reader.Get(ctx, client.ObjectKey{Namespace: app.Namespace, Name: app.Spec.DatabaseSecret}, &secret)
	if apierrors.IsNotFound(err) {
		return nil, operator.Wait("the Secret "+app.Spec.DatabaseSecret, time.Minute)
	} else if err != nil {
		return nil, err
	}
	if len(secret.Data["url"]) == 0 {
		return nil, fmt.Errorf(`the Secret %s has no key "url"`, secret.Name)
	}
	return values{Image: app.Spec.Image, Replicas: app.Spec.Replicas, DatabaseURL: string(secret.Data["url"])}, nil
}

func noteMigration(_ context.Context, app *api.DjangoApp, _ operator.Operation) error {
	app.Status.MigratedTo = app.Spec.Image
	return nil
}
