package v1beta1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// MaxSliceSize is the most addresses that one Cluster's slice can have.
const MaxSliceSize = 1 << 24

// IPPoolTemplateSpec is the desired state of an IPPoolTemplate.
// +kubebuilder:validation:XValidation:rule="has(self.carve) == has(oldSelf.carve)",fieldPath=".carve",message="carve cannot be added or removed: create another template"
// +kubebuilder:validation:XValidation:rule="has(self.provider) != has(self.outputs)",message="give either provider, for a pool, or outputs, for a range in the Cluster's variables"
// +kubebuilder:validation:XValidation:rule="has(self.outputs) == has(oldSelf.outputs)",fieldPath=".outputs",message="outputs cannot take the place of provider, nor provider theirs: create another template"
type IPPoolTemplateSpec struct {
	// metadata is given to the pool and its IPPool, or to the IPSlice.
	// +optional
	Metadata StampedMetadata `json:"metadata,omitempty,omitzero"`

	// provider describes the concrete pool that each Cluster gets.
	// +optional
	Provider ProviderTemplate `json:"provider,omitempty,omitzero"`

	// outputs write each Cluster's slice into its topology variables, in place of a pool.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=16
	Outputs []Output `json:"outputs,omitempty"`

	// reclaimPolicy Retain keeps a Cluster's pool or slice for the next Cluster of that name. The default is Delete.
	// +optional
	ReclaimPolicy ReclaimPolicy `json:"reclaimPolicy,omitempty"`

	// carve gives each Cluster a slice of its own, as the pool's spec.addresses or in the outputs.
	// +optional
	Carve *Carve `json:"carve,omitempty"`

	// variables put the values of a Cluster's topology variables into the pool's spec.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	Variables []TemplateVariable `json:"variables,omitempty"`

	// allowedNamespaces selects the other namespaces whose Clusters may use the template.
	// An empty selector selects all of them. Without one, only Clusters in the template's namespace may.
	// +optional
	AllowedNamespaces *metav1.LabelSelector `json:"allowedNamespaces,omitempty"`
}

// ReclaimPolicy says what becomes of a Cluster's addresses when it is deleted.
// +kubebuilder:validation:Enum=Delete;Retain
type ReclaimPolicy string

// The policies.
const (
	ReclaimDelete ReclaimPolicy = "Delete"
	ReclaimRetain ReclaimPolicy = "Retain"
)

// Output puts one fact about a slice into a variable.
type Output struct {
	// variable is a topology variable, or a part of one, such as ipv4Config.addresses or lb.ranges[0].start.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=256
	Variable string `json:"variable,omitempty"`

	// value is what the variable gets.
	// +required
	Value OutputValue `json:"value,omitempty"`
}

// OutputValue is a fact about a slice.
// +kubebuilder:validation:Enum=Ranges;First;Last;CIDR;Gateway;Prefix
type OutputValue string

// The values of an output.
const (
	// OutputRanges is each run as first-last: in a list, or in one string with commas.
	OutputRanges OutputValue = "Ranges"
	// OutputFirst and OutputLast are the ends of a slice that is one run.
	OutputFirst OutputValue = "First"
	OutputLast  OutputValue = "Last"
	// OutputCIDR is a slice that is one aligned block.
	OutputCIDR OutputValue = "CIDR"
	// OutputGateway and OutputPrefix are those of the slice's subnet.
	OutputGateway OutputValue = "Gateway"
	OutputPrefix  OutputValue = "Prefix"
)

// StampedMetadata is the metadata of stamped objects.
type StampedMetadata struct {
	// labels are put on the concrete pool and on the IPPool.
	// +optional
	// +kubebuilder:validation:MaxProperties=64
	Labels map[string]string `json:"labels,omitempty"`
}

// ProviderTemplate describes a concrete pool. Its group and kind are immutable.
// +kubebuilder:validation:XValidation:rule="self.apiVersion.split('/')[0] == oldSelf.apiVersion.split('/')[0] && self.kind == oldSelf.kind",message="the group and kind are immutable: create another template"
type ProviderTemplate struct {
	// apiVersion is the group and version of the pool. The version is ignored, as in an IPPool.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=317
	// +kubebuilder:validation:XValidation:rule="self.matches('^[a-z0-9][-.a-z0-9]*/[a-z0-9]+$')",message="must be the group/version of an IPAM provider's pool, in lower case and without spaces, such as ipam.cluster.x-k8s.io/v1alpha2"
	APIVersion string `json:"apiVersion,omitempty"`

	// kind is a namespaced kind of pool, such as InClusterIPPool.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:XValidation:rule="self.matches('^[a-zA-Z]([-a-zA-Z0-9]*[a-zA-Z0-9])?$')",message="must be a kind without spaces or a group, such as InClusterIPPool"
	Kind string `json:"kind,omitempty"`

	// spec is the pool's spec, as the storage version of its CRD has it.
	// +optional
	// +kubebuilder:pruning:PreserveUnknownFields
	Spec runtime.RawExtension `json:"spec,omitempty,omitzero"`
}

