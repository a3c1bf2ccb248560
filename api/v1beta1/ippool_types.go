package v1beta1

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// MaxAddressCount caps the counts in status.addresses at the largest integer that every JSON reader holds exactly.
const MaxAddressCount int64 = 1<<53 - 1

// IPPoolSpec is the desired state of an IPPool.
// +kubebuilder:validation:XValidation:rule="has(self.clusterName) == has(oldSelf.clusterName) && (!has(self.clusterName) || self.clusterName == oldSelf.clusterName)",fieldPath=".clusterName",message="clusterName is immutable: delete the IPPool and create it again, which leaves the pool and its addresses alone"
type IPPoolSpec struct {
	// providerRef names the concrete pool: the provider's object that allocates the addresses.
	// It is in the IPPool's namespace or cluster-scoped, and may be created later.
	// +required
	ProviderRef ProviderReference `json:"providerRef,omitempty,omitzero"`

	// paused stops the concrete pool from allocating and releasing addresses, and readies it for a move.
	// +optional
	Paused *bool `json:"paused,omitempty"`

	// clusterName names a Cluster in this namespace. The concrete pool is paused whenever that Cluster is.
	// It is immutable, and cannot be used with a cluster-scoped pool.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:XValidation:rule="self.matches('^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')",message="must be the name of a Cluster, in lower case and without spaces"
	ClusterName string `json:"clusterName,omitempty"`

	// redirectTo names another IPPool in this namespace, to which new claims that name this one go.
	// Claims that exist keep their pool and their IP.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:XValidation:rule="self.matches('^([a-z0-9]([-.a-z0-9]*[a-z0-9])?)?$')",message="must be the name of an IPPool in this namespace, in lower case and without spaces"
	RedirectTo string `json:"redirectTo,omitempty"`

	// preAllocations keep IPs for claims in this namespace that do not exist yet. Each works as a pin on that claim would.
	// +optional
	// +listType=map
	// +listMapKey=claimName
	// +kubebuilder:validation:MaxItems=1024
	PreAllocations []PreAllocation `json:"preAllocations,omitempty"`
}

// PreAllocation is one IP for one claim.
type PreAllocation struct {
	// claimName is the name that the claim will have.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:XValidation:rule="self.matches('^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')",message="must be the name of a claim, in lower case and without spaces or a namespace"
	ClaimName string `json:"claimName,omitempty"`

	// address is the IP.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=64
	Address string `json:"address,omitempty"`
}

// ProviderReference names a concrete pool. Its group, kind and name are immutable.
// +kubebuilder:validation:XValidation:rule="self.apiVersion.split('/')[0] == oldSelf.apiVersion.split('/')[0] && self.kind == oldSelf.kind && self.name == oldSelf.name",message="the group, kind and name are immutable: delete the IPPool and create it again, which leaves the pool and its addresses alone"
type ProviderReference struct {
	// apiVersion is the group and version of the concrete pool. The version is ignored:
	// the pool is always read and written at the storage version of its CRD.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=317
	// +kubebuilder:validation:XValidation:rule="self.matches('^[a-z0-9][-.a-z0-9]*/[a-z0-9]+$')",message="must be the group/version of an IPAM provider's pool, in lower case and without spaces, such as ipam.cluster.x-k8s.io/v1alpha2"
	APIVersion string `json:"apiVersion,omitempty"`

	// kind is the kind of the concrete pool, such as InClusterIPPool.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:XValidation:rule="self.matches('^[a-zA-Z]([-a-zA-Z0-9]*[a-zA-Z0-9])?$')",message="must be a kind without spaces or a group, such as InClusterIPPool"
	Kind string `json:"kind,omitempty"`

	// name is the name of the concrete pool.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:XValidation:rule="self.matches('^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')",message="must be the name of the pool, in lower case and without spaces or a namespace"
	Name string `json:"name,omitempty"`
}

// GroupKind returns the group and kind of the concrete pool.
func (r ProviderReference) GroupKind() schema.GroupKind {
	group, _, _ := strings.Cut(r.APIVersion, "/")
	return schema.GroupKind{Group: group, Kind: r.Kind}
}

