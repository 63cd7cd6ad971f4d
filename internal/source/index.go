package source

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"go.yaml.in/yaml/v3"
)

// indexEntry is the little that is needed of a version in index.yaml.
type indexEntry struct {
	Version string   `json:"version" yaml:"version"`
	URLs    []string `json:"urls"    yaml:"urls"`
	Digest  string   `json:"digest"  yaml:"digest"`
}

// index gathers the offers of a repository, by chart name.
type index struct {
	apiVersion string
	offers     map[string][]offer
	size       int64
}

// smallIndexBytes is the size up to which an index is parsed in one piece, in whatever style it is written.
const smallIndexBytes = 256 << 10

// decodeIndex reads an index as a stream, in memory that does not grow with what the index says of each version.
func decodeIndex(from io.Reader) (map[string][]offer, error) {
	reader := bufio.NewReaderSize(&limitedReader{from: from, what: "the index", limit: MaxIndexBytes}, smallIndexBytes)
	start, err := reader.Peek(smallIndexBytes)
	small := errors.Is(err, io.EOF)
	if err != nil && !small {
		return nil, err
	}
	text := bytes.TrimLeft(start, byteOrderMark+"\r\n")
	if _, err := reader.Discard(len(start) - len(text)); err != nil {
		return nil, err
	}
	found := index{offers: map[string][]offer{}}
	switch {
	case small && !json.Valid(text):
		err = found.addYAML(text)
	case bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")):
		err = found.addJSON(reader)
	default:
		err = thinIndex(reader, found.addYAML)
	}
	if err == nil && found.apiVersion == "" {
		err = errors.New("it has no apiVersion")
	}
	if err != nil {
		return nil, fmt.Errorf("not read as a chart repository index: %w", err)
	}
	return found.offers, nil
}

func (x *index) add(name string, entry indexEntry) error {
	if entry.Version == "" || len(entry.URLs) == 0 {
		return nil
	}
	if x.size += int64(len(name) + offerBytes + len(entry.Version) + len(entry.URLs[0]) + offerDigestLength); x.size > MaxListingBytes {
		return overLimit("the index's list of versions and URLs", MaxListingBytes)
	}
	// One allocation for all three, and none of the decoder's is kept.
	all := entry.Version + entry.URLs[0] + shortDigest(entry.Digest)
	version, location := len(entry.Version), len(entry.Version)+len(entry.URLs[0])
	x.offers[name] = append(x.offers[name], offer{all[:version], all[version:location], all[location:]})
	return nil
}

func (x *index) addYAML(text []byte) error {
	var document struct {
		APIVersion string                  `yaml:"apiVersion"`
		Entries    map[string][]indexEntry `yaml:"entries"`
	}
	if err := yaml.Unmarshal(text, &document); err != nil {
		if _, ok := errors.AsType[*yaml.TypeError](err); ok {
			// Its message quotes the page, which may be anything that the controller can reach.
			return errors.New("it does not have the shape of one")
		}
		return err
	}
	if document.APIVersion != "" {
		x.apiVersion = document.APIVersion
	}
	for name, entries := range document.Entries {
		for _, entry := range entries {
			if err := x.add(name, entry); err != nil {
				return err
			}
		}
	}
	return nil
}

func (x *index) addJSON(from io.Reader) error {
	// The decoder holds a whole value in memory, so each has a limit.
	value := &limitedReader{from: from, what: "an entry of the index", limit: MaxYAMLBytes}
	decoder := json.NewDecoder(value)
	return eachJSONMember(decoder, func(key string) error {
		switch key {
		case "apiVersion":
			return decoder.Decode(&x.apiVersion)
		case "entries":
			return eachJSONMember(decoder, func(name string) error {
				return eachJSONElement(decoder, '[', func() error {
					var entry indexEntry
					if err := decoder.Decode(&entry); err != nil {
						return err
					}
					value.read = 0
					return x.add(name, entry)
				})
			})
		}
		return decoder.Decode(new(json.RawMessage))
	})
}

func eachJSONMember(decoder *json.Decoder, visit func(key string) error) error {
	return eachJSONElement(decoder, '{', func() error {
		key, err := decoder.Token()
		if err != nil {
			return err
		}
		return visit(fmt.Sprint(key))
	})
}

func eachJSONElement(decoder *json.Decoder, open json.Delim, visit func() error) error {
	token, err := decoder.Token()
	if err != nil || token == nil {
		return err
	}
	if token != open {
		return fmt.Errorf("expected %v at byte %d", open, decoder.InputOffset())
	}
	for decoder.More() {
		if err := visit(); err != nil {
			return err
		}
	}
	_, err = decoder.Token()
	return err
}
