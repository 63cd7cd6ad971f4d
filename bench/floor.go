package main

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/restmapper"

	"github.com/windvane-dev/windvane/internal/sandbox"
)

// floorClient sends only the writes that any operator's release needs: its object, finalizer and status,
// the record, and the chart's objects that change. It renders and installs CRDs beforehand,
// and runs no hooks.
type floorClient struct {
	*trial
	client  dynamic.Interface
	records typedcorev1.SecretInterface
	// objects and payloads are rendered for the first release. The others get them with the name replaced.
	objects  map[revision][]floorObject
	payloads map[revision][]byte
}

type floorObject struct {
	client dynamic.ResourceInterface
	name   string
	json   string
}

func runFloor(ctx context.Context, t *trial) error {
	f := &floorClient{trial: t, objects: map[revision][]floorObject{}, payloads: map[revision][]byte{}}
	if err := f.prepare(ctx); err != nil {
		return err
	}
	return t.measure(ctx, func(ctx context.Context, r revision) error {
		return t.forEachRelease(ctx, func(ctx context.Context, name string) error { return f.deploy(ctx, name, r) })
	}, func() (float64, error) { return math.NaN(), nil })
}

func (f *floorClient) prepare(ctx context.Context) error {
	f.config.ContentType = runtime.ContentTypeProtobuf
	typed, err := kubernetes.NewForConfig(f.config)
	if err != nil {
		return err
	}
	f.records = typed.CoreV1().Secrets(namespace)
	if f.client, err = dynamic.NewForConfig(f.config); err != nil {
		return err
	}
	crds, err := f.helm(ctx, "", "show", "crds", f.chartDir)
	if err != nil {
		return err
	}
	if err := f.InstallCRDs(ctx, appKind().crd()+"---\n"+crds); err != nil {
		return err
	}
	if err := errors.Join(f.render(ctx, install), f.render(ctx, upgrade)); err != nil {
		return err
	}
	f.objects[upgrade] = slices.DeleteFunc(f.objects[upgrade], func(o floorObject) bool {
		return slices.ContainsFunc(f.objects[install], func(old floorObject) bool { return old.json == o.json })
	})
	return nil
}

func (f *floorClient) helm(ctx context.Context, input string, args ...string) (string, error) {
	helm, err := sandbox.Tool("helm4")
	if err != nil {
		return "", err
	}
	cmd := f.Command(ctx, helm, args...)
	cmd.Stdin = strings.NewReader(input)
	return sandbox.Output(cmd)
}

func (f *floorClient) render(ctx context.Context, r revision) error {
	record, err := f.helm(ctx, f.values(r), "install", releaseName(0), f.chartDir, "--dry-run=server", "--values=-", "--output=json")
	if err != nil {
		return err
	}
	var release struct{ Manifest string }
	if err := json.Unmarshal([]byte(record), &release); err != nil {
		return fmt.Errorf("reading Helm's dry run: %w", err)
	}
	if f.payloads[r], err = encodeRecord(record); err != nil {
		return err
	}
	f.objects[r], err = f.split(release.Manifest)
	return err
}

func (f *floorClient) split(manifest string) ([]floorObject, error) {
	mapper := restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(f.Client.Discovery()))
	decoder := utilyaml.NewYAMLToJSONDecoder(strings.NewReader(manifest))
	var objects []floorObject
	for {
		var object unstructured.Unstructured
		switch err := decoder.Decode(&object.Object); {
		case errors.Is(err, io.EOF):
			return objects, nil
		case err != nil:
			return nil, err
		case len(object.Object) == 0:
			continue
		}
		gvk := object.GroupVersionKind()
		mapping, err := mapper.RESTMapping(gvk.GroupKind(), gvk.Version)
		if err != nil {
			return nil, err
		}
		in := ""
		if mapping.Scope.Name() == meta.RESTScopeNameNamespace {
			in = cmp.Or(object.GetNamespace(), namespace)
		}
		data, err := object.MarshalJSON()
		if err != nil {
			return nil, err
		}
		objects = append(objects, floorObject{f.client.Resource(mapping.Resource).Namespace(in), object.GetName(), string(data)})
	}
}

func encodeRecord(record string) ([]byte, error) {
	var zipped bytes.Buffer
	writer := gzip.NewWriter(&zipped)
	_, err := io.WriteString(writer, record)
	err = errors.Join(err, writer.Close())
	return base64.StdEncoding.AppendEncode(nil, zipped.Bytes()), err
}

func (f *floorClient) deploy(ctx context.Context, name string, r revision) error {
	if err := f.claim(ctx, name, r); err != nil {
		return err
	}
	if _, err := f.records.Create(ctx, f.record(name, r, "pending"), metav1.CreateOptions{}); err != nil {
		return err
	}
	rename := strings.NewReplacer(releaseName(0), name)
	for _, o := range f.objects[r] {
		if err := applyTo(ctx, o.client, rename.Replace(o.name), []byte(rename.Replace(o.json))); err != nil {
			return err
		}
	}
	if _, err := f.records.Update(ctx, f.record(name, r, "deployed"), metav1.UpdateOptions{}); err != nil {
		return err
	}
	if r == upgrade {
		if _, err := f.records.Update(ctx, f.record(name, install, "superseded"), metav1.UpdateOptions{}); err != nil {
			return err
		}
	}
	return appKind().apply(ctx, f.client, name, "", "status", fmt.Sprintf("{observedGeneration: %d}", r))
}

// claim writes the release's object, and gives a new one its finalizer.
func (f *floorClient) claim(ctx context.Context, name string, r revision) error {
	app := appKind()
	if err := app.apply(ctx, f.client, name, "", "spec", f.values(r)); err != nil || r == upgrade {
		return err
	}
	finalizer := []byte(`{"metadata": {"finalizers": ["bench.windvane.dev/uninstall"]}}`)
	_, err := f.client.Resource(app.resource).Namespace(namespace).Patch(ctx, name, types.MergePatchType, finalizer, metav1.PatchOptions{})
	return err
}

func (f *floorClient) record(name string, r revision, status string) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Name:   recordName(name, r),
			Labels: map[string]string{"owner": "helm", "name": name, "status": status, "version": strconv.Itoa(int(r))},
		},
		Type: "helm.sh/release.v1",
		Data: map[string][]byte{"release": f.payloads[r]},
	}
}
