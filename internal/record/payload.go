package record

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/klauspost/compress/gzip"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"
)

const (
	// MaxSize is the most that a Secret's data can hold.
	MaxSize = 1 << 20
	// maxUnpacked bounds the JSON that a record may unpack to.
	maxUnpacked = 64 << 20
	// headMark is in the gzip header of a payload that begins with a Head.
	headMark = "windvane"
	// hooksMark is in the gzip header of the member that holds the hooks, and nothing else.
	hooksMark = "hooks"
)

// Head is the part of a record's payload that changes as an operation goes on.
type Head struct {
	Name        string           `json:"name"`
	Namespace   string           `json:"namespace"`
	Version     int              `json:"version"`
	ApplyMethod string           `json:"apply_method,omitempty"`
	Info        helmrelease.Info `json:"info"`
}

// Content is what a record holds to be applied. Only the last runs of its hooks ever change.
type Content struct {
	Config   map[string]any      `json:"config,omitempty"`
	Manifest string              `json:"manifest,omitempty"`
	Hooks    []*helmrelease.Hook `json:"hooks,omitempty"`
	Chart    struct {
		Metadata chartv2.Metadata `json:"metadata"`
	} `json:"chart,omitzero"`
}

// ChartName returns the name and versions of the record's chart.
func (c *Content) ChartName() ChartName {
	chart := &c.Chart.Metadata
	return ChartName{chart.Name, chart.Version, chart.AppVersion}
}

// Seal returns a digest of all that Windvane would apply from the record. An
// owner's status can hold it, out of reach of those who can only write Secrets.
func (c *Content) Seal() string {
	digest := sha256.New()
	fmt.Fprintf(digest, "%d\n%s", len(c.Manifest), c.Manifest)
	for _, hook := range c.Hooks {
		fmt.Fprintf(digest, "%d %q %q %d\n%s", hook.Weight, hook.Events, hook.DeletePolicies, len(hook.Manifest), hook.Manifest)
	}
	return base64.RawURLEncoding.EncodeToString(digest.Sum(nil)[:18])
}

// Payload is the data of a record: Helm's JSON, gzipped. It is made of several
// gzip members, which Helm reads as one stream, so that a change of status
// compresses only the Head again, and the hooks if they have run.
type Payload struct {
	Head
	// hooks is the gzip member with the hooks. It is nil if there are none, or if they are in body.
	hooks []byte
	// body is the gzip members that complete the JSON. Payloads share them.
	body [][]byte
}

// CorruptError says that a record's payload cannot be read.
type CorruptError struct{ Cause error }

func (e *CorruptError) Error() string { return "the record is corrupt: " + e.Cause.Error() }

// Encode returns the value of the Secret's "release" key.
func (p *Payload) Encode() ([]byte, error) {
	packed, err := p.pack()
	return base64.StdEncoding.AppendEncode(nil, packed), err
}

func (p *Payload) pack() ([]byte, error) {
	head, err := json.Marshal(&p.Head)
	if err != nil {
		return nil, err
	}
	member, err := compressFast(headMark, bytes.TrimSuffix(head, []byte("}")))
	return slices.Concat(append([][]byte{member, p.hooks}, p.body...)...), err
}

// DecodePayload reads the value of the Secret's "release" key, whoever wrote it.
func DecodePayload(data []byte) (*Payload, error) {
	payload, err := decodePayload(data)
	if err != nil {
		return nil, &CorruptError{err}
	}
	return payload, nil
}

func decodePayload(data []byte) (*Payload, error) {
	packed, err := base64.StdEncoding.AppendDecode(nil, data)
	if err != nil {
		return nil, err
	}
	if isPlain(packed) {
		return splitPayload(packed)
	}
	rest := bytes.NewReader(packed)
	reader, err := gzip.NewReader(rest)
	if err != nil {
		return nil, err
	}
	isSplit := reader.Name == headMark
	reader.Multistream(!isSplit)
	text, err := readBounded(maxUnpacked, reader)
	if err != nil {
		return nil, err
	}
	if !isSplit {
		return splitPayload(text)
	}
	afterHead := packed[len(packed)-rest.Len():]
	hooks, body, err := cutHooks(afterHead)
	if err != nil {
		return nil, err
	}
	payload := &Payload{hooks: hooks, body: [][]byte{body}}
	return payload, json.Unmarshal(append(text, '}'), &payload.Head)
}

