// Package realnode runs a cluster of one node with real containers: the sandbox's control plane, a scheduler,
// a kubelet, kube-proxy, containerd and a registry.
//
// All of it lives in Linux namespaces of its own, with no route out, and keeps its files in memory. When the first
// process in them ends, the kernel ends the others and drops the mounts and the network. Only cgroups need removing.
package realnode

// Cluster says how to reach a running node.
type Cluster struct {
	// Kubeconfig is the path of an administrator's kubeconfig.
	Kubeconfig string
	// Registry is the address of an open registry that the node pulls from.
	Registry string
	// PID is the host's number for a process in the node's namespaces, for nsenter.
	PID string
}
