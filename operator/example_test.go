package operator_test

import (
	"context"
	"log"
	"os"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/windvane-dev/windvane/examples/django-operator/api"
	"github.com/windvane-dev/windvane/operator"
)

// A whole operator, for a kind with no Go type. Each object's spec is its values.
func Example() {
	mgr, err := ctrl.NewManager(ctrl.GetConfigOrDie(), ctrl.Options{})
	if err != nil {
		log.Fatal(err)
	}
	err = operator.Add(mgr, operator.Controller[*unstructured.Unstructured]{
		Kind:  schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Shop"},
		Chart: "charts/shop",
	})
	if err != nil {
		log.Fatal(err)
	}
	if err := mgr.Start(ctrl.SetupSignalHandler()); err != nil {
		log.Fatal(err)
	}
}

// Values come from the object and from a Secret, whose changes upgrade the release.
func ExampleController_values() {
	_ = operator.Controller[*api.DjangoApp]{
		Chart: "chart",
		Values: func(ctx context.Context, app *api.DjangoApp, reader client.Reader) (any, error) {
			var secret corev1.Secret
			err := reader.Get(ctx, client.ObjectKey{Namespace: app.Namespace, Name: app.Spec.DatabaseSecret}, &secret)
			return map[string]any{
				"image":       app.Spec.Image,
				"databaseURL": string(secret.Data["url"]),            // masked, since it was read from a Secret
				"licence":     operator.Secret(os.Getenv("LICENCE")), // masked, since it is marked
			}, err
		},
	}
}

// Each release acts with the rights of an account beside its object, and can be paused.
func ExampleOptions() {
	_ = operator.Controller[*api.DjangoApp]{
		Chart:   "chart",
		Options: operator.Options{ServiceAccount: "deployer", Wait: true, OnFailure: operator.Rollback},
		OptionsFor: func(app *api.DjangoApp, options *operator.Options) {
			options.Paused = app.Annotations["example.com/paused"] == "true"
		},
	}
}

// A deletion waits for a backup.
func ExampleWait() {
	_ = operator.Controller[*api.DjangoApp]{
		Chart: "chart",
		BeforeUninstall: func(ctx context.Context, app *api.DjangoApp, op operator.Operation) error {
			var backup batchv1.Job
			err := op.Reader.Get(ctx, client.ObjectKey{Namespace: app.Namespace, Name: app.Name + "-backup"}, &backup)
			if client.IgnoreNotFound(err) == nil && backup.Status.Succeeded == 0 {
				return operator.Wait("the backup", time.Minute)
			}
			return err
		},
	}
}
