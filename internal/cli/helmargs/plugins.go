package helmargs

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"

	helmcli "helm.sh/helm/v4/pkg/cli"
	"helm.sh/helm/v4/pkg/getter"
)

// gettersOf returns Helm's downloaders, and its plugins'. Helm tells those that this process is
// HELM_BIN, and some run that, as helm-secrets does. So they are told of a program that can answer.
func gettersOf(settings *helmcli.EnvSettings) getter.Providers {
	defer func(self string) { os.Args[0] = self }(os.Args[0])
	os.Args[0] = cmp.Or(os.Getenv("HELM_BIN"), findHelm())
	return getter.All(settings)
}

// findHelm returns the windvane-helm beside this binary, or else the helm on the PATH.
func findHelm() string {
	if self, err := os.Executable(); err == nil {
		if path, err := exec.LookPath(filepath.Join(filepath.Dir(self), "windvane-helm")); err == nil {
			return path
		}
	}
	return "helm"
}
