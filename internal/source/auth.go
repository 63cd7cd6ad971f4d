package source

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"
)

// Auth holds the credentials and the trust for one repository or registry. CA, Cert and Key are PEM.
type Auth struct {
	Username, Password, Token       string
	DockerConfigJSON, CA, Cert, Key []byte
	// The rest are Helm's flags of those names. Only the command line sets them.
	InsecureSkipTLSVerify, PlainHTTP, PassCredentials bool
}

// AuthFromSecret reads a Secret's data by the key names that Kubernetes and Flux use.
func AuthFromSecret(data map[string][]byte) (Auth, error) {
	first := func(keys ...string) []byte {
		for _, key := range keys {
			if len(data[key]) > 0 {
				return data[key]
			}
		}
		return nil
	}
	// `echo secret | base64` and --from-file leave a line ending that was never meant.
	line := func(keys ...string) string { return strings.TrimRight(string(first(keys...)), "\r\n") }
	a := Auth{
		Username:         line("username"),
		Password:         line("password"),
		Token:            line("bearerToken", "token"),
		DockerConfigJSON: first(".dockerconfigjson"),
		CA:               first("ca.crt", "caFile"),
		Cert:             first("tls.crt", "certFile"),
		Key:              first("tls.key", "keyFile"),
	}
	if a.identity() == "" {
		return Auth{}, permanentf("the Secret has none of the keys username, password, bearerToken, .dockerconfigjson, ca.crt, tls.crt and tls.key")
	}
	if (a.Username == "") != (a.Password == "") {
		return Auth{}, permanentf("the Secret needs both of the keys username and password")
	}
	if (a.Cert == nil) != (a.Key == nil) {
		return Auth{}, permanentf("the Secret needs both of the keys tls.crt and tls.key")
	}
	return a, nil
}

// identity tells one set of credentials from another. It is empty for none.
func (a Auth) identity() string {
	parts := [][]byte{[]byte(a.Username), []byte(a.Password), []byte(a.Token), a.DockerConfigJSON, a.CA, a.Cert, a.Key}
	if a.InsecureSkipTLSVerify || a.PlainHTTP || a.PassCredentials {
		parts = append(parts, fmt.Append(nil, a.InsecureSkipTLSVerify, a.PlainHTTP, a.PassCredentials))
	}
	if !slices.ContainsFunc(parts, func(part []byte) bool { return len(part) > 0 }) {
		return ""
	}
	return digestOfParts(parts...)
}

// credential picks what to log in to host with.
func (a Auth) credential(ctx context.Context, host string) (auth.Credential, error) {
	given := auth.Credential{Username: a.Username, Password: a.Password, AccessToken: a.Token}
	if given != auth.EmptyCredential || len(a.DockerConfigJSON) == 0 {
		return given, nil
	}
	store, err := credentials.NewMemoryStoreFromDockerConfig(a.DockerConfigJSON)
	if err != nil {
		// The library's message can quote the decoded login.
		return given, permanentf(`.dockerconfigjson is not a Docker configuration: it needs {"auths": {HOST: {"auth": base64 of USER:PASSWORD}}}`)
	}
	hosts := []string{host}
	if dockerHub := []string{"docker.io", "index.docker.io", "registry-1.docker.io"}; slices.Contains(dockerHub, host) {
		hosts = dockerHub
	}
	for _, name := range hosts {
		found, err := store.Get(ctx, name)
		if err != nil {
			return given, fmt.Errorf("reading .dockerconfigjson: %w", err)
		}
		given = cmp.Or(given, found)
	}
	return given, nil
}

// tlsConfigs returns the settings for the source's own host, and those for any other, which lack the certificate.
func (a Auth) tlsConfigs() (own, other *tls.Config, err error) {
	other = &tls.Config{MinVersion: tls.VersionTLS12, InsecureSkipVerify: a.InsecureSkipTLSVerify} //nolint:gosec // the user's own choice
	if len(a.CA) > 0 {
		if other.RootCAs, err = x509.SystemCertPool(); err != nil {
			return nil, nil, fmt.Errorf("reading the system's certificates: %w", err)
		}
		if !other.RootCAs.AppendCertsFromPEM(a.CA) {
			return nil, nil, permanentf("ca.crt holds no PEM certificate")
		}
	}
	own = other.Clone()
	if len(a.Cert) > 0 || len(a.Key) > 0 {
		pair, err := tls.X509KeyPair(a.Cert, a.Key)
		if err != nil {
			return nil, nil, permanentf("reading tls.crt and tls.key: %w", err)
		}
		own.Certificates = []tls.Certificate{pair}
	}
	return own, other, nil
}

func basicToken(login auth.Credential) string {
	return base64.StdEncoding.EncodeToString([]byte(login.Username + ":" + login.Password))
}
