// Package bound holds the means by which work on one tenant's input is kept from holding up another's.
package bound

import (
	"crypto/sha256"
	"math/bits"
	"sync"

	"github.com/windvane-dev/windvane/internal/source/lru"
)

// Turns lets inputs of about one size be worked on one at a time. Together they thus take little more memory than
// the largest, and a small one never waits for a large one. The zero value is ready for use.
type Turns struct {
	classes [bits.UintSize/2 + 1]sync.Mutex
}

// Take waits for the turn of an input with the given size. Sizes within a factor of four may share a turn.
func (t *Turns) Take(size int) (done func()) {
	class := &t.classes[bits.Len(uint(size))/2]
	class.Lock()
	return class.Unlock
}

// Memo parses texts in Turns, and remembers the latest results, failures too. Results are shared: do not change them.
type Memo[T any] struct {
	parse   func(text []byte) (T, error)
	weigh   func(text []byte, parsed T) int
	turns   Turns
	results *lru.Cache[[sha256.Size]byte, result[T]]
}

type result[T any] struct {
	parsed T
	err    error
}

// NewMemo returns a Memo that holds up to limit bytes, by weigh's estimate of each result.
func NewMemo[T any](limit int64, parse func(text []byte) (T, error), weigh func(text []byte, parsed T) int) *Memo[T] {
	return &Memo[T]{parse: parse, weigh: weigh, results: lru.New[[sha256.Size]byte, result[T]](limit)}
}

// Parse returns what a text parses to.
func (m *Memo[T]) Parse(text []byte) (T, error) {
	const entryBytes = 256
	key := sha256.Sum256(text)
	if known, ok := m.results.Get(key); ok {
		return known.parsed, known.err
	}
	defer m.turns.Take(len(text))()
	if known, ok := m.results.Get(key); ok {
		return known.parsed, known.err
	}
	parsed, err := m.parse(text)
	weight := entryBytes
	if err == nil {
		weight += m.weigh(text, parsed)
	} else {
		weight += len(err.Error())
	}
	m.results.Add(key, result[T]{parsed, err}, int64(weight))
	return parsed, err
}
