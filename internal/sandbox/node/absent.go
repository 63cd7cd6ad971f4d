package node

// Absent returns a Node that simulates nothing, for a cluster with real ones. Its Pods take no orders.
func Absent() *Node { return &Node{stop: func() {}, namespaces: map[string]*Pods{}} }
