package record

import (
	"errors"
	"testing"
)

func TestASummaryIsFoundWhereverItsFieldsStand(t *testing.T) {
	const info, chart = `"info":{"description":"done"}`, `"chart":{"values":{"metadata":{"name":"decoy"}},"metadata":{"name":"shop"}}`
	for text, wantChart := range map[string]string{
		`{"name":"info",` + info + `,` + chart + `}`:                  "shop",
		`{"config":{"info":1,"chart":[]},` + chart + `,` + info + `}`: "shop",
		`{` + info + `}`:                    "",
		`{` + info + `,"chart":null}`:       "",
		`{` + info + `,"chart":"metadata"}`: "",
	} {
		summary := must[*Summary](t)(DecodeSummary(asHelmWrites(t, text)))
		if summary.Info.Description != "done" || summary.Chart.Name != wantChart {
			t.Errorf("%s: got %q and %q", text, summary.Info.Description, summary.Chart.Name)
		}
	}
}

func TestASummaryShowsDamageBeyondWhatItParses(t *testing.T) {
	whole := must[[]byte](t)(must[*Payload](t)(pack(&Content{Manifest: "a: b"}, noise(64<<10))).Encode())
	must[*Summary](t)(DecodeSummary(whole))
	for name, data := range map[string][]byte{
		"cut short": whole[:len(whole)-400],
		"no info":   asHelmWrites(t, `{"name":"shop"}`),
		"no object": asHelmWrites(t, `["info",{}]`),
		"empty":     nil,
	} {
		_, err := DecodeSummary(data)
		if _, corrupt := errors.AsType[*CorruptError](err); !corrupt {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
