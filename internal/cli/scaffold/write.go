package scaffold

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Write puts the project into dir. If any of its files is there already, it writes none.
func (p *Project) Write(dir string) error {
	const dirMode, fileMode, shown = 0o755, 0o644, 5
	if err := os.MkdirAll(dir, dirMode); err != nil {
		return err
	}
	// The names of a chart's files are its author's, and must not lead out of dir.
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	var taken []string
	// Another chart's files would become part of this one.
	for _, name := range append(p.Paths(), "chart") {
		if _, err := root.Lstat(name); err == nil && !strings.HasPrefix(name, "chart/") {
			taken = append(taken, name)
		} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if len(taken) > 0 {
		return fmt.Errorf("nothing was written, since %s has %s already: give another --dir", dir, strings.Join(taken[:min(len(taken), shown)], ", "))
	}
	for _, name := range p.Paths() {
		if err := root.MkdirAll(filepath.Dir(name), dirMode); err != nil {
			return err
		}
		file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fileMode)
		if err != nil {
			return err
		}
		_, err = file.Write(p.Files[name])
		if err := errors.Join(err, file.Close()); err != nil {
			return err
		}
	}
	return nil
}
