package source

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"

	"helm.sh/helm/v4/pkg/chart/loader/archive"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/ignore"
)

const byteOrderMark = "\ufeff"

// LoadArchive loads a packaged chart.
func LoadArchive(data []byte) (*Chart, error) {
	if len(data) > MaxArchiveBytes {
		return nil, overLimit("the chart archive", MaxArchiveBytes)
	}
	if err := new(budget).spendArchive(bytes.NewReader(data), 0); err != nil {
		return nil, permanentf("reading the chart archive: %w", err)
	}
	files, err := archive.LoadArchiveFiles(bytes.NewReader(data))
	if err != nil {
		return nil, permanentf("reading the chart archive: %w", err)
	}
	for _, file := range files {
		file.Data = bytes.Clone(file.Data) // Helm's buffers have up to twice the room that they need
	}
	return LoadFiles(files)
}

// LoadPath loads a chart directory or archive. It is for the command line and for operator authors: a path must
// never come from an object in the cluster.
func LoadPath(name string) (*Chart, error) {
	info, err := os.Stat(name)
	if err != nil {
		return nil, permanentf("loading the chart: %w", err)
	}
	chart, err := loadPath(name, info)
	if err != nil {
		return nil, permanentf("%s: %w", name, err)
	}
	return chart, nil
}

func loadPath(name string, info fs.FileInfo) (*Chart, error) {
	if info.IsDir() {
		return LoadFS(os.DirFS(name))
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := readAll(file, info.Size(), "the chart archive", MaxArchiveBytes)
	if err != nil {
		return nil, err
	}
	return LoadArchive(data)
}

// LoadFS loads the chart whose Chart.yaml is at the root of fsys, honouring .helmignore. Embed a chart with the
// `all:` prefix, or Go leaves out files such as _helpers.tpl.
func LoadFS(fsys fs.FS) (*Chart, error) {
	rules, err := ignoreRules(fsys)
	if err != nil {
		return nil, permanentf("reading %s: %w", ignore.HelmIgnore, err)
	}
	walk := directoryWalk{fsys: fsys, rules: rules}
	if err := walk.directory("."); err != nil {
		return nil, permanentf("reading the chart: %w", err)
	}
	return LoadFiles(walk.files)
}

// LoadFiles loads a chart from files that are already in memory. It applies no size limit.
func LoadFiles(files []*archive.BufferedFile) (*Chart, error) {
	helm, err := loader.LoadFiles(files)
	if err != nil {
		return nil, permanentf("loading the chart: %w", err)
	}
	if version := helm.Metadata.APIVersion; version != chartv2.APIVersionV1 && version != chartv2.APIVersionV2 {
		return nil, permanentf("loading the chart: Chart.yaml has apiVersion %q; Helm installs only v1 and v2", version)
	}
	chart, err := newChart(helm)
	if err != nil {
		return nil, permanentError{err}
	}
	return chart, nil
}

func ignoreRules(fsys fs.FS) (*ignore.Rules, error) {
	text, err := fs.ReadFile(fsys, ignore.HelmIgnore)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	rules, err := ignore.Parse(bytes.NewReader(text))
	if err != nil {
		return nil, err
	}
	rules.AddDefaults()
	return rules, nil
}

// directoryWalk gathers a chart's files. Like Helm, and unlike fs.WalkDir, it follows symbolic links.
type directoryWalk struct {
	fsys   fs.FS
	rules  *ignore.Rules
	budget budget
	files  []*archive.BufferedFile
}

func (w *directoryWalk) directory(dir string) error {
	entries, err := fs.ReadDir(w.fsys, dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if err := w.entry(path.Join(dir, entry.Name())); err != nil {
			return err
		}
	}
	return nil
}

func (w *directoryWalk) entry(name string) error {
	info, err := fs.Stat(w.fsys, name)
	switch {
	case err != nil:
		return err
	case w.rules.Ignore(name, info):
		return nil
	case info.IsDir():
		return w.directory(name)
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a regular file", name)
	}
	if err := w.budget.spend(info.Size()); err != nil {
		return err
	}
	data, err := fs.ReadFile(w.fsys, name)
	if err != nil {
		return err
	}
	data = bytes.TrimPrefix(data, []byte(byteOrderMark))
	w.files = append(w.files, &archive.BufferedFile{Name: name, ModTime: info.ModTime(), Data: data})
	return w.budget.inspect(name, bytes.NewReader(data), 0)
}
