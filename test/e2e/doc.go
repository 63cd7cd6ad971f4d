// Package e2e tests Windvane as Pods on a cluster that runs containers. `make e2e` runs it, with the build tag e2e.
//
// The tests push images to a registry and talk to the API server, and know nothing else of the cluster.
package e2e
