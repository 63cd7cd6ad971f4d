package record

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	chartcommon "helm.sh/helm/v4/pkg/chart/common"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/release/common"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"
)

func must[T any](t testing.TB) func(T, error) T {
	return func(value T, err error) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// asHelmReads decodes a record as Helm's storage driver does.
func asHelmReads(t *testing.T, payload *Payload, into any) {
	t.Helper()
	data := must[[]byte](t)(payload.Encode())
	if len(data) > MaxSize {
		t.Fatalf("the record has %d bytes", len(data))
	}
	reader := must[*gzip.Reader](t)(gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(data))))
	if err := json.Unmarshal(must[[]byte](t)(io.ReadAll(reader)), into); err != nil {
		t.Fatal(err)
	}
}

func asHelmWrites(t testing.TB, text string) []byte {
	t.Helper()
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	if _, err := io.WriteString(writer, text); errors.Join(err, writer.Close()) != nil {
		t.Fatal("cannot compress")
	}
	return base64.StdEncoding.AppendEncode(nil, packed.Bytes())
}

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func pack(content *Content, file []byte) (*Payload, error) {
	head := Head{Name: "shop", Namespace: "default", Version: 3, Info: helmrelease.Info{Status: common.StatusPendingUpgrade}}
	chart := &chartv2.Chart{
		Metadata: &chartv2.Metadata{Name: "shop", Version: "1.0.0"}, Values: map[string]any{"tag": "v1"},
		Files: []*chartcommon.File{{Name: "blob", Data: file}},
	}
	return NewPacker().Pack(head, content, chart, "digest")
}

func TestHelmReadsARecordBeforeAndAfterAChangeOfStatus(t *testing.T) {
	for name, content := range map[string]*Content{
		"full":  {Config: map[string]any{"tag": "v2"}, Manifest: "kind: ConfigMap\n", Hooks: []*helmrelease.Hook{{Name: "migrate", Manifest: "kind: Job\n"}}},
		"empty": {},
	} {
		t.Run(name, func(t *testing.T) {
			stored := must[[]byte](t)(must[*Payload](t)(pack(content, []byte("data"))).Encode())
			payload := must[*Payload](t)(DecodePayload(stored))
			payload.Info.Status = common.StatusDeployed
			var got helmrelease.Release
			asHelmReads(t, payload, &got)
			if got.Version != 3 || got.Info.Status != common.StatusDeployed || got.Chart.Name() != "shop" || string(got.Chart.Files[0].Data) != "data" {
				t.Errorf("Helm reads %+v", got)
			}
			if diff := cmp.Diff(content, &Content{Config: got.Config, Manifest: got.Manifest, Hooks: got.Hooks}); diff != "" {
				t.Error(diff)
			}
			if read := must[*Content](t)(payload.Content()); read.Seal() != content.Seal() {
				t.Error("the seal changed in storage")
			}
		})
	}
}

func TestAChangeOfStatusKeepsFieldsThatWindvaneDoesNotKnow(t *testing.T) {
	payload := must[*Payload](t)(DecodePayload(asHelmWrites(t, `{"name":"shop","version":1,"info":{"status":"deployed","deleted":""},"future":{"n":9007199254740993}}`)))
	payload.Info.Status = common.StatusSuperseded
	var got struct {
		Info   struct{ Status string }
		Future json.RawMessage
	}
	asHelmReads(t, payload, &got)
	if got.Info.Status != "superseded" || string(got.Future) != `{"n":9007199254740993}` {
		t.Errorf("Helm reads %+v", got)
	}
}

func TestAChartsFilesGiveWayBeforeARecordIsRefused(t *testing.T) {
	var got helmrelease.Release
	asHelmReads(t, must[*Payload](t)(pack(&Content{Manifest: "kind: ConfigMap\n"}, noise(2<<20))), &got)
	if len(got.Chart.Files) != 0 || got.Chart.Values["tag"] != "v1" {
		t.Errorf("the chart is stored as %+v", got.Chart)
	}
	_, err := pack(&Content{Manifest: base64.StdEncoding.EncodeToString(noise(1 << 20))}, nil)
	if _, ok := errors.AsType[*TooLargeError](err); !ok {
		t.Errorf("a manifest that cannot fit gives %v", err)
	}
}

func TestARecordThatUnpacksWithoutEndIsCorrupt(t *testing.T) {
	_, err := DecodePayload(asHelmWrites(t, `{"manifest":"`+strings.Repeat("a", maxUnpacked)+`"}`))
	if _, ok := errors.AsType[*CorruptError](err); !ok {
		t.Errorf("got %v", err)
	}
}

// FuzzDecodePayload holds that any data is corrupt, or can be written back and read again.
func FuzzDecodePayload(f *testing.F) {
	own := must[[]byte](f)(must[*Payload](f)(pack(&Content{Manifest: "kind: A"}, nil)).pack())
	f.Add(own)
	f.Add([]byte(`{"name":"shop","info":null,"hooks":[null],"chart":{"metadata":null}}`))
	f.Fuzz(func(t *testing.T, packed []byte) {
		payload, err := DecodePayload(base64.StdEncoding.AppendEncode(nil, packed))
		var content *Content
		if err == nil {
			content, err = payload.Content()
		}
		if err != nil {
			if _, ok := errors.AsType[*CorruptError](err); !ok {
				t.Fatalf("the error %v does not say that the record is corrupt", err)
			}
			return
		}
		again := must[*Payload](t)(DecodePayload(must[[]byte](t)(payload.Encode())))
		if must[*Content](t)(again.Content()).Seal() != content.Seal() {
			t.Error("the content changed")
		}
	})
}
