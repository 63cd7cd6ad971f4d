package record

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
	"helm.sh/helm/v4/pkg/release/common"
)

// The samples in testdata are never edited: a new format adds its own.

func TestAJournalOfFormat1OpensWhole(t *testing.T) {
	stored := must[[]byte](t)(os.ReadFile("testdata/journal-1.json"))
	written := must[string](t)(must[*Journal](t)(DecodeJournal(string(stored))).Encode())
	var want, got any
	if json.Unmarshal(stored, &want) != nil || json.Unmarshal([]byte(written), &got) != nil {
		t.Fatal("a journal is not JSON")
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestARecordOfFormat1OpensWhole(t *testing.T) {
	payload := must[*Payload](t)(DecodePayload(must[[]byte](t)(os.ReadFile("testdata/record-1.txt"))))
	release, err := payload.Release()
	if err != nil || release.Version != 3 || release.Info.Status != common.StatusPendingUpgrade || release.Config["tag"] != "v2" || string(release.Chart.Files[0].Data) != "data" {
		t.Errorf("it opens as %+v, %v", release, err)
	}
	// Owners hold seals in their status.
	if seal := must[*Content](t)(payload.Content()).Seal(); seal != "JqG3CjT4_kdQG5AdPSwXrXR7" {
		t.Errorf("its seal has become %s", seal)
	}
}
