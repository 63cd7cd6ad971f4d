// Package proxy stands between a client and the API server, records the requests, and injects faults.
package proxy

import (
	"bytes"
	"context"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync"

	"k8s.io/client-go/rest"
)

// Proxy serves HTTP/2 over TLS on loopback. Credentials and Impersonate headers pass through it.
type Proxy struct {
	config    *rest.Config
	target    *url.URL
	transport http.RoundTripper
	server    *httptest.Server
	writing   sync.WaitGroup

	mu          sync.Mutex
	requests    []*Request
	rules       []*Rule
	connections map[net.Conn]bool
	cut         bool
}

// Start runs a proxy to the API server of upstream until Close.
func Start(upstream *rest.Config) (*Proxy, error) {
	target, err := url.Parse(upstream.Host)
	if err != nil {
		return nil, fmt.Errorf("reading the API server's address: %w", err)
	}
	// Clients with the same TLS settings share a transport, and so their connections.
	transport, err := rest.TransportFor(&rest.Config{Host: upstream.Host, TLSClientConfig: upstream.TLSClientConfig, DisableCompression: true})
	if err != nil {
		return nil, err
	}
	p := &Proxy{target: target, transport: transport, connections: map[net.Conn]bool{}}
	p.server = httptest.NewUnstartedServer(http.HandlerFunc(p.serve))
	p.server.EnableHTTP2 = true
	p.server.Listener = gate{p.server.Listener, p}
	p.server.Config.ErrorLog = quiet()
	p.server.StartTLS()

	p.config = rest.CopyConfig(upstream)
	p.config.Host = p.server.URL
	p.config.CAData = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: p.server.Certificate().Raw})
	return p, nil
}

// quiet is the log for broken connections, which are this package's purpose.
func quiet() *log.Logger { return log.New(io.Discard, "", 0) }

// Config returns the upstream configuration, pointed at the proxy.
func (p *Proxy) Config() *rest.Config { return rest.CopyConfig(p.config) }

// Requests returns those that match picks, in order of arrival.
func (p *Proxy) Requests(match Match) []Request {
	p.mu.Lock()
	defer p.mu.Unlock()
	var picked []Request
	for _, r := range p.requests {
		if match(*r) {
			picked = append(picked, *r)
		}
	}
	return picked
}

// Cut breaks every connection and forwards nothing more until Restore: the API server is away.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cut = true
	for connection := range p.connections {
		hangUp(connection)
	}
	clear(p.connections)
}

// Restore ends a cut.
func (p *Proxy) Restore() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cut = false
}

// Close stops the proxy. When it returns, every write that was forwarded has landed or been refused.
func (p *Proxy) Close() {
	p.Cut()
	p.writing.Wait()
	p.server.Close()
}

// exchange is one request on its way through the proxy.
type exchange struct {
	proxy   *Proxy
	writer  http.ResponseWriter
	request *http.Request
	record  *Request
}

func (p *Proxy) serve(w http.ResponseWriter, req *http.Request) {
	body, err := io.ReadAll(req.Body)
	if err != nil {
		abort()
	}
	req.Body = io.NopCloser(bytes.NewReader(body))
	e := &exchange{proxy: p, writer: w, request: req, record: new(parseRequest(req, body))}
	rule := p.admit(e.record)
	if rule == nil {
		e.forward(nil)
		return
	}
	rule.fault.inject(e, rule)
}

// admit records a request and returns the newest rule that picks it, if any.
func (p *Proxy) admit(r *Request) *Rule {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.cut {
		abort()
	}
	p.requests = append(p.requests, r)
	var newest *Rule
	for _, rule := range slices.Backward(p.rules) {
		// Every rule sees every request, so that its count does not depend on the others.
		if rule.match(*r) && newest == nil {
			newest = rule
		}
	}
	return newest
}

// forward passes the request on and the answer back, after onAnswer, if given, has seen it.
func (e *exchange) forward(onAnswer func(*http.Response)) {
	ctx, done := e.begin()
	defer done()
	reverse := httputil.ReverseProxy{
		Rewrite:      func(r *httputil.ProxyRequest) { r.SetURL(e.proxy.target) },
		Transport:    e.proxy.transport,
		ErrorLog:     quiet(),
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { abort() },
		ModifyResponse: func(answer *http.Response) error {
			e.setStatus(answer.StatusCode)
			if onAnswer != nil {
				onAnswer(answer)
			}
			return nil
		},
	}
	reverse.ServeHTTP(e.writer, e.request.WithContext(ctx))
}

// begin returns the context for forwarding. A write goes on when its client is gone, so that its fate is known.
func (e *exchange) begin() (context.Context, func()) {
	e.proxy.mu.Lock()
	defer e.proxy.mu.Unlock()
	if e.proxy.cut {
		abort()
	}
	if e.request.Method == http.MethodGet {
		return e.request.Context(), func() {}
	}
	e.proxy.writing.Add(1)
	// ReverseProxy would watch the client's connection itself if the context could never end.
	ctx, cancel := context.WithCancel(context.WithoutCancel(e.request.Context()))
	return ctx, func() {
		cancel()
		e.proxy.writing.Done()
	}
}

func (e *exchange) setStatus(code int) {
	e.proxy.mu.Lock()
	defer e.proxy.mu.Unlock()
	e.record.Status = code
}

// abort ends the handler and resets its stream, with no answer.
func abort() { panic(http.ErrAbortHandler) }

// gate keeps track of connections, and hangs up on those that come during a cut.
type gate struct {
	net.Listener
	proxy *Proxy
}

func (g gate) Accept() (net.Conn, error) {
	connection, err := g.Listener.Accept()
	if err != nil {
		return nil, err
	}
	g.proxy.mu.Lock()
	defer g.proxy.mu.Unlock()
	if g.proxy.cut {
		hangUp(connection)
	} else {
		g.proxy.connections[connection] = true
	}
	return connection, nil
}

func hangUp(connection net.Conn) {
	_ = connection.Close() // fails only if it is closed already
}
