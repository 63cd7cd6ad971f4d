package source

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"
)

// awkwardIndex returns an index whose unused fields look like its structure, and the offers that it makes.
func awkwardIndex(charts, versions int) (document map[string]any, want map[string][]offer) {
	random := rand.New(rand.NewPCG(1, 2))
	texts := []string{
		"plain", "version: 9.9.9\nurls:\n- wrong.tgz\n", "- kind: added\n  description: x\n\n# no comment\nentries:\n",
		strings.Repeat("a long line: that is folded, 'quoted' and - dashed ", 20), "\n  leading", "{flow: [", "",
	}
	text := func() string { return texts[random.IntN(len(texts))] }
	entries, want := map[string][]any{}, map[string][]offer{}
	for c := range charts {
		name := []string{"version", "description", "urls", "entries"}[c%4] + strings.Repeat("-x", c/4)
		for v := range versions {
			o := offer{version: fmt.Sprintf("1.%d.0", v), digest: fmt.Sprintf("%016x", random.Uint64())}
			o.location = "https://charts.example.com/releases/download/" + name + "-" + o.version + ".tgz"
			entry := map[string]any{
				"name": name, "version": o.version, "urls": []string{o.location, "mirror.tgz"}, "digest": strings.Repeat(o.digest, 4),
				"description": text(), "dependencies": []any{map[string]string{"name": "db", "version": "7.x"}}, "keywords": []string{text()},
			}
			if random.IntN(2) == 0 {
				entry["annotations"] = map[string]string{"changes": text(), "version": text()}
			}
			entries[name], want[name] = append(entries[name], entry), append(want[name], o)
		}
	}
	return map[string]any{"apiVersion": "v1", "entries": entries, "generated": "2027-01-02T00:00:00Z", "serverInfo": map[string]any{}}, want
}

func TestIndexIsReadInEveryStyleAndSize(t *testing.T) {
	for _, versions := range []int{2, 150} {
		document, want := awkwardIndex(8, versions)
		helm := must(yaml.Marshal(document))
		if (len(helm) > smallIndexBytes) != (versions > 2) {
			t.Fatalf("%d bytes do not take the intended path", len(helm))
		}
		for style, text := range map[string][]byte{
			"Helm":           helm,
			"Windows":        append([]byte(byteOrderMark), bytes.ReplaceAll(helm, []byte("\n"), []byte("\r\n"))...),
			"commented":      append([]byte("# an index\n---\n"), helm...),
			"indented lists": regexp.MustCompile(`(?m)^  ([- ] )`).ReplaceAll(helm, []byte("    $1")),
			"JSON":           must(json.Marshal(document)),
			"indented JSON":  must(json.MarshalIndent(document, "", "\t")),
		} {
			got, err := decodeIndex(bytes.NewReader(text))
			if diff := cmp.Diff(want, got, cmp.AllowUnexported(offer{})); err != nil || diff != "" {
				t.Errorf("%s, %d versions: %v\n%.2000s", style, versions, err, diff)
			}
		}
	}
}

func TestIndexThatBreaksOffIsNotTakenAsComplete(t *testing.T) {
	document, _ := awkwardIndex(8, 150)
	for _, text := range [][]byte{must(yaml.Marshal(document)), must(json.Marshal(document))} {
		for _, length := range []int{100, len(text) - 1000} {
			_, err := decodeIndex(io.MultiReader(bytes.NewReader(text[:length]), iotest.ErrReader(io.ErrUnexpectedEOF)))
			wantError(t, err, passing, "unexpected EOF")
		}
	}
}

func TestPageThatIsNoIndexIsNotQuoted(t *testing.T) {
	for _, page := range []string{"", "<html>" + password + "</html>", "entries: " + password, `{"status": "` + password + `"}`} {
		_, err := decodeIndex(strings.NewReader(page))
		wantError(t, err, passing, "not read as a chart repository index")
	}
}

type endless string

func (e endless) Read(p []byte) (int, error) { return copy(p, e), nil }

func TestEndlessIndexIsRefused(t *testing.T) {
	_, err := decodeIndex(endless("# " + strings.Repeat("x", 1000) + "\n"))
	wantError(t, err, permanent, "the index is larger than the limit of 256 MiB")
	_, err = decodeIndex(endless(strings.Repeat("x", 1000)))
	wantError(t, err, permanent, "a line of the index")
	_, err = decodeIndex(io.MultiReader(strings.NewReader(`{"a": "`), endless(strings.Repeat("x", 1000))))
	wantError(t, err, permanent, "limit of 4 MiB")
}

func BenchmarkIndexOf50MB(b *testing.B) {
	document, _ := awkwardIndex(100, 100)
	for _, versions := range document["entries"].(map[string][]any) {
		for _, entry := range versions {
			entry.(map[string]any)["home"] = strings.Repeat("a line of a change log\n", 20)
		}
	}
	body := bytes.TrimPrefix(must(yaml.Marshal(map[string]any{"entries": document["entries"]})), []byte("entries:\n"))
	text := append([]byte("apiVersion: v1\nentries:\n"), bytes.Repeat(body, 50_000_000/len(body)+1)...)
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		offers := must(decodeIndex(bytes.NewReader(text)))
		b.ReportMetric(float64((&listing{offers: offers}).size())/mib, "MiB-kept")
	}
}
