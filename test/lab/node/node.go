// Package node has the configuration of the lab's one node, which runs inside test/lab/sandbox.
package node

import "embed"

const (
	// Name is the node's.
	Name = "node"
	// Address is the node's, the API server's and the kubernetes Service's, so that pods need no kube-proxy.
	Address = "10.96.0.1"
	// ServiceRange starts with Address.
	ServiceRange = "10.96.0.0/24"
	// Dir is where the programs look for Files.
	Dir = "/run/node"
)

// Files configure containerd, the pods' network and the kubelet.
//
//go:embed containerd.toml bridge.conflist kubelet.yaml
var Files embed.FS
