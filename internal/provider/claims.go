package provider

import (
	"cmp"
	"fmt"
	"net/netip"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

// HostnameAnnotation on a claim names the host that its IP is for.
const HostnameAnnotation = ipamGroup + "/hostname"

// NamesIPPool reports whether a claim's poolRef names an IPPool, itself or through an IPPoolTemplate.
// It forgives letter case, spaces and a version after the group.
// The match condition of the redirect webhook must accept at least as much.
func NamesIPPool(ref ipamv1.IPPoolReference) bool {
	return namesOurs(ref, ippoolv1.IPPoolKind) || NamesTemplate(ref)
}

// NamesTemplate reports whether a claim's poolRef names an IPPoolTemplate.
func NamesTemplate(ref ipamv1.IPPoolReference) bool {
	return namesOurs(ref, ippoolv1.IPPoolTemplateKind)
}

func namesOurs(ref ipamv1.IPPoolReference, kind string) bool {
	group, _, _ := strings.Cut(ref.APIGroup, "/")
	return strings.EqualFold(strings.TrimSpace(group), ippoolv1.GroupVersion.Group) && strings.EqualFold(strings.TrimSpace(ref.Kind), kind)
}

// IPPoolName returns the IPPool that such a poolRef stands for in a claim of the given Cluster.
func IPPoolName(ref ipamv1.IPPoolReference, cluster string) string {
	name := strings.ToLower(strings.TrimSpace(ref.Name))
	if NamesTemplate(ref) {
		return ippoolv1.StampedName(cluster, name)
	}
	return name
}

// ClusterOf returns the name of a claim's Cluster: its spec.clusterName, its labels or its owner. It may have none.
func ClusterOf(claim metav1.Object, specClusterName string) string {
	name := cmp.Or(specClusterName, claim.GetLabels()[clusterv1.ClusterNameLabel], claim.GetLabels()[ippoolv1.RetainedForLabel])
	for _, owner := range claim.GetOwnerReferences() {
		if name == "" && owner.Kind == clusterv1.ClusterKind && strings.HasPrefix(owner.APIVersion, clusterv1.GroupVersion.Group+"/") {
			name = owner.Name
		}
	}
	return name
}

// CheckGroup says how to correct a poolRef that names a known kind with its group left out or misspelt. Otherwise it returns nothing.
func CheckGroup(group, kind string) string {
	bare, _, _ := strings.Cut(strings.TrimSpace(group), "/")
	for name := range known {
		// Metal3 serves its claims whatever their group.
		if name.Kind == kind && name != metal3Pool && group != name.Group && (bare == "" || strings.EqualFold(bare, name.Group)) {
			return fmt.Sprintf("spec.poolRef.apiGroup is %.253q, which no provider serves. Create the claim again with apiGroup: %s.", group, name.Group)
		}
	}
	return ""
}

// OwnerOf returns a claim's first owner, as Kind/name. It may have none.
func OwnerOf(claim metav1.Object) string {
	if owners := claim.GetOwnerReferences(); len(owners) > 0 {
		return owners[0].Kind + "/" + owners[0].Name
	}
	return ""
}

// IPsOf returns the IPs of some addresses.
func IPsOf(addresses []ipamv1.IPAddress) iprange.Set {
	ips := make([]netip.Addr, len(addresses))
	for i := range addresses {
		ips[i] = iprange.ParseAddress(addresses[i].Spec.Address)
	}
	return iprange.Single(ips...)
}

// ClaimUID returns the UID of the claim that owns an address, or nothing.
func ClaimUID(address metav1.Object) types.UID {
	for _, owner := range address.GetOwnerReferences() {
		if owner.Kind == ClaimKind {
			return owner.UID
		}
	}
	return ""
}
