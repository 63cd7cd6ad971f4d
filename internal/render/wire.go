package render

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"reflect"

	"github.com/fxamacker/cbor/v2"
	"helm.sh/helm/v4/pkg/chart/loader/archive"

	"github.com/windvane-dev/windvane/internal/source"
)

// The parent sends a job. The child answers with reports: any number that ask for something, each of which gets a
// supply, and then one with a result or an error. A child's first report is empty, and says that it has started.

type job struct {
	ChartDigest     string
	Values          map[string]any
	Name, Namespace string
	Revision        int
	IsUpgrade       bool
	KubeVersion     string
	// APIVersions is long and seldom changes, so it is sent only when it does.
	APIVersions     []string
	SameAPIVersions bool
	CanLookUp       bool
	Options         Options
	Nulls           Nulls
}

type report struct {
	NeedChart bool        `cbor:",omitempty"`
	Lookup    *lookupCall `cbor:",omitempty"`
	// Fetch asks for the documents at these addresses.
	Fetch  []string `cbor:",omitempty"`
	Result *Result  `cbor:",omitempty"`
	Error  *Error   `cbor:",omitempty"`
}

type supply struct {
	ChartFiles   []*archive.BufferedFile `cbor:",omitempty"`
	ChartVersion string                  `cbor:",omitempty"`
	Object       map[string]any          `cbor:",omitempty"`
	Documents    []source.Document       `cbor:",omitempty"`
	Failed       bool                    `cbor:",omitempty"`
}

const maxFrameBytes = 256 << 20

// errUnsendable marks a message that was not written at all.
var errUnsendable = errors.New("it cannot be sent to the renderer")

// wire carries frames of CBOR. Unlike JSON it keeps integers apart from floats, which templates print differently,
// and text that is not UTF-8.
type wire struct {
	in      *bufio.Reader
	out     io.Writer
	encoder cbor.UserBufferEncMode
	decoder cbor.DecMode
}

func newWire(in io.Reader, out io.Writer) (*wire, error) {
	encoder, encoderErr := cbor.EncOptions{}.UserBufferEncMode()
	decoder, decoderErr := cbor.DecOptions{
		DefaultMapType:   reflect.TypeFor[map[string]any](),
		IntDec:           cbor.IntDecConvertSignedOrBigInt,
		UTF8:             cbor.UTF8DecodeInvalid,
		MaxNestedLevels:  math.MaxUint16,
		MaxArrayElements: math.MaxInt32,
		MaxMapPairs:      math.MaxInt32,
	}.DecMode()
	return &wire{in: bufio.NewReaderSize(in, 32<<10), out: out, encoder: encoder, decoder: decoder}, errors.Join(encoderErr, decoderErr)
}

const frameHeaderBytes = 4

func (w *wire) send(message any) error {
	frame := bytes.NewBuffer(make([]byte, frameHeaderBytes, 4<<10))
	if err := w.encoder.MarshalToBuffer(message, frame); err != nil {
		return fmt.Errorf("%w: %w", errUnsendable, err)
	}
	if frame.Len() > maxFrameBytes {
		return fmt.Errorf("%w: it is larger than %d MiB", errUnsendable, maxFrameBytes>>20)
	}
	binary.BigEndian.PutUint32(frame.Bytes(), uint32(frame.Len()-frameHeaderBytes))
	_, err := w.out.Write(frame.Bytes())
	return err
}

func (w *wire) receive(message any) error {
	var header [frameHeaderBytes]byte
	if _, err := io.ReadFull(w.in, header[:]); err != nil {
		return err
	}
	size := binary.BigEndian.Uint32(header[:])
	if size > maxFrameBytes {
		return fmt.Errorf("a frame of %d bytes is over the limit", size)
	}
	frame := make([]byte, size)
	if _, err := io.ReadFull(w.in, frame); err != nil {
		return err
	}
	return w.decoder.Unmarshal(frame, message)
}