// IPPoolStatus is the observed state of an IPPool.
// +kubebuilder:validation:MinProperties=1
type IPPoolStatus struct {
	// conditions are the observations of the IPPool's state: Ready, Paused, Movable, Overlapping and Deleting,
	// UpToDate if it was stamped from a template, and Drained if it redirects.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=32
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// observedGeneration is the generation that this status describes.
	// +optional
	// +kubebuilder:validation:Minimum=1
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// addresses counts the addresses of the whole concrete pool.
	// +optional
	Addresses AddressCounts `json:"addresses,omitempty,omitzero"`

	// claims counts the claims on the concrete pool in this namespace, whichever of the two pools they name.
	// +optional
	Claims ClaimCounts `json:"claims,omitempty,omitzero"`
}

// AddressCounts counts a pool's addresses. A count that is absent is unknown. Counts are capped at 2^53-1.
// +kubebuilder:validation:MinProperties=1
type AddressCounts struct {
	// total is the number of addresses that the pool can allocate.
	// +optional
	// +kubebuilder:validation:Minimum=0
	Total *int64 `json:"total,omitempty"`

	// used is the number of allocated addresses.
	// +optional
	// +kubebuilder:validation:Minimum=0
	Used *int64 `json:"used,omitempty"`

	// free is the number of addresses left.
	// +optional
	// +kubebuilder:validation:Minimum=0
	Free *int64 `json:"free,omitempty"`
}

// ClaimCounts counts IPAddressClaims.
// +kubebuilder:validation:MinProperties=1
type ClaimCounts struct {
	// bound is the number of claims that have an address.
	// +optional
	// +kubebuilder:validation:Minimum=0
	Bound *int32 `json:"bound,omitempty"`

	// pending is the number of claims that wait for an address.
	// +optional
	// +kubebuilder:validation:Minimum=0
	Pending *int32 `json:"pending,omitempty"`
}

// IPPool wraps an IPAM provider's pool, so that the pool pauses with its Clusters and comes whole through a move.
// +kubebuilder:object:root=true
// +kubebuilder:resource:path=ippools,shortName=cipp,scope=Namespaced,categories=cluster-api
// +kubebuilder:subresource:status
// +kubebuilder:storageversion
// +kubebuilder:metadata:labels="clusterctl.cluster.x-k8s.io="
// +kubebuilder:metadata:labels="clusterctl.cluster.x-k8s.io/move-hierarchy="
// +kubebuilder:metadata:labels="cluster.x-k8s.io/v1beta1=v1beta1"
// +kubebuilder:metadata:labels="cluster.x-k8s.io/v1beta2=v1beta1"
// +kubebuilder:printcolumn:name="Kind",type="string",JSONPath=".spec.providerRef.kind",description="Kind of the concrete pool"
// +kubebuilder:printcolumn:name="Pool",type="string",JSONPath=".spec.providerRef.name",description="Name of the concrete pool"
// +kubebuilder:printcolumn:name="Ready",type="string",JSONPath=`.status.conditions[?(@.type=="Ready")].status`,description="The pool is wrapped and sound"
// +kubebuilder:printcolumn:name="Paused",type="string",JSONPath=`.status.conditions[?(@.type=="Paused")].status`,description="The concrete pool is paused"
// +kubebuilder:printcolumn:name="Movable",type="string",JSONPath=`.status.conditions[?(@.type=="Movable")].status`,description="A move would lose no address",priority=10
// +kubebuilder:printcolumn:name="Total",type="integer",JSONPath=".status.addresses.total",description="Addresses in the pool"
// +kubebuilder:printcolumn:name="Used",type="integer",JSONPath=".status.addresses.used",description="Allocated addresses"
// +kubebuilder:printcolumn:name="Free",type="integer",JSONPath=".status.addresses.free",description="Addresses left"
// +kubebuilder:printcolumn:name="Age",type="date",JSONPath=".metadata.creationTimestamp",description="Time since creation"
type IPPool struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard object metadata.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec is the desired state of the IPPool.
	// +required
	Spec IPPoolSpec `json:"spec,omitempty,omitzero"`

	// status is the observed state of the IPPool.
	// +optional
	Status IPPoolStatus `json:"status,omitempty,omitzero"`
}

// GetConditions returns the IPPool's conditions.
func (p *IPPool) GetConditions() []metav1.Condition {
	return p.Status.Conditions
}

// SetConditions replaces the IPPool's conditions.
func (p *IPPool) SetConditions(conditions []metav1.Condition) {
	p.Status.Conditions = conditions
}

// IPPoolList is a list of IPPools.
// +kubebuilder:object:root=true
type IPPoolList struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`
	// items is the list of IPPools.
	Items []IPPool `json:"items"`
}
