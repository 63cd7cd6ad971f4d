package record

import (
	"bytes"
	"encoding/base64"
	"sync"

	"github.com/klauspost/compress/gzip"
)

// headRoom is left free in a new record for its Head to grow by a failure's description, and its hooks by their last runs.
const headRoom = 8 << 10

// A gzip writer costs far more to allocate than a small record does to compress.
var fastWriters = sync.Pool{New: func() any {
	writer, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed) // the level is valid
	return writer
}}

func compress(writer *gzip.Writer, name string, text []byte) ([]byte, error) {
	var member bytes.Buffer
	writer.Reset(&member)
	writer.Name = name
	if _, err := writer.Write(text); err != nil {
		return nil, err
	}
	err := writer.Close()
	return member.Bytes(), err
}

func compressFast(name string, text []byte) ([]byte, error) {
	writer := fastWriters.Get().(*gzip.Writer) // the pool holds nothing else
	defer fastWriters.Put(writer)
	return compress(writer, name, text)
}

func compressBest(name string, text []byte) ([]byte, error) {
	writer, err := gzip.NewWriterLevel(nil, gzip.BestCompression)
	if err != nil {
		return nil, err
	}
	return compress(writer, name, text)
}

// compressToFit spends time on compression only where size is short.
func compressToFit(name string, text []byte) ([]byte, error) {
	member, err := compressFast(name, text)
	if err == nil && !fits(2*len(member)) {
		return compressBest(name, text)
	}
	return member, err
}

func fits(packedSize int) bool { return base64.StdEncoding.EncodedLen(packedSize) <= MaxSize-headRoom }
