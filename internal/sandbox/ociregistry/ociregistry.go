// Package ociregistry is the CNCF's OCI registry, in memory, as a handler for a test's own server.
package ociregistry

import (
	"context"
	"io"
	"net/http"
	"os"
	"path/filepath"

	"github.com/distribution/distribution/v3/configuration"
	_ "github.com/distribution/distribution/v3/registry/auth/htpasswd" // named in the configuration
	"github.com/distribution/distribution/v3/registry/handlers"
	_ "github.com/distribution/distribution/v3/registry/storage/driver/inmemory" // named in the configuration
	"github.com/sirupsen/logrus"
	"golang.org/x/crypto/bcrypt"
)

// New returns an empty registry that is open to all.
func New(ctx context.Context) http.Handler { return newRegistry(ctx, nil) }

// NewPrivate returns an empty registry with one user, whose password file it keeps in dir.
func NewPrivate(ctx context.Context, dir, user, password string) (http.Handler, error) {
	hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
	if err != nil {
		return nil, err
	}
	file := filepath.Join(dir, "htpasswd")
	if err := os.WriteFile(file, append([]byte(user+":"), hash...), 0o600); err != nil {
		return nil, err
	}
	return newRegistry(ctx, configuration.Auth{"htpasswd": {"realm": "charts", "path": file}}), nil
}

func newRegistry(ctx context.Context, auth configuration.Auth) http.Handler {
	logrus.SetOutput(io.Discard)
	return handlers.NewApp(ctx, &configuration.Configuration{
		Auth:    auth,
		Storage: configuration.Storage{"inmemory": nil, "maintenance": {"uploadpurging": map[any]any{"enabled": false}}},
	})
}
