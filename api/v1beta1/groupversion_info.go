// Package v1beta1 contains the IPPool API.
// +kubebuilder:object:generate=true
// +groupName=cluster.x-k8s.io
package v1beta1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The kinds in this package.
const (
	IPPoolKind                 = "IPPool"
	IPPoolTemplateKind         = "IPPoolTemplate"
	IPSliceKind                = "IPSlice"
	IPReservationKind          = "IPReservation"
	IPAddressClaimTemplateKind = "IPAddressClaimTemplate"
)

// GroupVersion is the group and version of the types in this package.
var GroupVersion = schema.GroupVersion{Group: "cluster.x-k8s.io", Version: "v1beta1"}

// AddToScheme adds the types in this package to a scheme.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &IPPool{}, &IPPoolList{}, &IPPoolTemplate{}, &IPPoolTemplateList{},
		&IPAddressClaimTemplate{}, &IPAddressClaimTemplateList{}, &IPReservation{}, &IPReservationList{}, &IPSlice{}, &IPSliceList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
