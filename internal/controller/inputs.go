package controller

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/kube"
)

// inputRetry is when to try again for an input whose return no watch would tell of.
const inputRetry = 3 * time.Second

// ErrNoSuchInput marks a Secret, ConfigMap or key that does not exist.
var ErrNoSuchInput = errors.New("does not exist")

// input is an object that a release reads, as it was last read. One that did not exist has no resourceVersion.
type input struct {
	resourceVersion string
	data            map[string][]byte
	used            bool
}

// Data returns the data of a Secret or ConfigMap of the object's own
// namespace, read with the release's rights. A change to it wakes the release.
func (p *Pass) Data(ctx context.Context, kind schema.GroupVersionKind, name string) (map[string][]byte, error) {
	if p.Preview != nil {
		return p.Preview.Inputs(p.Object.GetNamespace()).Data(ctx, kind, name)
	}
	return p.follow(ctx, kube.NewRef(kind, p.Object.GetNamespace(), name), readData)
}

// Input returns any object of the object's own namespace as JSON, as Data does a Secret's data.
func (p *Pass) Input(ctx context.Context, kind schema.GroupVersionKind, name string) ([]byte, error) {
	const whole = ""
	data, err := p.follow(ctx, kube.NewRef(kind, p.Object.GetNamespace(), name), func(ctx context.Context, client *kube.Client, ref kube.Ref) (*kube.Live, map[string][]byte, error) {
		var text json.RawMessage
		live, err := client.Get(ctx, ref, &text)
		return live, map[string][]byte{whole: text}, err
	})
	return data[whole], err
}

type inputReader func(context.Context, *kube.Client, kube.Ref) (*kube.Live, map[string][]byte, error)

// follow subscribes to an input, and reads it only if it has changed.
func (p *Pass) follow(ctx context.Context, ref kube.Ref, read inputReader) (map[string][]byte, error) {
	live, err := p.Home.Named(ctx, ref)
	known := p.state.inputs[ref]
	if live != nil && (known == nil || known.resourceVersion == "" || !kube.NotNewer(live.ResourceVersion, known.resourceVersion)) {
		known = &input{}
		if live, known.data, err = read(ctx, p.Home.Client, ref); live != nil {
			known.resourceVersion = live.ResourceVersion
		}
	}
	if err != nil {
		return nil, err
	} else if live == nil {
		known, err = &input{}, fmt.Errorf("%s %w", ref, ErrNoSuchInput)
	}
	if p.state.inputs == nil {
		p.state.inputs = map[kube.Ref]*input{}
	}
	known.used, p.state.inputs[ref] = true, known
	return known.data, err
}

// InputVersions returns the resourceVersion of each input that the translation has read.
// It is empty for one that did not exist.
func (p *Pass) InputVersions() map[kube.Ref]string {
	versions := map[kube.Ref]string{}
	for ref, in := range p.state.inputs {
		versions[ref] = in.resourceVersion
	}
	return versions
}

// InputBody is what a Secret or ConfigMap holds, as JSON spells it.
type InputBody struct {
	Data       map[string]string `json:"data"`
	BinaryData map[string][]byte `json:"binaryData"`
	StringData map[string]string `json:"stringData"`
}

// Decode returns the body's data, by key.
func (b *InputBody) Decode(ref kube.Ref) (data map[string][]byte, err error) {
	data = maps.Collect(maps.All(b.BinaryData))
	for key, text := range b.Data {
		data[key] = []byte(text)
		if ref.Is(kube.Secret) && err == nil {
			data[key], err = base64.StdEncoding.DecodeString(text)
		}
	}
	for key, text := range b.StringData {
		data[key] = []byte(text)
	}
	return data, err
}

func readData(ctx context.Context, client *kube.Client, ref kube.Ref) (*kube.Live, map[string][]byte, error) {
	var body InputBody
	live, err := client.Get(ctx, ref, &body)
	if err != nil {
		return live, nil, err
	}
	data, err := body.Decode(ref)
	return live, data, err
}

// Inputs reads the Secrets and ConfigMaps that an object of a namespace refers to.
type Inputs struct {
	Namespace string
	Data      func(ctx context.Context, kind schema.GroupVersionKind, name string) (map[string][]byte, error)
}

func (p *Pass) inputs() Inputs { return Inputs{p.Object.GetNamespace(), p.Data} }

func (p *Pass) sweepInputs() {
	maps.DeleteFunc(p.state.inputs, func(_ kube.Ref, in *input) bool {
		defer func() { in.used = false }()
		return !in.used
	})
}

// unavailable reports an input that cannot be had. It stalls the release, unless the API server's error is transient.
func (p *Pass) unavailable(reason string, err error) {
	obstacle := &intent.Obstacle{Reason: reason, Message: err.Error() + ".", Stalled: !isPassing(err)}
	if !obstacle.Stalled || kube.IsRefusal(err) {
		obstacle.Retry = inputRetry
	}
	p.Obstruct(obstacle)
}

func isPassing(err error) bool {
	read, ok := errors.AsType[readError](err)
	return ok && !errors.Is(read, ErrNoSuchInput) && !kube.IsRefusal(read)
}

// readError is an error of reading an input, and not of what it holds.
type readError struct{ error }

func (e readError) Unwrap() error { return e.error }
