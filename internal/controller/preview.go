package controller

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/source"
)

// Proposal is the cluster as it would be once some files are applied.
type Proposal interface {
	// Object returns an object as JSON, or nil if there would be none.
	Object(ctx context.Context, ref kube.Ref) ([]byte, error)
}

// Previewer has front ends translate objects for a command, which may not have applied them yet.
// All is read with the command's own rights, and dependencies are not waited for. It is safe for concurrent use.
type Previewer struct {
	Proposal
	// ArtifactServer, if set, is the URL at which Flux's source-controller can be reached from here.
	ArtifactServer string

	runtime *Runtime
}

// NewPreviewer returns a Previewer whose watches on other clusters last as long as ctx.
func NewPreviewer(ctx context.Context, cluster *kube.Cluster, proposal Proposal) *Previewer {
	return &Previewer{Proposal: proposal, runtime: &Runtime{
		Cluster: cluster, Fetcher: source.NewFetcher(source.FetcherOptions{}), lifetime: ctx, remotes: lru.New(remoteClusters),
	}}
}

// Fetcher returns the one that all of the Previewer's passes share.
func (v *Previewer) Fetcher() *source.Fetcher { return v.runtime.Fetcher }

// Translate returns a pass whose Desired and Target are those that the engine would be given.
func (v *Previewer) Translate(ctx context.Context, front FrontEnd, object client.Object) (*Pass, error) {
	woken := make(chan struct{}, 1)
	state := &tracked{watcher: kube.NewWatcher(func() {}), wake: func() {
		select {
		case woken <- struct{}{}:
		default:
		}
	}}
	l := &loop{Runtime: v.runtime, front: front, log: logr.Discard()}
	for {
		pass := l.newPass(state, object, func() {})
		pass.Preview = v
		if err := front.Translate(ctx, pass); err != nil {
			return nil, err
		}
		if !pass.fetching {
			return pass, pass.finishPreview()
		}
		select {
		case <-woken:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (p *Pass) finishPreview() error {
	p.checkTranslation()
	p.Desired.Home = p.Home.Client
	p.readAnnotations()
	if obstacle := p.Desired.Obstacle; obstacle != nil {
		return errors.New(strings.TrimSuffix(obstacle.Message, "."))
	}
	return nil
}

// Notices returns the warnings that the pass has given.
func (p *Pass) Notices() (messages []string) {
	for _, notice := range p.notices {
		messages = append(messages, notice.Message)
	}
	return messages
}

// Inputs reads the Secrets and ConfigMaps that a namespace would have.
func (v *Previewer) Inputs(namespace string) Inputs {
	return Inputs{namespace, func(ctx context.Context, kind schema.GroupVersionKind, name string) (map[string][]byte, error) {
		ref := kube.NewRef(kind, namespace, name)
		text, err := v.Object(ctx, ref)
		if err != nil {
			return nil, err
		} else if text == nil {
			return nil, fmt.Errorf("%s %w", ref, ErrNoSuchInput)
		}
		var body InputBody
		var data map[string][]byte
		if err = json.Unmarshal(text, &body); err == nil {
			data, err = body.Decode(ref)
		}
		if err != nil {
			return nil, fmt.Errorf("%s in the file: %w", ref, err)
		}
		return data, nil
	}}
}
