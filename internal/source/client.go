package source

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"oras.land/oras-go/v2/registry/remote/auth"
)

const (
	userAgent    = "Windvane"
	maxRedirects = 10
)

// client talks to one source with one set of credentials, which it shows to that source's origin alone.
type client struct {
	base       *url.URL
	login      auth.Credential
	own, other *http.Transport
	http       *http.Client
	// passLogin sends the password also to another host that the index names.
	passLogin bool
}

func newClient(ctx context.Context, base *url.URL, a Auth) (*client, error) {
	own, other, err := a.tlsConfigs()
	if err != nil {
		return nil, err
	}
	login, err := a.credential(ctx, base.Host)
	if err != nil {
		return nil, err
	}
	c := &client{base: base, login: login, own: newTransport(own), other: newTransport(other), passLogin: a.PassCredentials}
	c.http = &http.Client{Transport: paced(c), CheckRedirect: checkRedirect}
	return c, nil
}

func newTransport(config *tls.Config) *http.Transport {
	return &http.Transport{
		Proxy:                 http.ProxyFromEnvironment,
		DialContext:           (&net.Dialer{Timeout: 15 * time.Second, Control: GuardDial}).DialContext,
		TLSClientConfig:       config,
		TLSHandshakeTimeout:   15 * time.Second,
		ResponseHeaderTimeout: time.Minute,
		IdleConnTimeout:       30 * time.Second,
		MaxConnsPerHost:       8,
	}
}

func originOf(u *url.URL) string {
	port := "443"
	if u.Scheme == "http" {
		port = "80"
	}
	return u.Scheme + "://" + net.JoinHostPort(strings.ToLower(u.Hostname()), cmp.Or(u.Port(), port))
}

// RoundTrip checks every request, also those that a redirect or a registry's challenge asks for.
func (c *client) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := checkURL(request.URL); err != nil {
		return nil, err
	}
	if c.isOwn(request.URL) {
		return c.own.RoundTrip(request)
	}
	return c.other.RoundTrip(request)
}

func (c *client) isOwn(u *url.URL) bool { return keepsCredentials(c.base, u) }

// keepsCredentials reports whether to is the same origin as from, or its upgrade to HTTPS on the default ports.
func keepsCredentials(from, to *url.URL) bool {
	upgraded := from.Port() == "" && originOf(to) == originOf(&url.URL{Scheme: "https", Host: from.Host})
	return upgraded || originOf(to) == originOf(from)
}

// checkRedirect is stricter than net/http, which passes credentials on to subdomains and to other ports.
func checkRedirect(request *http.Request, via []*http.Request) error {
	if len(via) > maxRedirects {
		return fmt.Errorf("more than %d redirects", maxRedirects)
	}
	request.Header.Del("Referer")
	if keepsCredentials(via[0].URL, request.URL) {
		return nil
	}
	if request.Method == http.MethodPost {
		return errors.New("the token service redirected a login to another host")
	}
	request.Header.Del("Authorization")
	return nil
}

// get returns a response whose status is 200 or 304.
func (c *client) get(ctx context.Context, u *url.URL, header http.Header) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, u.String(), nil)
	if err != nil {
		return nil, permanentf("%s is not a valid URL", displayURL(u))
	}
	maps.Copy(request.Header, header)
	request.Header.Set("User-Agent", userAgent)
	withheld := false
	switch own := c.isOwn(u); {
	case own && c.login.AccessToken != "":
		request.Header.Set("Authorization", "Bearer "+c.login.AccessToken)
	case (own || c.passLogin) && c.login.Username+c.login.Password != "":
		request.Header.Set("Authorization", "Basic "+basicToken(c.login))
	default:
		withheld = !own && c.login != auth.EmptyCredential
	}
	response, err := c.http.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode == http.StatusOK || response.StatusCode == http.StatusNotModified {
		return response, nil
	}
	defer response.Body.Close()
	if withheld && response.StatusCode == http.StatusUnauthorized {
		return nil, fmt.Errorf("%s: 401 Unauthorized: the login for %s is not passed to another host (a command's --pass-credentials allows that)", displayURL(u), c.base.Host)
	}
	return nil, fmt.Errorf("%s: %w", displayURL(u), statusError(response.StatusCode))
}

func statusError(status int) error {
	switch status {
	case http.StatusNotFound:
		return ErrNotFound
	case http.StatusUnauthorized, http.StatusForbidden:
		return fmt.Errorf("%d %s: check the credentials", status, http.StatusText(status))
	}
	return fmt.Errorf("%d %s", status, http.StatusText(status))
}

func (c *client) download(ctx context.Context, u *url.URL, what string, limit int64) ([]byte, error) {
	// Otherwise net/http unzips an archive that its server labels with Content-Encoding.
	response, err := c.get(ctx, u, http.Header{"Accept-Encoding": {"identity"}})
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	data, err := readAll(response.Body, response.ContentLength, what, limit)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", displayURL(u), err)
	}
	return data, nil
}

// displayURL leaves out the parts of a URL that can hold credentials.
func displayURL(u *url.URL) string {
	return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String()
}

var urlWithSecrets = regexp.MustCompile(`(https?://)(?:[^/\s"]*@)?([^?\s"]*)(?:\?[^\s"]*)?`)

// mask removes credentials from an error: libraries quote signed URLs, and servers can echo a login.
func (c *client) mask(err error) error {
	message := urlWithSecrets.ReplaceAllString(err.Error(), "$1$2")
	for _, secret := range []string{basicToken(c.login), c.login.Password, c.login.AccessToken, c.login.RefreshToken} {
		if secret != "" {
			message = strings.ReplaceAll(message, secret, "***")
		}
	}
	return maskedError{message, err}
}
