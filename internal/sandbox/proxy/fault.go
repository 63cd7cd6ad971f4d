package proxy

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Fault is what happens to a request in place of being passed on untouched.
type Fault struct {
	inject func(*exchange, *Rule)
}

// Rule is a fault that is in force.
type Rule struct {
	proxy   *Proxy
	match   Match
	fault   Fault
	hits    atomic.Int64
	removed chan struct{}
	remove  sync.Once
}

// On injects the fault into every later request that match picks. Of several rules, the newest wins.
func (p *Proxy) On(match Match, fault Fault) *Rule {
	rule := &Rule{proxy: p, match: match, fault: fault, removed: make(chan struct{})}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rules = append(p.rules, rule)
	return rule
}

// Hits returns how often the fault has taken effect.
func (r *Rule) Hits() int { return int(r.hits.Load()) }

// Remove ends the rule, and lets go of whatever it holds or delays.
func (r *Rule) Remove() {
	r.proxy.mu.Lock()
	defer r.proxy.mu.Unlock()
	r.proxy.rules = slices.DeleteFunc(r.proxy.rules, func(other *Rule) bool { return other == r })
	r.remove.Do(func() { close(r.removed) })
}

// pause waits for the timer or the end of the rule. It returns false if the client left first.
func (r *Rule) pause(ctx context.Context, timer <-chan time.Time) bool {
	select {
	case <-timer:
	case <-r.removed:
	case <-ctx.Done():
		return false
	}
	return true
}

// CutBefore cuts the proxy in place of forwarding the request: to the cluster, the client died just before it.
func CutBefore() Fault {
	return Fault{func(e *exchange, rule *Rule) {
		e.proxy.Cut()
		rule.hits.Add(1)
		abort()
	}}
}

// CutAfter forwards the request and cuts the proxy in place of answering: the client died just after it.
func CutAfter() Fault {
	return Fault{func(e *exchange, rule *Rule) {
		e.forward(func(answer *http.Response) {
			defer answer.Body.Close()
			e.proxy.Cut()
			rule.hits.Add(1)
			abort()
		})
	}}
}

// LoseReply forwards the request and never delivers the answer. Other requests go on.
func LoseReply() Fault {
	return Fault{func(e *exchange, rule *Rule) {
		e.forward(func(answer *http.Response) {
			defer answer.Body.Close()
			rule.hits.Add(1)
			abort()
		})
	}}
}

// Fail answers with an HTTP status code, as the API server would, without forwarding the request.
func Fail(code int) Fault { return refuse(code, 0) }

// Throttle answers 429 with a Retry-After header, without forwarding the request.
func Throttle(retryAfterSeconds int) Fault {
	return refuse(http.StatusTooManyRequests, retryAfterSeconds)
}

func refuse(code, retryAfterSeconds int) Fault {
	return Fault{func(e *exchange, rule *Rule) {
		resource := schema.GroupResource{Group: e.record.Group, Resource: e.record.Resource}
		status := apierrors.NewGenericServerResponse(code, e.request.Method, resource, e.record.Name,
			"injected by the fault proxy", retryAfterSeconds, false).Status()
		status.APIVersion, status.Kind = "v1", "Status"
		e.setStatus(code)
		rule.hits.Add(1)
		e.writer.Header().Set("Content-Type", "application/json")
		if retryAfterSeconds > 0 {
			e.writer.Header().Set("Retry-After", strconv.Itoa(retryAfterSeconds))
		}
		e.writer.WriteHeader(code)
		if json.NewEncoder(e.writer).Encode(status) != nil {
			abort()
		}
	}}
}

// Serve has a handler answer, without forwarding the request: it stands in for what the sandbox lacks.
func Serve(handler http.Handler) Fault {
	return Fault{func(e *exchange, rule *Rule) {
		rule.hits.Add(1)
		handler.ServeHTTP(e.writer, e.request)
	}}
}

// Hold keeps the request back until the rule is removed. It is dropped if its client leaves first.
func Hold() Fault { return Delay(forever) }

// Delay keeps the request back for a while before forwarding it.
func Delay(d time.Duration) Fault {
	return Fault{func(e *exchange, rule *Rule) {
		rule.hits.Add(1)
		if !rule.pause(e.request.Context(), time.After(d)) {
			abort()
		}
		e.forward(nil)
	}}
}

const forever = time.Duration(1<<63 - 1)

// DelayEvents delivers all that a watch sends late by d, in order. It holds for watches that are opened
// after it is given, and passes other requests untouched.
func DelayEvents(d time.Duration) Fault {
	return Fault{func(e *exchange, rule *Rule) {
		e.forward(func(answer *http.Response) {
			if e.record.Verb == "watch" {
				rule.hits.Add(1)
				answer.Body = delayed(e.request.Context(), answer.Body, d, rule)
			}
		})
	}}
}

// delayed reads ahead, so that the delays of a burst do not add up.
func delayed(ctx context.Context, body io.ReadCloser, d time.Duration, rule *Rule) io.ReadCloser {
	type chunk struct {
		data []byte
		err  error
		due  time.Time
	}
	chunks := make(chan chunk, 1024)
	reader, writer := io.Pipe()
	go func() {
		defer close(chunks)
		defer body.Close()
		buffer := make([]byte, 32<<10)
		for err := error(nil); err == nil; {
			var n int
			n, err = body.Read(buffer)
			select {
			case chunks <- chunk{slices.Clone(buffer[:n]), err, time.Now().Add(d)}:
			case <-ctx.Done():
				return
			}
		}
	}()
	go func() {
		defer writer.Close()
		for c := range chunks {
			if !rule.pause(ctx, time.After(time.Until(c.due))) {
				return
			}
			if _, err := writer.Write(c.data); err != nil || c.err != nil {
				writer.CloseWithError(c.err)
				return
			}
		}
	}()
	return reader
}