// GroupKind returns the group and kind of the stamped pools.
func (p ProviderTemplate) GroupKind() schema.GroupKind {
	return ProviderReference{APIVersion: p.APIVersion, Kind: p.Kind}.GroupKind()
}

// Carve says where slices come from and how large they are.
type Carve struct {
	// from lists the addresses to carve from: single IPs, ranges such as 10.0.1.0-10.0.1.99, or CIDRs.
	// It may only be appended to. Its slices get the prefix and the gateway in provider.spec. It is optional once
	// there are subnets, among which it comes first and has the name default.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MaxLength=128
	From []string `json:"from,omitempty"`

	// subnets are more addresses to carve from, each with its own prefix and gateway. A slice lies in one of them.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=64
	Subnets []Subnet `json:"subnets,omitempty"`

	// subnetVariable names a topology variable whose value is the name of a Cluster's subnet.
	// A Cluster without it gets the first subnet that has room.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=256
	SubnetVariable string `json:"subnetVariable,omitempty"`

	// addressCount is the number of addresses that each Cluster gets.
	// +required
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=16777216
	AddressCount int32 `json:"addressCount,omitempty"`

	// addressCountVariable names a topology variable whose value replaces addressCount for the Clusters that have it.
	// A Cluster for which it is 0 gets no pool.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=256
	AddressCountVariable string `json:"addressCountVariable,omitempty"`

	// keepFree makes a slice grow within its subnet, so that this many addresses stay free for a rollout's surge.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=16777216
	KeepFree int32 `json:"keepFree,omitempty"`

	// maxAddressCount is the size past which keepFree does not grow a slice. It is required with keepFree.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=16777216
	MaxAddressCount int32 `json:"maxAddressCount,omitempty"`
}

// Subnet is addresses to carve from that share a prefix and a gateway.
type Subnet struct {
	// name is what subnetVariable, the status and the metrics call the subnet.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:XValidation:rule="self.matches('^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')",message="must be a name in lower case and without spaces, such as rack-b"
	Name string `json:"name,omitempty"`

	// from lists single IPs, ranges or CIDRs. It may only be appended to.
	// +required
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MaxLength=128
	From []string `json:"from,omitempty"`

	// prefix is the length of the subnet's prefix, which becomes the pool's spec.prefix.
	// +required
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=128
	Prefix int32 `json:"prefix,omitempty"`

	// gateway becomes the pool's spec.gateway. Without one, the pool has none.
	// +optional
	// +kubebuilder:validation:MaxLength=128
	Gateway string `json:"gateway,omitempty"`

	// closed keeps new slices out of the subnet. Those that it has stay, and can grow.
	// +optional
	Closed *bool `json:"closed,omitempty"`
}

// TemplateVariable puts one value into the pool's spec.
type TemplateVariable struct {
	// name is a topology variable, or a field of one, such as network.gateway.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=256
	Name string `json:"name,omitempty"`

	// path is the JSON pointer to the field that gets the value, such as /spec/gateway.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=256
	Path string `json:"path,omitempty"`
}

// IPPoolTemplateStatus is the observed state of an IPPoolTemplate.
// +kubebuilder:validation:MinProperties=1
type IPPoolTemplateStatus struct {
	// conditions are the observations of the template's state: Ready, and SlicesReclaimed if it carves.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=32
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// observedGeneration is the generation that this status describes.
	// +optional
	// +kubebuilder:validation:Minimum=1
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// addresses counts the addresses in all subnets that a slice can have. Used ones belong to some pool, or are reserved.
	// +optional
	Addresses AddressCounts `json:"addresses,omitempty,omitzero"`

	// subnets counts the addresses of each subnet.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=65
	Subnets []SubnetStatus `json:"subnets,omitempty"`

	// roomForClusters is how many more Clusters of the default size are sure to get a slice.
	// With subnetVariable that is the room in the fullest open subnet.
	// +optional
	// +kubebuilder:validation:Minimum=0
	RoomForClusters *int64 `json:"roomForClusters,omitempty"`

	// clusters counts the Clusters whose class names the template.
	// +optional
	Clusters ClusterCounts `json:"clusters,omitempty,omitzero"`
}

