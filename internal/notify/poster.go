// Package notify posts JSON to a webhook, in order and in the background, so that a slow receiver holds nobody up.
package notify

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/go-logr/logr"

	"github.com/windvane-dev/windvane/internal/bound"
)

const (
	// queued is how many messages may wait for a receiver that is slow or away.
	queued       = 1024
	postTimeout  = 5 * time.Second
	postTries    = 6
	firstPause   = 250 * time.Millisecond
	longestPause = 30 * time.Second
)

// Poster is a manager.Runnable that posts to one webhook.
type Poster struct {
	// DropsDuplicates says that the receiver answers 429 to a message which it has had already.
	DropsDuplicates bool

	address func() (string, error)
	log     logr.Logger
	queue   chan []byte
}

// NewPoster returns a Poster that asks for the address before each post. It may be a secret, and is never logged.
func NewPoster(address func() (string, error), log logr.Logger) *Poster {
	return &Poster{address: address, log: log, queue: make(chan []byte, queued)}
}

// CheckAddress fails for what is no http or https URL, and does not quote it.
func CheckAddress(address string) error {
	if parsed, err := url.Parse(address); err != nil || parsed.Host == "" || (parsed.Scheme != "http" && parsed.Scheme != "https") {
		return errors.New("not an http or https URL")
	}
	return nil
}

// Post queues a message. It never blocks.
func (p *Poster) Post(message any) {
	body, err := json.Marshal(message)
	if err == nil {
		select {
		case p.queue <- body:
			return
		default:
			err = errors.New("too many wait for the receiver")
		}
	}
	p.log.Error(err, "Dropped a message")
}

// Start posts until the context ends.
func (p *Poster) Start(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case body := <-p.queue:
			if err := p.deliver(ctx, body); err != nil && ctx.Err() == nil {
				p.log.Error(err, "Could not send a message")
			}
		}
	}
}

func (p *Poster) deliver(ctx context.Context, body []byte) error {
	for try := 1; ; try++ {
		pause, err := p.post(ctx, body)
		if err == nil || pause < 0 || try == postTries {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(min(max(pause, bound.Doubling(firstPause, longestPause, try)), longestPause)):
		}
	}
}

// post returns, with an error, the pause that the receiver has asked for. It is negative if another try would not help.
func (p *Poster) post(ctx context.Context, body []byte) (pause time.Duration, _ error) {
	ctx, cancel := context.WithTimeout(ctx, postTimeout)
	defer cancel()
	address, err := p.address()
	if err != nil {
		return 0, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return -1, withoutURL(err)
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, withoutURL(err)
	}
	defer response.Body.Close()
	code := response.StatusCode
	if code < http.StatusBadRequest || (code == http.StatusTooManyRequests && p.DropsDuplicates) {
		return 0, nil
	}
	seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
	pause = time.Duration(max(seconds, 0)) * time.Second
	if code < http.StatusInternalServerError && code != http.StatusTooManyRequests {
		pause = -1
	}
	return pause, fmt.Errorf("the receiver answered %d %s", code, http.StatusText(code))
}

func withoutURL(err error) error {
	if quoting, ok := errors.AsType[*url.Error](err); ok {
		return quoting.Err
	}
	return err
}
