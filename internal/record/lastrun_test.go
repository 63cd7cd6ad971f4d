package record

import (
	"encoding/json"
	"os"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"
)

var succeeded = helmrelease.HookExecution{
	StartedAt: time.Date(2026, 1, 2, 3, 4, 5, 6, time.UTC), CompletedAt: time.Date(2026, 1, 2, 3, 5, 0, 0, time.UTC), Phase: helmrelease.HookPhaseSucceeded,
}

func TestALastRunChangesNothingElseOfAnyRecord(t *testing.T) {
	hooks := `"hooks":[null,{"name":"a","manifest":"kind: Job","future":1},{"name":"b"}]`
	own := must[*Payload](t)(pack(&Content{Manifest: "kind: A", Hooks: []*helmrelease.Hook{{Name: "a"}, {Name: "b"}}}, []byte("data")))
	for name, stored := range map[string][]byte{
		"Windvane's": must[[]byte](t)(own.Encode()),
		"format 1":   must[[]byte](t)(os.ReadFile("testdata/record-1.txt")),
		"Helm's":     asHelmWrites(t, `{"name":"shop","version":1,"info":{"status":"deployed"},"manifest":"kind: A",`+hooks+`}`),
	} {
		t.Run(name, func(t *testing.T) {
			payload := must[*Payload](t)(DecodePayload(stored))
			rollback, before := payload.WithHead(payload.Head), must[*Content](t)(payload.Content())
			after := payload.SetLastRuns(before, map[*helmrelease.Hook]helmrelease.HookExecution{before.Hooks[0]: succeeded})

			var want, got helmrelease.Release
			asHelmReads(t, rollback, &want)
			asHelmReads(t, must[*Payload](t)(DecodePayload(must[[]byte](t)(payload.Encode()))), &got)
			if before.Hooks[0].LastRun.Phase != "" || must[*Content](t)(rollback.Content()).Hooks[0].LastRun.Phase != "" {
				t.Error("a revision that shares the plan has got the run too")
			}
			want.Hooks = must[*Content](t)(rollback.Content()).Hooks
			want.Hooks[0].LastRun = succeeded
			asJSON := func(value any) string { return string(must[[]byte](t)(json.Marshal(value))) }
			if diff := cmp.Diff(asJSON(want), asJSON(got)); diff != "" {
				t.Error(diff)
			}
			// Flux's digest is taken of the content in hand.
			if asJSON(after.Hooks) != asJSON(got.Hooks) || after.Seal() != before.Seal() {
				t.Errorf("the content has become %s", asJSON(after))
			}
			var unknown struct{ Hooks []struct{ Future int } }
			if asHelmReads(t, payload, &unknown); name == "Helm's" && unknown.Hooks[0].Future != 1 {
				t.Error("a field that Windvane does not know is lost")
			}
		})
	}
}

func TestARecordWithNoRoomGoesWithoutLastRuns(t *testing.T) {
	content := &Content{Hooks: []*helmrelease.Hook{{Name: "a"}}}
	payload := must[*Payload](t)(pack(content, nil))
	payload.body = append(payload.body, noise(MaxSize*3/4-2<<10))
	before := must[[]byte](t)(payload.Encode())
	after := payload.SetLastRuns(content, map[*helmrelease.Hook]helmrelease.HookExecution{content.Hooks[0]: succeeded})
	if after != content || string(must[[]byte](t)(payload.Encode())) != string(before) {
		t.Error("the room for a failure's description has been taken")
	}
}
