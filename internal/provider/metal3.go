package provider

import (
	"maps"
	"net/netip"
	"slices"

	"go4.org/netipx"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

var (
	metal3Pool    = schema.GroupKind{Group: metal3Group, Kind: "IPPool"}
	metal3Claim   = schema.GroupKind{Group: metal3Group, Kind: "IPClaim"}
	metal3Address = schema.GroupKind{Group: metal3Group, Kind: "IPAddress"}
)

type metal3 struct{}

type metal3Range struct {
	Start  string `json:"start"`
	End    string `json:"end"`
	Subnet string `json:"subnet"`
}

func (metal3) Observe(pool *unstructured.Unstructured) Observation {
	spec := read[struct {
		ClusterName    string            `json:"clusterName"`
		Pools          []metal3Range     `json:"pools"`
		PreAllocations map[string]string `json:"preAllocations"`
	}](pool, "spec")
	o := Observation{WakesClaims: true, RequestAnnotation: "ipAddress", MatchesByName: true, Cluster: spec.ClusterName}
	if spec.ClusterName == "" {
		o.IgnoresPause = "Metal3 honours a pause only on a pool with spec.clusterName, so set that to a Cluster which outlives the pool's claims: Metal3 deletes the pool with it"
	}

	for _, r := range spec.Pools {
		addresses := r.addresses()
		o.Addresses, o.OpenEnded = o.Addresses.Union(addresses), o.OpenEnded || len(addresses) == 0
	}
	var taken []string
	o.Preallocated = make(map[netip.Addr]string, len(spec.PreAllocations))
	for _, claim := range slices.Sorted(maps.Keys(spec.PreAllocations)) {
		if ip, err := iprange.ParseIP(spec.PreAllocations[claim]); err == nil {
			o.Preallocated[ip], taken = claim, append(taken, ip.String())
		}
	}
	if len(spec.Pools) > 0 && !o.OpenEnded {
		// The index has the allocations of both kinds of claim.
		taken = slices.AppendSeq(taken, maps.Values(read[struct {
			Indexes map[string]string `json:"indexes"`
		}](pool, "status").Indexes))
		o.Total, o.Free = new(o.Addresses.Count()), new(o.Addresses.Without(ranges(taken...)).Count())
	}
	return o
}

// addresses returns nothing for a range that has a start and no bound. Without a start, Metal3 ignores the end
// and begins after the address that the subnet is written with.
func (r metal3Range) addresses() iprange.Set {
	first, _ := netip.ParseAddr(r.Start)
	last, _ := netip.ParseAddr(r.End)
	if subnet, err := netip.ParsePrefix(r.Subnet); err == nil {
		if !first.IsValid() {
			first, last = subnet.Addr().Next(), netip.Addr{}
		}
		if !subnet.Contains(last) {
			last = netipx.PrefixLastIP(subnet.Masked())
		}
	}
	return iprange.Of(netipx.IPRangeFrom(first, last))
}

// metal3Spec is the spec of an IPClaim or an IPAddress. Metal3 ignores the namespaces in it.
type metal3Spec struct {
	Pool    corev1.ObjectReference `json:"pool"`
	Claim   corev1.ObjectReference `json:"claim"`
	Address string                 `json:"address"`
}

func (s metal3Spec) poolRef() ipamv1.IPPoolReference {
	return ipamv1.IPPoolReference{APIGroup: metal3Pool.Group, Kind: metal3Pool.Kind, Name: s.Pool.Name}
}

func readMetal3Claim(obj *unstructured.Unstructured) client.Object {
	claim := &ipamv1.IPAddressClaim{ObjectMeta: read[metav1.ObjectMeta](obj, "metadata")}
	claim.Spec.PoolRef = read[metal3Spec](obj, "spec").poolRef()
	status := read[struct {
		Address corev1.ObjectReference `json:"address"`
		Error   string                 `json:"errorMessage"`
	}](obj, "status")
	if claim.Status.AddressRef.Name = status.Address.Name; status.Error != "" {
		claim.Status.Conditions = []metav1.Condition{{Type: ipamv1.IPAddressClaimReadyCondition, Status: metav1.ConditionFalse, Message: status.Error}}
	}
	return claim
}

func readMetal3Address(obj *unstructured.Unstructured) client.Object {
	spec := read[metal3Spec](obj, "spec")
	address := &ipamv1.IPAddress{ObjectMeta: read[metav1.ObjectMeta](obj, "metadata")}
	address.Spec = ipamv1.IPAddressSpec{PoolRef: spec.poolRef(), ClaimRef: ipamv1.IPAddressClaimReference{Name: spec.Claim.Name}, Address: spec.Address}
	for i := range address.OwnerReferences {
		if owner := &address.OwnerReferences[i]; owner.Kind == metal3Claim.Kind {
			owner.Kind = ClaimKind
		}
	}
	return address
}
