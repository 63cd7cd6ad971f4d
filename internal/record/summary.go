package record

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"
)

// Summary is what a history shows of a record.
type Summary struct {
	Info  helmrelease.Info
	Chart chartv2.Metadata
}

// DecodeSummary reads the value of the Secret's "release" key, but leaves the chart's files,
// which are most of it, unparsed. Gzip's checksum still covers them.
func DecodeSummary(data []byte) (*Summary, error) {
	summary, err := decodeSummary(data)
	if err != nil {
		return nil, &CorruptError{err}
	}
	return summary, nil
}

func decodeSummary(data []byte) (*Summary, error) {
	text, err := recordJSON(data)
	if err != nil {
		return nil, err
	}
	var summary Summary
	if err := decodeAt(text, &summary.Info, "info"); err != nil {
		return nil, err
	}
	if err := decodeAt(text, &summary.Chart, "chart", "metadata"); err != nil && !errors.Is(err, errNoField) {
		return nil, err
	}
	return &summary, nil
}

var errNoField = errors.New("it lacks a field")

// decodeAt decodes the value at a path of keys, and reads no further.
func decodeAt(text []byte, into any, path ...string) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	for _, key := range path {
		if err := seek(decoder, key); err != nil {
			return err
		}
	}
	return decoder.Decode(into)
}

// seek enters the object that comes next, and stops before the value of a key.
func seek(decoder *json.Decoder, key string) error {
	opening, err := decoder.Token()
	for err == nil && opening == json.Delim('{') && decoder.More() {
		var name json.Token
		if name, err = decoder.Token(); err != nil || name == key {
			return err
		}
		err = decoder.Decode(new(json.RawMessage))
	}
	return cmp.Or(err, fmt.Errorf("%w: %s", errNoField, key))
}
