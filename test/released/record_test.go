package released_test

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/windvane-dev/windvane/internal/sandbox/proxy"
	"github.com/windvane-dev/windvane/test/harness"
)

// header is the first line of a sample. Each further line is an object.
type header struct {
	Taken time.Time `json:"taken"`
}

func TestRecordSamples(t *testing.T) {
	t.Parallel()
	if *recordAs == "" {
		t.Skip("it runs with -record")
	}
	if err := os.Mkdir(filepath.Join("testdata", "samples", *recordAs), 0o755); err != nil {
		t.Fatal(err) // samples are never replaced
	}
	eachSample(t, *recordAs, (*shop).record)
}

func (s *shop) record(file string) {
	s.proxy = s.NewProxy("")
	if s.byCommand {
		s.command("deploy", "shop", s.ChartURL("shop", "1.0.0")).Run()
	} else {
		s.process = s.StartControllerWith(harness.ControllerOptions{Proxy: s.proxy}).Process
		s.Apply(s.ReleaseYAML("shop", "1.0.0"))
		s.AwaitReady("shop")
	}
	if s.cutAt == nil {
		s.reach(s)
	} else {
		cut := proxy.CutBefore()
		if s.cutAfter {
			cut = proxy.CutAfter()
		}
		rule := s.proxy.On(s.cutAt, cut)
		s.begin()
		s.AwaitHit(rule)
	}
	s.process.Kill()
	s.proxy.Close()
	s.Must(os.WriteFile(file, s.snapshot(), 0o644))
}

func (s *shop) snapshot() []byte {
	var text bytes.Buffer
	lines := json.NewEncoder(&text)
	s.Must(lines.Encode(header{Taken: time.Now().UTC()}))
	for _, kind := range [][2]string{
		{"windvane.dev/v1alpha1", "Release"}, {"v1", "Secret"}, {"coordination.k8s.io/v1", "Lease"}, {"v1", "ConfigMap"}, {"apps/v1", "Deployment"}, {"batch/v1", "Job"},
	} {
		list := &unstructured.UnstructuredList{Object: map[string]any{"apiVersion": kind[0], "kind": kind[1] + "List"}}
		s.Must(s.Client.List(s.t.Context(), list, client.InNamespace(s.Namespace)))
		for _, object := range list.Items {
			// What the cluster's own controllers write, they write again.
			object.SetManagedFields(slices.DeleteFunc(object.GetManagedFields(), func(e metav1.ManagedFieldsEntry) bool { return e.Manager == "kube-controller-manager" }))
			if object.GetKind() == "Deployment" {
				delete(object.Object, "status")
			}
			if object.GetName() != "kube-root-ca.crt" {
				s.Must(lines.Encode(object.Object))
			}
		}
	}
	return text.Bytes()
}
