package importer

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"unicode"

	"sigs.k8s.io/yaml"

	"github.com/windvane-dev/windvane/internal/frontend/fluxsource"
)

// Manifest returns the Releases, each under its remarks. With secrets, each one's Secret comes before it.
func (r *Result) Manifest(secrets bool) ([]byte, error) {
	var text bytes.Buffer
	written := map[fluxsource.Key]bool{}
	for _, e := range r.Entries {
		if e.Release == nil {
			continue
		}
		text.Write(e.Rights)
		var objects []any
		for _, source := range e.Sources {
			if key := fluxsource.NewKey(source.Kind, source.Metadata.Namespace, source.Metadata.Name); !written[key] {
				objects, written[key] = append(objects, source), true
			}
		}
		if secrets && e.Secret != nil {
			objects = append(objects, e.Secret)
		}
		remarks := slices.Concat(e.Obstacles, e.Notes)
		if e.FromFlux {
			remarks = append(remarks, "Suspend the HelmRelease of this name before you delete it, or Flux uninstalls the release.")
		}
		if err := errors.Join(writeDocuments(&text, nil, objects...), writeDocuments(&text, remarks, e.Release)); err != nil {
			return nil, err
		}
	}
	return text.Bytes(), nil
}

// Secrets returns the Secrets with the Releases' secret values.
func (r *Result) Secrets() ([]byte, error) {
	var objects []any
	for _, e := range r.Entries {
		if e.Secret != nil {
			objects = append(objects, e.Secret)
		}
	}
	var text bytes.Buffer
	err := writeDocuments(&text, nil, objects...)
	return text.Bytes(), err
}

// Records returns the copies of records that the Releases need.
func (r *Result) Records() ([]byte, error) {
	var text bytes.Buffer
	for _, e := range r.Entries {
		for _, secret := range e.Records {
			if err := writeDocuments(&text, nil, secret); err != nil {
				return nil, err
			}
		}
	}
	return text.Bytes(), nil
}

func writeDocuments(text *bytes.Buffer, remarks []string, objects ...any) error {
	for _, object := range objects {
		text.WriteString("---\n")
		for _, remark := range remarks {
			// A remark may quote a chart or a server, whose line break would end the comment.
			words := strings.FieldsFunc(remark, func(r rune) bool { return !unicode.IsGraphic(r) || unicode.IsSpace(r) })
			text.WriteString("# " + strings.Join(words, " ") + "\n")
		}
		document, err := yaml.Marshal(object)
		if err != nil {
			return errUnwritable
		}
		text.Write(document)
	}
	return nil
}

// SaveSecret writes a file that only its owner may read. One that exists is never replaced.
func SaveSecret(path string, content []byte) error {
	const ownerOnly = 0o600
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, ownerOnly)
	if errors.Is(err, fs.ErrExist) {
		if present, err := os.ReadFile(path); err == nil && bytes.Equal(present, content) {
			return nil
		}
		return fmt.Errorf("%s exists, and holds something else: move it away, or give another --dir", path)
	} else if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err = errors.Join(err, file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}
