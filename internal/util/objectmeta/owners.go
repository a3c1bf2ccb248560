package objectmeta

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
)

// ClusterOwner returns the reference to the Cluster that owns obj, or nil.
func ClusterOwner(obj metav1.Object) *metav1.OwnerReference {
	owners := obj.GetOwnerReferences()
	if i := slices.IndexFunc(owners, func(o metav1.OwnerReference) bool { return o.Kind == clusterv1.ClusterKind }); i >= 0 {
		return &owners[i]
	}
	return nil
}

// OwnedBy returns a reference to a Cluster as an owner.
func OwnedBy(cluster metav1.Object) metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: clusterv1.GroupVersion.String(), Kind: clusterv1.ClusterKind, Name: cluster.GetName(), UID: cluster.GetUID()}
}
