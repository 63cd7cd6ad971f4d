package controller

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/source"
)

// ChartSource is a chart in a repository or registry, and the Secrets that go with it.
type ChartSource struct {
	Ref source.Ref
	// AuthSecret and KeyringSecret are optional.
	AuthSecret, KeyringSecret string
}

// Describe says in desired where its chart comes from.
func (from ChartSource) Describe(desired *intent.Desired) {
	ref := from.Ref
	desired.Source = fmt.Sprintf("%q", []string{ref.Repo, ref.Name, ref.Version, ref.Digest, from.KeyringSecret})
	if source.IsRange(ref.Version) {
		desired.Range = desired.Source
	}
}

// UseChart sets the release's chart. It never waits for the source, which wakes the release when it has answered.
func (p *Pass) UseChart(ctx context.Context, from ChartSource) {
	ref := from.Ref
	from.Describe(&p.Desired)
	if p.Desired.Range != "" {
		p.Desired.SourceLag = ref.MaxAge
		if version := p.versionToFollow(ctx); version != "" && source.Admits(ref.Version, version) {
			ref.Version = version
		}
	}
	polled := source.IsRange(ref.Version)
	if polled {
		p.After(ref.MaxAge + time.Second)
	}
	if err := p.inputs().AddCredentials(ctx, &ref, from); err != nil {
		p.unavailable(intent.ReasonChartUnavailable, err)
		return
	}
	if polled {
		// Each pass sets the timer anew, and must not put off a look that is nearly due.
		p.After(p.loop.Fetcher.NextLook(ref) + time.Second)
	}
	p.UseFetched(p.loop.Fetcher.Poll(ref, p.Waker()))
	// A deployed release stays Ready, so nothing else would tell that it gets no new versions.
	if polled {
		if err := p.loop.Fetcher.LastError(ref); err != nil {
			p.Notice(intent.ReasonChartUnavailable, fmt.Sprintf("Cannot get the newest version: %.1500s.", err.Error()))
		}
	}
}

// UseArtifact sets the release's chart from an artifact of Flux's source-controller.
func (p *Pass) UseArtifact(url, digest string) {
	p.UseFetched(p.loop.Fetcher.PollArtifact(url, digest, p.Waker()))
}

// UseFetched sets the release's chart, or says why there is none.
func (p *Pass) UseFetched(chart *source.Chart, err error) {
	switch {
	case err == nil:
		p.Desired.Chart = chart
	case errors.Is(err, source.ErrPending):
		p.fetching = true
		p.Obstruct(&intent.Obstacle{Reason: intent.ReasonProgressing, Message: "Fetching the chart."})
	default:
		stalled := source.IsPermanent(err) || errors.Is(err, source.ErrNotFound)
		p.Obstruct(&intent.Obstacle{Reason: intent.ReasonChartUnavailable, Message: err.Error() + ".", Stalled: stalled, Retry: inputRetry})
		p.After(time.Minute) // also while it is not in the way
	}
}

// AddCredentials gives ref the login and the keyring that from names.
func (in Inputs) AddCredentials(ctx context.Context, ref *source.Ref, from ChartSource) error {
	if from.AuthSecret != "" {
		data, err := in.Data(ctx, kube.Secret, from.AuthSecret)
		if err != nil {
			return readError{err}
		}
		if ref.Auth, err = source.AuthFromSecret(data); err != nil {
			return fmt.Errorf("the Secret %s: %w", from.AuthSecret, err)
		}
	}
	if from.KeyringSecret != "" {
		data, err := in.Data(ctx, kube.Secret, from.KeyringSecret)
		if err != nil {
			return readError{err}
		}
		for _, key := range slices.Sorted(maps.Keys(data)) {
			ref.Keyrings = append(ref.Keyrings, data[key])
		}
		if len(ref.Keyrings) == 0 {
			return fmt.Errorf("the Secret %s holds no keyring", from.KeyringSecret)
		}
	}
	return nil
}
