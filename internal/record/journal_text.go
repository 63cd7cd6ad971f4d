package record

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/windvane-dev/windvane/internal/kube"
)

const (
	// JournalFormat is the version of the journal that this build writes and reads.
	JournalFormat = 1
	// maxJournal keeps clear of the 256 KiB that an object's annotations may take.
	maxJournal = 200 << 10
	// maxObjectsText bounds the lists of objects before they are compressed, and so what a forged journal can cost.
	maxObjectsText = 2 << 20
)

// NewerFormatError says that a later Windvane wrote the journal.
type NewerFormatError struct{ Format int }

func (e *NewerFormatError) Error() string {
	return fmt.Sprintf("its journal has format %d, and this build of Windvane reads up to %d", e.Format, JournalFormat)
}

// storedJournal is a Journal as its annotation has it.
type storedJournal struct {
	Journal
	// Packed is objectLists, gzipped, if those would not fit as they are.
	Packed []byte `json:"packed,omitempty"`
}

type objectLists struct {
	Inventory []Entry    `json:"inventory"`
	Leftover  []kube.Ref `json:"leftover,omitempty"`
}

// DecodeJournal reads a journal annotation.
func DecodeJournal(text string) (*Journal, error) {
	var stored storedJournal
	err := json.Unmarshal([]byte(text), &stored)
	journal := &stored.Journal
	switch {
	case journal.Format > JournalFormat:
		return nil, &NewerFormatError{journal.Format}
	case err != nil:
		return nil, fmt.Errorf("reading the journal: %w", err)
	case journal.Format < 1:
		return nil, fmt.Errorf("reading the journal: format %d does not exist", journal.Format)
	}
	if !slices.Contains(journal.Action.Phases(), journal.Phase) && !journal.Abandoned {
		return nil, fmt.Errorf("reading the journal: action %q has no phase %q", journal.Action, journal.Phase)
	}
	if stored.Packed != nil {
		// Lists that cannot be read are taken from the manifests, as those are that were left out.
		var lists objectLists
		if text, err := unzipUpTo(maxObjectsText, stored.Packed); err == nil && json.Unmarshal(text, &lists) == nil {
			journal.Inventory, journal.Leftover = lists.Inventory, lists.Leftover
		}
		stored.Packed = nil
	}
	return journal, nil
}

// Encode returns the journal's annotation. What does not fit is compressed, and then left out: a record that cannot be written would lock the release.
func (j *Journal) Encode() (string, error) {
	stored := storedJournal{Journal: *j}
	stored.Format = JournalFormat
	text, err := json.Marshal(&stored)
	if len(text) > maxJournal {
		stored.Inventory, stored.Leftover, stored.Packed = nil, nil, packLists(objectLists{j.Inventory, j.Leftover})
		text, err = json.Marshal(&stored)
	}
	if len(text) > maxJournal {
		stored.Packed = nil
		text, err = json.Marshal(&stored)
	}
	if len(text) > maxJournal {
		stored.Shared, stored.WhyKept = nil, nil
		text, err = json.Marshal(&stored)
	}
	return string(text), err
}

// packLists returns nil for lists that could not be read back.
func packLists(lists objectLists) []byte {
	text, err := json.Marshal(lists)
	if err != nil || len(text) > maxObjectsText {
		return nil
	}
	packed, err := compressFast("", text)
	if err != nil {
		return nil
	}
	return packed
}
