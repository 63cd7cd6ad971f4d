package source

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"

	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
)

func sampleFiles() fstest.MapFS {
	files := fstest.MapFS{}
	for name, content := range map[string]string{
		"Chart.yaml":              "# a comment\n" + chartYAML("1.0.0"),
		"values.yaml":             byteOrderMark + "a: 1\n",
		"values.schema.json":      "{}",
		"templates/a.yaml":        "a",
		"templates/.swap":         "ignored by default",
		"files/b.txt":             "b",
		".helmignore":             "*.bak\r\nbuild/\r\n",
		"old.bak":                 "ignored",
		"build/out":               "ignored",
		"charts/db/Chart.yaml":    "apiVersion: v2\nname: db\nversion: 1.0.0\n",
		"charts/db/values.yaml":   "size: 1\n",
		"charts/packed-2.0.0.tgz": string(pack(chartrepo.Files{"Chart.yaml": "apiVersion: v2\nname: packed\nversion: 2.0.0\n", "templates/c.yaml": "c"})),
	} {
		files[name] = &fstest.MapFile{Data: []byte(content)}
	}
	return files
}

func TestDigestDoesNotDependOnPackaging(t *testing.T) {
	files, dir := sampleFiles(), t.TempDir()
	want := must(LoadFS(files)).Digest
	check(t, os.CopyFS(filepath.Join(dir, "app"), files))
	packaged := must(chartutil.Save(must(loader.Load(filepath.Join(dir, "app"))), dir))
	for _, path := range []string{filepath.Join(dir, "app"), packaged} {
		if got := must(LoadPath(path)).Digest; got != want {
			t.Errorf("%s has the digest %s, want %s", path, got, want)
		}
	}
}

func TestDigestCoversEveryFileThatIsNotIgnored(t *testing.T) {
	original := must(LoadFS(sampleFiles()))
	for name, changes := range map[string]bool{
		"Chart.yaml": true, "values.yaml": true, "values.schema.json": true, "templates/a.yaml": true, "files/b.txt": true,
		"charts/db/Chart.yaml": true, "charts/db/values.yaml": true, "old.bak": false, "build/out": false, "templates/.swap": false,
	} {
		files := sampleFiles()
		files[name].Data = append(files[name].Data, "description: x\n"...)
		if changed := must(LoadFS(files)).Digest != original.Digest; changed != changes {
			t.Errorf("after a change to %s, the digest changed: %v", name, changed)
		}
	}
	other := original.WithVersion("1.0.0+abc")
	if other.Digest == original.Digest || other.Helm.Metadata.Version != "1.0.0+abc" || original.Helm.Metadata.Version != "1.0.0" {
		t.Error("WithVersion must give another chart, and leave the first alone")
	}
}

func TestDirectoryMayHoldLinks(t *testing.T) {
	dir, shared := t.TempDir(), t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, "Chart.yaml"), []byte(chartYAML("1.0.0")), 0o600))
	check(t, os.WriteFile(filepath.Join(shared, "a.yaml"), []byte("a"), 0o600))
	check(t, os.Symlink(shared, filepath.Join(dir, "templates")))
	if got := must(LoadPath(dir)).Helm.Templates; len(got) != 1 {
		t.Errorf("got %d templates", len(got))
	}
	check(t, os.Symlink(".", filepath.Join(dir, "loop")))
	_, err := LoadPath(dir)
	wantError(t, err, permanent, "symbolic links")
}

func TestBadChartsAreRefused(t *testing.T) {
	type files = chartrepo.Files
	with := func(more files) []byte { return pack(files{"Chart.yaml": chartYAML("1.0.0")}.With(more)) }
	half := string(with(files{"big": strings.Repeat("0", MaxUnpackedBytes/2)}))
	nested := with(nil)
	for range MaxSubchartDepth + 1 {
		nested = with(files{"charts/app.tgz": string(nested)})
	}
	many := files{}
	for i := range MaxChartFiles {
		many[fmt.Sprint(i)] = ""
	}
	for mention, archive := range map[string][]byte{
		"Chart.yaml file is missing":                 pack(files{"values.yaml": ""}),
		`apiVersion "v3"`:                            pack(files{"Chart.yaml": "apiVersion: v3\nname: app\nversion: 1.0.0"}),
		"values.yaml":                                with(files{"values.yaml": "a: [1"}),
		"parent directory":                           with(files{"../../x": ""}),
		"unexpected EOF":                             with(nil)[:60],
		"unpacked chart is larger than the limit":    with(files{"charts/a.tgz": half, "charts/b/charts/c.tgz": half}),
		"nested deeper than the limit":               nested,
		"limit of 20000 files":                       with(many),
		"charts/db/values.yaml is larger":            with(files{"charts/db/values.yaml": strings.Repeat("#", MaxYAMLBytes+1)}),
		"values.yaml, with its aliases expanded, is": with(files{"values.yaml": "a: &a " + strings.Repeat("x", mib) + "\nb: [*a, *a, *a, *a]"}),
	} {
		_, err := LoadArchive(archive)
		wantError(t, err, permanent, mention)
	}
}