// cutHooks parts the first of some gzip members from the rest, if it holds the hooks.
func cutHooks(members []byte) (hooks, rest []byte, err error) {
	unread := bytes.NewReader(members)
	reader, err := gzip.NewReader(unread)
	if err != nil || reader.Name != hooksMark {
		return nil, members, err
	}
	reader.Multistream(false)
	_, err = io.Copy(io.Discard, io.LimitReader(reader, maxUnpacked))
	end := len(members) - unread.Len()
	return members[:end], members[end:], err
}

// isPlain reports whether a record is JSON that was never compressed, which Helm reads too.
func isPlain(packed []byte) bool { return bytes.HasPrefix(packed, []byte("{")) }

// splitPayload parts another tool's JSON into head and body, keeping fields that Windvane does not know.
func splitPayload(text []byte) (*Payload, error) {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(text, &fields); err != nil {
		return nil, err
	}
	head := map[string]json.RawMessage{}
	maps.DeleteFunc(fields, func(key string, value json.RawMessage) bool {
		switch key {
		case "name", "namespace", "version", "apply_method", "info":
			head[key] = value
			return true
		}
		return false
	})
	var payload Payload
	headText, err := json.Marshal(head)
	if err == nil {
		err = json.Unmarshal(headText, &payload.Head)
	}
	if err != nil {
		return nil, err
	}
	if hooks, has := fields["hooks"]; has {
		if payload.hooks, err = hooksMember(hooks); err != nil {
			return nil, err
		}
		delete(fields, "hooks")
	}
	var body []byte
	for key, value := range fields {
		if body, err = appendField(body, key, value); err != nil {
			return nil, err
		}
	}
	member, err := compressToFit("", append(body, '}'))
	payload.body = [][]byte{member}
	return &payload, err
}

func appendField(text []byte, key string, value json.RawMessage) ([]byte, error) {
	quoted, err := json.Marshal(key)
	return fmt.Appendf(text, ",%s:%s", quoted, []byte(value)), err
}

func readBounded(limit int, reader io.Reader) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(reader, int64(limit)+1))
	if len(text) > limit {
		return nil, fmt.Errorf("it unpacks to more than %d MiB", limit>>20)
	}
	return text, err
}

func (p *Payload) unpack(into any) error {
	packed, err := p.pack()
	if err != nil {
		return err
	}
	text, err := unzip(packed)
	if err == nil {
		err = json.Unmarshal(text, into)
	}
	if err != nil {
		return &CorruptError{err}
	}
	return nil
}

func unzip(packed []byte) ([]byte, error) { return unzipUpTo(maxUnpacked, packed) }

func unzipUpTo(limit int, packed []byte) ([]byte, error) {
	if isPlain(packed) {
		return packed, nil
	}
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	return readBounded(limit, reader)
}

// recordJSON returns the JSON in the value of the Secret's "release" key.
func recordJSON(data []byte) ([]byte, error) {
	packed, err := base64.StdEncoding.AppendDecode(nil, data)
	if err != nil {
		return nil, err
	}
	return unzip(packed)
}

// Content unpacks the values, manifest and hooks.
func (p *Payload) Content() (*Content, error) {
	var content Content
	if err := p.unpack(&content); err != nil {
		return nil, err
	}
	content.Hooks = slices.DeleteFunc(content.Hooks, func(hook *helmrelease.Hook) bool { return hook == nil })
	return &content, nil
}

// Release unpacks the whole record, as Helm's library would.
func (p *Payload) Release() (*helmrelease.Release, error) {
	var release helmrelease.Release
	return &release, p.unpack(&release)
}

// DecodeRelease reads the value of the Secret's "release" key as Helm's library
// would. It is far cheaper than DecodePayload, which prepares for writing.
func DecodeRelease(data []byte) (*helmrelease.Release, error) {
	var release helmrelease.Release
	text, err := recordJSON(data)
	if err == nil {
		err = json.Unmarshal(text, &release)
	}
	if err != nil {
		return nil, &CorruptError{err}
	}
	return &release, nil
}

// WithHead returns a payload with the same content, for a rollback.
func (p *Payload) WithHead(head Head) *Payload {
	return &Payload{Head: head, hooks: p.hooks, body: p.body}
}
