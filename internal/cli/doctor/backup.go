package doctor

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/windvane-dev/windvane/internal/record"
)

// Backup is a file of records as they were, which only its owner may read:
// records hold secrets. It is made when there is first something to save.
type Backup struct {
	// File is where. By default it is new in the user's state directory, never in a checkout.
	File string

	file *os.File
}

// Path is empty while nothing has been saved.
func (b *Backup) Path() string {
	if b.file == nil {
		return ""
	}
	return b.file.Name()
}

// Save returns once the records are on the disk.
func (b *Backup) Save(ctx context.Context, store record.Store, revisions record.History) error {
	var documents []byte
	saved := map[int]bool{}
	for _, revision := range revisions {
		if saved[revision.Number] {
			continue
		}
		var secret corev1.Secret
		live, err := store.View.Get(ctx, store.Ref(revision.Number), &secret)
		if err != nil {
			return err
		} else if live == nil || live.ResourceVersion != revision.Live.ResourceVersion {
			return record.ErrStale
		}
		secret.UID, secret.ResourceVersion, secret.ManagedFields = "", "", nil
		text, err := yaml.Marshal(&secret)
		if err != nil {
			return err
		}
		saved[revision.Number], documents = true, append(append(documents, "---\n"...), text...)
	}
	if err := b.write(documents); err != nil {
		return fmt.Errorf("nothing was changed, since the records could not be saved first: %w", err)
	}
	return nil
}

func (b *Backup) write(documents []byte) (err error) {
	if b.file == nil {
		if b.file, err = b.create(); err != nil {
			return err
		}
	}
	if _, err := b.file.Write(documents); err != nil {
		return err
	}
	return b.file.Sync()
}

func (b *Backup) create() (*os.File, error) {
	if b.File != "" {
		return os.OpenFile(b.File, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return nil, fmt.Errorf("%w; name a file with --backup", err)
	}
	directory := filepath.Join(cmp.Or(os.Getenv("XDG_STATE_HOME"), filepath.Join(home, ".local", "state")), "windvane")
	if err := os.MkdirAll(directory, 0o700); err != nil {
		return nil, fmt.Errorf("%w; name a file with --backup", err)
	}
	return os.CreateTemp(directory, "doctor-"+time.Now().UTC().Format("20060102-150405")+"-*.yaml")
}

// Close closes the file, if there is one.
func (b *Backup) Close() error {
	if b.file == nil {
		return nil
	}
	return b.file.Close()
}
