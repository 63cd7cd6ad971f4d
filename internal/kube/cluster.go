// Package kube is Windvane's access to a Kubernetes API server: requests made
// as a given account under one process-wide bound, shared discovery, and lazy
// watches that keep only a summary of each object.
package kube

import (
	"context"
	"fmt"
	"net/http"
	"sync"

	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
)

// Options configure a Cluster.
type Options struct {
	// Namespaced starts a watch for each namespace in use instead of one for
	// the whole cluster, for a process with no cluster-wide rights.
	Namespaced bool
	// MaxAnswerBytes, if set, fails a longer answer or event: for a server that is not trusted.
	MaxAnswerBytes int
}

// Cluster is one API server and what all releases on it share.
type Cluster struct {
	rest      *rest.RESTClient
	discovery *discoverer
	feeds     *feeds
	access    accessCache

	// definitionChanges maps a GroupKind to the last definitionChange of its CRD.
	definitionChanges sync.Map
}

// NewCluster returns a Cluster whose watches live as long as ctx. It makes no request.
func NewCluster(ctx context.Context, config *rest.Config, opts Options) (*Cluster, error) {
	config = rest.CopyConfig(config)
	config.QPS, config.RateLimiter, config.Timeout = -1, nil, 0 // the throttle does this job
	config.NegotiatedSerializer = scheme.Codecs.WithoutConversion()
	config.WarningHandlerWithContext = rest.NoWarnings{} // warnings quote fields of the objects sent

	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return answerLimits{next, opts.MaxAnswerBytes} })
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return fencedTransport{next} })
	config.Wrap(newThrottle().wrap) // outside the fence, which is thus checked after any wait

	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("configuring the connection to %s: %w", config.Host, err)
	}
	restClient, err := rest.UnversionedRESTClientForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, fmt.Errorf("configuring the connection to %s: %w", config.Host, err)
	}
	discoveryClient, err := discovery.NewDiscoveryClientForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, fmt.Errorf("configuring discovery for %s: %w", config.Host, err)
	}
	c := &Cluster{rest: restClient, discovery: newDiscoverer(discoveryClient), access: accessCache{answers: cache.NewExpiring()}}
	c.feeds = newFeeds(ctx, c.As(Account{}), opts.Namespaced)
	return c, nil
}

// Account is a ServiceAccount to act as. The zero Account is the process's own credentials.
type Account struct {
	Namespace, Name string
}

// IsOwn reports whether a stands for the process's own credentials.
func (a Account) IsOwn() bool { return a.Name == "" }

// User is the name under which the API server knows the account.
func (a Account) User() string { return "system:serviceaccount:" + a.Namespace + ":" + a.Name }

// As returns a Client that acts as account.
func (c *Cluster) As(account Account) *Client {
	return &Client{Cluster: c, Account: account}
}
