package record

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"

	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	"k8s.io/utils/lru"
)

// packedCharts bounds the Packer's cache, whose entries are under 1 MiB each.
const packedCharts = 16

// TooLargeError says that a revision cannot be stored in a Secret.
type TooLargeError struct{ Size int }

func (e *TooLargeError) Error() string {
	return fmt.Sprintf("the manifest, hooks and values compress to %d KiB, and Helm's record holds at most %d KiB: split the chart", e.Size>>10, (MaxSize-headRoom)>>10)
}

// Packer makes payloads. It compresses a chart once for all the records that hold it.
type Packer struct {
	charts *lru.Cache
}

// NewPacker returns an empty Packer.
func NewPacker() *Packer { return &Packer{charts: lru.New(packedCharts)} }

// Pack returns the payload of a new record. filesDigest identifies the chart's
// files. They are left out if the record would not fit otherwise: Helm never
// reads them back.
func (p *Packer) Pack(head Head, content *Content, chart *chartv2.Chart, filesDigest string) (*Payload, error) {
	fields, err := json.Marshal(Content{Config: content.Config, Manifest: content.Manifest})
	if err != nil {
		return nil, fmt.Errorf("encoding the record: %w", err)
	}
	if fields = bytes.TrimSuffix(fields[1:], []byte("}")); len(fields) > 0 {
		fields = append([]byte(","), fields...)
	}
	contentMember, err := compressToFit("", fields)
	var hooks []byte
	if err == nil && len(content.Hooks) > 0 {
		hooks, err = hooksMember(content.Hooks)
	}
	if err != nil {
		return nil, err
	}
	bare := &chartv2.Chart{Metadata: chart.Metadata, Lock: chart.Lock, Values: chart.Values}
	bareText, err := json.Marshal(bare)
	if err != nil {
		return nil, fmt.Errorf("encoding the chart: %w", err)
	}
	var size int
	for _, variant := range []struct {
		chart *chartv2.Chart
		files string
	}{{chart, filesDigest}, {bare, ""}} {
		chartMember, err := p.chartMember(sha256.Sum256(append(bareText, variant.files...)), variant.chart)
		if err != nil {
			return nil, err
		}
		payload := &Payload{Head: head, hooks: hooks, body: [][]byte{contentMember, chartMember}}
		packed, err := payload.pack()
		size = len(packed)
		if err != nil || fits(size) {
			return payload, err
		}
	}
	return nil, &TooLargeError{base64.StdEncoding.EncodedLen(size)}
}

func (p *Packer) chartMember(key [sha256.Size]byte, chart *chartv2.Chart) ([]byte, error) {
	cached, _ := p.charts.Get(key)
	if member, ok := cached.([]byte); ok {
		return member, nil
	}
	text, err := json.Marshal(chart)
	if err != nil {
		return nil, fmt.Errorf("encoding the chart: %w", err)
	}
	member, err := compressBest("", fmt.Appendf(nil, `,"chart":%s}`, text))
	if err != nil {
		return nil, err
	}
	// Of a chart that can never fit, only that fact is worth keeping.
	member = slices.Clone(member[:min(len(member), MaxSize)])
	p.charts.Add(key, member)
	return member, nil
}
