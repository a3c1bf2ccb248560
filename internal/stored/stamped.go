package stored

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

// IsStamped reports whether a pool or an IPPool was made from an IPPoolTemplate.
func IsStamped(obj metav1.Object) bool {
	return obj.GetLabels()[ippoolv1.TemplateLabel] != ""
}

// TemplateOf returns the template that an object was stamped from, or the zero name.
func TemplateOf(obj metav1.Object) types.NamespacedName {
	labels := obj.GetLabels()
	return types.NamespacedName{Namespace: labels[ippoolv1.TemplateNamespaceLabel], Name: labels[ippoolv1.TemplateLabel]}
}

// SliceOf returns the addresses that a stamped IPPool has from its template.
func SliceOf(ippool metav1.Object) iprange.Set {
	slice, _ := iprange.ParseList(ippool.GetAnnotations()[ippoolv1.SliceAnnotation])
	return slice
}

// IsRetained reports whether an object outlives its Cluster.
func IsRetained(obj metav1.Object) bool {
	return obj.GetLabels()[ippoolv1.RetainedForLabel] != ""
}

// IsInSlice reports whether a Cluster's provider has made a pool inside an IPSlice.
func IsInSlice(pool metav1.Object) bool {
	return pool.GetLabels()[ippoolv1.InSliceLabel] != ""
}
