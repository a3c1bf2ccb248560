package provider

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
)

// SliceKind is that of IPSlices.
var SliceKind = Kind{GroupKind: ippoolv1.GroupVersion.WithKind(ippoolv1.IPSliceKind).GroupKind(), Resource: ippoolv1.GroupVersion.WithResource("ipslices")}

// ReadSlice returns an IPSlice as a pool that no claim names. It is carved, counted and reserved as a stamped pool is.
func ReadSlice(slice *ippoolv1.IPSlice) *Pool {
	obj := &unstructured.Unstructured{}
	obj.Object, _ = runtime.DefaultUnstructuredConverter.ToUnstructured(slice)
	obj.SetGroupVersionKind(SliceKind.GroupVersionKind())
	return Read(obj)
}

// IsMadeFor reports whether a Cluster's provider has made the pool for it.
func (p *Pool) IsMadeFor(cluster *clusterv1.Cluster) bool {
	infrastructure := cluster.Spec.InfrastructureRef
	isCluster := func(owner metav1.OwnerReference) bool {
		return owner.UID == cluster.UID || owner.Kind == infrastructure.Kind && owner.Name == infrastructure.Name
	}
	return p.GetNamespace() == cluster.Namespace && p.GetLabels()[ippoolv1.TemplateLabel] == "" &&
		(p.GetLabels()[clusterv1.ClusterNameLabel] == cluster.Name || slices.ContainsFunc(p.GetOwnerReferences(), isCluster))
}
