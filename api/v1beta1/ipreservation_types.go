package v1beta1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// MaxReservationEntries is the most entries in an IPReservation's spec.addresses.
const MaxReservationEntries = 10000

// IPReservationSpec is the desired state of an IPReservation.
type IPReservationSpec struct {
	// addresses lists single IPs, ranges or CIDRs, of either family.
	// +required
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=10000
	// +kubebuilder:validation:items:MaxLength=128
	Addresses []string `json:"addresses,omitempty"`

	// description says who has the addresses.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	Description string `json:"description,omitempty"`
}

// IPReservation says that IPs are elsewhere. This management cluster gives them to no new claim and no new slice on their network.
// clusterctl does not move it.
// +kubebuilder:object:root=true
// +kubebuilder:resource:path=ipreservations,shortName=cipr,scope=Cluster
// +kubebuilder:storageversion
// +kubebuilder:metadata:labels="clusterctl.cluster.x-k8s.io="
// +kubebuilder:metadata:labels="cluster.x-k8s.io/v1beta1=v1beta1"
// +kubebuilder:metadata:labels="cluster.x-k8s.io/v1beta2=v1beta1"
// +kubebuilder:printcolumn:name="Network",type="string",JSONPath=`.metadata.labels.ippool\.cluster\.x-k8s\.io/network`,description="Network of the addresses"
// +kubebuilder:printcolumn:name="Reason",type="string",JSONPath=`.metadata.labels.ippool\.cluster\.x-k8s\.io/reason`,description="Why the manager or the plugin wrote it"
// +kubebuilder:printcolumn:name="Addresses",type="string",JSONPath=".spec.addresses",description="Addresses that are elsewhere"
// +kubebuilder:printcolumn:name="Age",type="date",JSONPath=".metadata.creationTimestamp",description="Time since creation"
// +kubebuilder:printcolumn:name="Description",type="string",JSONPath=".spec.description",description="Who has the addresses",priority=1
type IPReservation struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard object metadata.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec is the desired state of the IPReservation.
	// +required
	Spec IPReservationSpec `json:"spec,omitempty,omitzero"`
}

// IPReservationList is a list of IPReservations.
// +kubebuilder:object:root=true
type IPReservationList struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`
	// items is the list of IPReservations.
	Items []IPReservation `json:"items"`
}

// ReservationReason is a value of ReasonLabel.
type ReservationReason string

// The reasons. An operator's reservation, such as another management cluster's share, has none.
const (
	// Moved is for IPs that have left this management cluster, or are leaving it.
	Moved ReservationReason = "Moved"
	// Inherited is for IPs that were taken or reserved where a pool or a template came from.
	Inherited ReservationReason = "Inherited"
	// Contested is for a range that a template in another management cluster carves too.
	Contested ReservationReason = "Contested"
	// InUse is for IPs that Nodes had, and no claim did, when a restored pool was resumed.
	InUse ReservationReason = "InUse"
)