// SubnetStatus counts the addresses of one subnet. Counts are capped at 2^53-1.
type SubnetStatus struct {
	// name is the subnet's, or default for carve.from.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name,omitempty"`

	// closed is true if the subnet takes no new slices.
	// +optional
	Closed *bool `json:"closed,omitempty"`

	// carved is the number of addresses in the template's slices in this management cluster.
	// +optional
	Carved *int64 `json:"carved,omitempty"`

	// reserved is the number of other addresses that are taken: by slices elsewhere, by other pools or by gateways.
	// +optional
	Reserved *int64 `json:"reserved,omitempty"`

	// free is the number of addresses left to carve.
	// +optional
	Free *int64 `json:"free,omitempty"`

	// roomForClusters is how many more slices of the default size fit.
	// +optional
	RoomForClusters *int64 `json:"roomForClusters,omitempty"`
}

// ClusterCounts counts Clusters.
// +kubebuilder:validation:MinProperties=1
type ClusterCounts struct {
	// served is the number of Clusters that have what the template gives.
	// +optional
	// +kubebuilder:validation:Minimum=0
	Served *int32 `json:"served,omitempty"`

	// waiting is the number of Clusters that do not have it yet. Their IPPoolsReady condition says why.
	// +optional
	// +kubebuilder:validation:Minimum=0
	Waiting *int32 `json:"waiting,omitempty"`
}

// IPPoolTemplate gives each Cluster of a ClusterClass a pool of its own, or a range in its variables.
// +kubebuilder:object:root=true
// +kubebuilder:resource:path=ippooltemplates,shortName=cippt,scope=Namespaced,categories=cluster-api
// +kubebuilder:subresource:status
// +kubebuilder:storageversion
// +kubebuilder:metadata:labels="clusterctl.cluster.x-k8s.io="
// +kubebuilder:metadata:labels="clusterctl.cluster.x-k8s.io/move-hierarchy="
// +kubebuilder:metadata:labels="cluster.x-k8s.io/v1beta1=v1beta1"
// +kubebuilder:metadata:labels="cluster.x-k8s.io/v1beta2=v1beta1"
// +kubebuilder:printcolumn:name="Kind",type="string",JSONPath=".spec.provider.kind",description="Kind of the stamped pools"
// +kubebuilder:printcolumn:name="Ready",type="string",JSONPath=`.status.conditions[?(@.type=="Ready")].status`,description="The template can serve its Clusters"
// +kubebuilder:printcolumn:name="Served",type="integer",JSONPath=".status.clusters.served",description="Clusters that have their pool"
// +kubebuilder:printcolumn:name="Waiting",type="integer",JSONPath=".status.clusters.waiting",description="Clusters that have none yet"
// +kubebuilder:printcolumn:name="Free",type="integer",JSONPath=".status.addresses.free",description="Addresses left to carve"
// +kubebuilder:printcolumn:name="Room",type="integer",JSONPath=".status.roomForClusters",priority=1,description="Further Clusters that fit"
// +kubebuilder:printcolumn:name="Age",type="date",JSONPath=".metadata.creationTimestamp",description="Time since creation"
type IPPoolTemplate struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard object metadata.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec is the desired state of the IPPoolTemplate.
	// +required
	Spec IPPoolTemplateSpec `json:"spec,omitempty,omitzero"`

	// status is the observed state of the IPPoolTemplate.
	// +optional
	Status IPPoolTemplateStatus `json:"status,omitempty,omitzero"`
}

// GetConditions returns the template's conditions.
func (t *IPPoolTemplate) GetConditions() []metav1.Condition {
	return t.Status.Conditions
}

// SetConditions replaces the template's conditions.
func (t *IPPoolTemplate) SetConditions(conditions []metav1.Condition) {
	t.Status.Conditions = conditions
}

// IPPoolTemplateList is a list of IPPoolTemplates.
// +kubebuilder:object:root=true
type IPPoolTemplateList struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`
	// items is the list of IPPoolTemplates.
	Items []IPPoolTemplate `json:"items"`
}

// StampedName returns the name of the concrete pool and of the IPPool that a Cluster gets from a template.
func StampedName(cluster, template string) string {
	return cluster + "-" + template
}
