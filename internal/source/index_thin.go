package source

import (
	"bufio"
	"bytes"
	"errors"
	"io"
)

// thinIndex passes a large block-style index to parse as a series of small YAML documents, which hold only the
// fields of indexEntry. Nine tenths of an index are descriptions and annotations, and a YAML parser takes some
// twenty times the size of its input in memory. It goes by indentation alone; the parser does the rest.
func thinIndex(from io.Reader, parse func([]byte) error) error {
	lines := bufio.NewScanner(from)
	lines.Buffer(nil, MaxYAMLBytes)
	t := thinner{parse: parse}
	for lines.Scan() {
		if err := t.take(lines.Bytes()); err != nil {
			return errors.Join(err, lines.Err())
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return overLimit("a line of the index", MaxYAMLBytes)
	} else if lines.Err() != nil {
		return lines.Err()
	}
	return parse(t.document)
}

const thinDocumentBytes = 64 << 10

type thinner struct {
	parse     func([]byte) error
	document  []byte
	inEntries bool
	// chartLine names the current chart; chartIndent is the same for all charts.
	chartLine   []byte
	chartIndent int
	// fieldIndent is the column of the current version's fields, or 0 outside a version.
	fieldIndent int
	skipping    bool
}

func (t *thinner) take(line []byte) error {
	text := bytes.TrimLeft(line, " ")
	indent := len(line) - len(text)
	isItem := bytes.HasPrefix(text, []byte("- ")) || bytes.Equal(text, []byte("-"))
	switch {
	case len(text) == 0 || text[0] == '#':
		return nil
	case t.fieldIndent > 0 && indent >= t.fieldIndent:
		if indent == t.fieldIndent && !isItem {
			t.skipping = isUnusedField(text)
		}
	case indent == 0:
		t.inEntries, t.fieldIndent, t.skipping = bytes.HasPrefix(text, []byte("entries:")), 0, false
	case t.inEntries && isItem:
		return t.startVersion(line, indent)
	case t.inEntries && (t.chartIndent == 0 || indent == t.chartIndent):
		t.chartLine, t.chartIndent = append(t.chartLine[:0], line...), indent
		t.fieldIndent, t.skipping = 0, false
	}
	return t.keep(line)
}

// startVersion takes the line that opens a version. The document may be cut there.
func (t *thinner) startVersion(line []byte, indent int) error {
	if len(t.document) > thinDocumentBytes {
		if err := t.parse(t.document); err != nil {
			return err
		}
		t.document = append(append(append(t.document[:0], "entries:\n"...), t.chartLine...), '\n')
	}
	field := bytes.TrimLeft(line[indent+1:], " ")
	t.fieldIndent, t.skipping = max(len(line)-len(field), indent+2), isUnusedField(field)
	if t.skipping {
		t.document = append(append(t.document, line[:indent+1]...), '\n')
	}
	return t.keep(line)
}

func (t *thinner) keep(line []byte) error {
	if t.skipping {
		return nil
	}
	if t.document = append(append(t.document, line...), '\n'); len(t.document) > MaxYAMLBytes {
		return overLimit("the part of the index that is not in YAML's block style", MaxYAMLBytes)
	}
	return nil
}

func isUnusedField(text []byte) bool {
	key, _, ok := bytes.Cut(text, []byte(":"))
	if !ok || bytes.ContainsAny(key, "{[") {
		return false
	}
	switch string(bytes.Trim(key, `"' `)) {
	case "version", "urls", "digest":
		return false
	}
	return true
}
