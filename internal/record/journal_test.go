package record

import (
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"helm.sh/helm/v4/pkg/release/common"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/windvane-dev/windvane/internal/kube"
)

func TestANewerJournalIsToldFromADamagedOne(t *testing.T) {
	for text, newer := range map[string]bool{
		`{"format":2,"phase":{"shaped":"otherwise"}}`:        true,
		`{"format":1,"action":"install","phase":"nonsense"}`: false,
		`{"action":"install","phase":"apply"}`:               false,
		`{"format":1,`:                                       false,
	} {
		journal, err := DecodeJournal(text)
		if _, ok := errors.AsType[*NewerFormatError](err); journal != nil || err == nil || ok != newer {
			t.Errorf("%s gives %v, %v", text, journal, err)
		}
	}
}

func TestALargeInventoryIsCompressedAndAHugeOneLeftOut(t *testing.T) {
	for objects, stored := range map[int]int{3000: 3000, 5000: 5000, 12000: 0} {
		journal := &Journal{Action: Install, Phase: Apply, Leftover: []kube.Ref{kube.NewRef(kube.Secret, "default", "old")}}
		for i := range objects {
			digest := sha256.Sum256(fmt.Append(nil, i))
			journal.Inventory = append(journal.Inventory, Entry{
				Ref: kube.NewRef(kube.ConfigMap, "default", fmt.Sprint("settings-", i)), Applied: base64.RawURLEncoding.EncodeToString(digest[:15]), Fields: "same",
			})
		}
		text := must[string](t)(journal.Encode())
		read := must[*Journal](t)(DecodeJournal(text))
		if !slices.Equal(read.Inventory, journal.Inventory[:stored]) || len(read.Leftover) != min(stored, 1) || len(text) > maxJournal {
			t.Errorf("of %d entries, %d were stored in %d bytes", objects, len(read.Inventory), len(text))
		}
	}
}

// FuzzDecodeJournal holds that a journal which is accepted can be written and read again, unchanged.
func FuzzDecodeJournal(f *testing.F) {
	f.Add(`{"format":1,"action":"upgrade","phase":"wait","hooks":[{"ref":"Job.v1.batch/a/b","since":"2030-01-01T00:00:00Z"}],"inventory":[{"ref":"Secret.v1/a/b"}]}`)
	f.Add(`{"format":1,"abandoned":true}`)
	f.Fuzz(func(t *testing.T, text string) {
		journal, err := DecodeJournal(text)
		if err != nil {
			return
		}
		if !journal.Abandoned && journal.Action.Phases() == nil {
			t.Fatalf("an operation with no phases was accepted: %+v", journal)
		}
		first := must[string](t)(journal.Encode())
		if second := must[string](t)(must[*Journal](t)(DecodeJournal(first)).Encode()); first != second {
			t.Errorf("%s became %s", first, second)
		}
	})
}

func TestLongNamesAreShortenedStablyAndStayApart(t *testing.T) {
	long := strings.Repeat("a", 39) + "." + strings.Repeat("b", 200)
	one, other := ReleaseName(long+"1"), ReleaseName(long+"2")
	if one == other || len(one) > maxReleaseName || len(validation.IsDNS1123Subdomain(one)) > 0 {
		t.Errorf("the names are %q and %q", one, other)
	}
	if got, want := ReleaseName(strings.Repeat("a", 54)), strings.Repeat("a", 40)+"-a3f01b693925"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	for key, value := range NewOwner(schema.GroupKind{Group: long, Kind: "App"}, "default", long).labels() {
		if problems := validation.IsValidLabelValue(value); len(problems) > 0 {
			t.Errorf("%s: %v", key, problems)
		}
	}
}

func TestTrimmingSparesWhatIsDeployedOrStillToBePruned(t *testing.T) {
	history := func(statuses ...common.Status) History {
		var h History
		for i, status := range statuses {
			h = append(h, &Revision{Number: i + 1, Status: status, Live: &kube.Live{}})
		}
		return h
	}
	const superseded, deployed, failed = common.StatusSuperseded, common.StatusDeployed, common.StatusFailed
	stocked := history(superseded, deployed, failed, failed)
	stocked[3].Journal = &Journal{Inventory: []Entry{}}
	for want, h := range map[string]History{
		"[1 2]": history(superseded, failed, deployed),
		"[1]":   history(superseded, deployed, failed, failed),
		"[1 3]": stocked,
		"[]":    history(failed, failed, failed),
	} {
		var numbers []int
		for _, revision := range h.Surplus(1) {
			numbers = append(numbers, revision.Number)
		}
		if got := fmt.Sprint(numbers); got != want {
			t.Errorf("trims %s, want %s", got, want)
		}
	}
}
