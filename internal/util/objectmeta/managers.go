package objectmeta

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ClusterctlManager is the field manager of clusterctl's writes, also where it is used as a library.
const ClusterctlManager = "clusterctl"

// IsClusterctl reports whether the entry is clusterctl's.
func IsClusterctl(entry metav1.ManagedFieldsEntry) bool {
	return entry.Manager == ClusterctlManager
}
