package sandbox

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// Root returns the top of the checkout that holds the working directory.
func Root() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for {
		if _, err := os.Stat(filepath.Join(dir, "hack", "tools.sh")); err == nil {
			return dir, nil
		}
		parent := filepath.Dir(dir)
		if parent == dir {
			return "", errors.New("the sandbox must be run from inside a checkout of Windvane")
		}
		dir = parent
	}
}

// Tool returns the path of a program that `make tools` gets, such as kubectl, helm3 or helm4.
func Tool(name string) (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	path, err := exec.LookPath(filepath.Join(root, ".tools", name))
	if err != nil {
		return "", fmt.Errorf("%s is missing: run hack/tools.sh %[1]s (%w)", name, err)
	}
	return path, nil
}

// ToolFiles returns the directory that has a Tool as bin/NAME, with all that came with it.
func ToolFiles(name string) (string, error) {
	link, err := Tool(name)
	if err != nil {
		return "", err
	}
	path, err := os.Readlink(link)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(filepath.Dir(filepath.Dir(path)))
}

// Environment returns this process's environment, changed so that a Kubernetes or Helm program talks
// only to the cluster of the kubeconfig and keeps its caches and settings under home.
func Environment(kubeconfig, home string) []string {
	env := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "HELM_") || strings.HasPrefix(variable, "KUBE") ||
			strings.HasPrefix(variable, "XDG_") || strings.HasPrefix(variable, "WATCH_NAMESPACE=")
	})
	return append(env,
		"KUBECONFIG="+kubeconfig,
		"HOME="+home,
		"DOCKER_CONFIG="+filepath.Join(home, "docker"),
		"HELM_CACHE_HOME="+filepath.Join(home, "helm", "cache"),
		"HELM_CONFIG_HOME="+filepath.Join(home, "helm", "config"),
		"HELM_DATA_HOME="+filepath.Join(home, "helm", "data"),
	)
}
