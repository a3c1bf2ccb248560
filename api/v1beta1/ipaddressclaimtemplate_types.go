package v1beta1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
)

// MaxClaimCount is the most claims that one Cluster gets from one IPAddressClaimTemplate.
const MaxClaimCount = 64

// IPAddressClaimTemplateSpec is the desired state of an IPAddressClaimTemplate.
// +kubebuilder:validation:XValidation:rule="!has(self.count) || !has(self.controlPlaneEndpoint)",fieldPath=".count",message="an endpoint has one IP: remove count, or use another template for controlPlaneEndpoint"
// +kubebuilder:validation:XValidation:rule="has(self.count) == has(oldSelf.count)",fieldPath=".count",message="count cannot be added or removed, because the claims' names depend on it: create another template"
type IPAddressClaimTemplateSpec struct {
	// metadata is given to new claims.
	// +optional
	Metadata ClaimMetadata `json:"metadata,omitempty,omitzero"`

	// poolRef is whatever a claim in the Cluster's namespace may name: an IPPool, an IPPoolTemplate or a provider's pool.
	// Claims that exist keep their pool when it changes.
	// +required
	PoolRef ipamv1.IPPoolReference `json:"poolRef,omitempty,omitzero"`

	// variable names the topology variable that gets the IP, or a field of one, such as controlPlaneEndpoint.host.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=256
	Variable string `json:"variable,omitempty"`

	// controlPlaneEndpoint makes the IP the host of the Cluster's spec.controlPlaneEndpoint.
	// +optional
	ControlPlaneEndpoint *ControlPlaneEndpoint `json:"controlPlaneEndpoint,omitempty"`

	// count gives each Cluster that many claims, and the variable a list. Raising it appends, and lowering it releases nothing that a Cluster has been given.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=64
	Count *int32 `json:"count,omitempty"`

	// reclaimPolicy Retain keeps a Cluster's claims for the next Cluster of that name. The default is Delete.
	// +optional
	ReclaimPolicy ReclaimPolicy `json:"reclaimPolicy,omitempty"`

	// allowedNamespaces selects the other namespaces whose Clusters may use the template through their class.
	// An empty selector selects all of them. Without one, only Clusters in the template's namespace may.
	// +optional
	AllowedNamespaces *metav1.LabelSelector `json:"allowedNamespaces,omitempty"`
}

// ClaimMetadata is the metadata of a template's claims. In a value, {{ .cluster.name }}, {{ .cluster.namespace }}
// and {{ .claim.name }} stand for those names.
type ClaimMetadata struct {
	// labels are put on each claim.
	// +optional
	// +kubebuilder:validation:MaxProperties=64
	Labels map[string]string `json:"labels,omitempty"`

	// annotations are put on each claim.
	// +optional
	// +kubebuilder:validation:MaxProperties=64
	Annotations map[string]string `json:"annotations,omitempty"`
}

// ControlPlaneEndpoint is the rest of an endpoint whose host is claimed.
type ControlPlaneEndpoint struct {
	// port is for the Clusters that give none.
	// +optional
	// +default=6443
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	Port int32 `json:"port,omitempty"`
}

// IPAddressClaimTemplateStatus is the observed state of an IPAddressClaimTemplate.
// +kubebuilder:validation:MinProperties=1
type IPAddressClaimTemplateStatus struct {
	// conditions are the observations of the template's state: Ready.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=32
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// observedGeneration is the generation that this status describes.
	// +optional
	// +kubebuilder:validation:Minimum=1
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// clusters counts the Clusters that name the template, themselves or through their class.
	// +optional
	Clusters ClusterCounts `json:"clusters,omitempty,omitzero"`
}

// IPAddressClaimTemplate gives each Cluster that names it addresses from a pool, such as its control plane's VIP.
// +kubebuilder:object:root=true
// +kubebuilder:resource:path=ipaddressclaimtemplates,shortName=ipact,scope=Namespaced,categories=cluster-api
// +kubebuilder:subresource:status
// +kubebuilder:storageversion
// +kubebuilder:metadata:labels="clusterctl.cluster.x-k8s.io="
// +kubebuilder:metadata:labels="clusterctl.cluster.x-k8s.io/move-hierarchy="
// +kubebuilder:metadata:labels="cluster.x-k8s.io/v1beta1=v1beta1"
// +kubebuilder:metadata:labels="cluster.x-k8s.io/v1beta2=v1beta1"
// +kubebuilder:printcolumn:name="Pool",type="string",JSONPath=".spec.poolRef.name",description="Pool that the claims name"
// +kubebuilder:printcolumn:name="Variable",type="string",JSONPath=".spec.variable",description="Topology variable that gets the IP"
// +kubebuilder:printcolumn:name="Ready",type="string",JSONPath=`.status.conditions[?(@.type=="Ready")].status`,description="The template can serve its Clusters"
// +kubebuilder:printcolumn:name="Served",type="integer",JSONPath=".status.clusters.served",description="Clusters that have their addresses"
// +kubebuilder:printcolumn:name="Waiting",type="integer",JSONPath=".status.clusters.waiting",description="Clusters that do not"
// +kubebuilder:printcolumn:name="Age",type="date",JSONPath=".metadata.creationTimestamp",description="Time since creation"
type IPAddressClaimTemplate struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard object metadata.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec is the desired state of the IPAddressClaimTemplate.
	// +required
	Spec IPAddressClaimTemplateSpec `json:"spec,omitempty,omitzero"`

	// status is the observed state of the IPAddressClaimTemplate.
	// +optional
	Status IPAddressClaimTemplateStatus `json:"status,omitempty,omitzero"`
}

// GetConditions returns the template's conditions.
func (t *IPAddressClaimTemplate) GetConditions() []metav1.Condition {
	return t.Status.Conditions
}

// SetConditions replaces the template's conditions.
func (t *IPAddressClaimTemplate) SetConditions(conditions []metav1.Condition) {
	t.Status.Conditions = conditions
}

// IPAddressClaimTemplateList is a list of IPAddressClaimTemplates.
// +kubebuilder:object:root=true
type IPAddressClaimTemplateList struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`
	// items is the list of IPAddressClaimTemplates.
	Items []IPAddressClaimTemplate `json:"items"`
}
