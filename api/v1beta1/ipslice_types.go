package v1beta1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// IPSliceSpec is a Cluster's slice, and the subnet that it lies in.
type IPSliceSpec struct {
	// addresses lists the slice's ranges.
	// +required
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=1024
	// +kubebuilder:validation:items:MaxLength=128
	Addresses []string `json:"addresses,omitempty"`

	// prefix is the length of the subnet's prefix.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=128
	Prefix int32 `json:"prefix,omitempty"`

	// gateway is the subnet's.
	// +optional
	// +kubebuilder:validation:MaxLength=128
	Gateway string `json:"gateway,omitempty"`
}

// IPSlice keeps the range that an IPPoolTemplate with outputs has given a Cluster. The manager writes it.
// It moves with its namespace, and can outlive the Cluster.
// +kubebuilder:object:root=true
// +kubebuilder:resource:path=ipslices,scope=Namespaced,categories=cluster-api
// +kubebuilder:storageversion
// +kubebuilder:metadata:labels="clusterctl.cluster.x-k8s.io="
// +kubebuilder:metadata:labels="clusterctl.cluster.x-k8s.io/move="
// +kubebuilder:printcolumn:name="Cluster",type="string",JSONPath=`.metadata.labels['cluster\.x-k8s\.io/cluster-name']`,description="Cluster that has the slice"
// +kubebuilder:printcolumn:name="Addresses",type="string",JSONPath=".spec.addresses",description="Ranges of the slice"
// +kubebuilder:printcolumn:name="Age",type="date",JSONPath=".metadata.creationTimestamp",description="Time since creation"
type IPSlice struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard object metadata.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec is the slice.
	// +required
	Spec IPSliceSpec `json:"spec,omitempty,omitzero"`
}

// IPSliceList is a list of IPSlices.
// +kubebuilder:object:root=true
type IPSliceList struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`
	// items is the list of IPSlices.
	Items []IPSlice `json:"items"`
}
