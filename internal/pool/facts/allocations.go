package facts

import (
	"fmt"
	"net/netip"

	"go4.org/netipx"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

// Allocations says who has, had or asks for each IP of one pool.
type Allocations struct {
	allocatable iprange.Set
	// Withheld has the IPs that go only to a claim that has had them.
	Withheld iprange.Set
	// Preallocated has the IPs that the pool's spec keeps for a claim, each with the claim's name.
	Preallocated map[netip.Addr]string
	// Prefix is the length of the prefix that each address stands for, or zero if it is one IP.
	Prefix    int
	addresses map[netip.Addr]holder
	records   map[netip.Addr]types.NamespacedName
	pins      map[netip.Addr]bool
}

type holder struct {
	claim     types.NamespacedName
	movedAway bool
}

// NewAllocations returns those of an empty pool that may hand out these IPs. An empty set stands for unknown ranges.
func NewAllocations(allocatable iprange.Set) *Allocations {
	return &Allocations{
		allocatable: allocatable, addresses: map[netip.Addr]holder{}, records: map[netip.Addr]types.NamespacedName{}, pins: map[netip.Addr]bool{},
	}
}

// AddAddress notes an IPAddress.
func (a *Allocations) AddAddress(address metav1.Object, claim string, ip netip.Addr) {
	a.addresses[ip] = holder{claim: types.NamespacedName{Namespace: address.GetNamespace(), Name: claim}, movedAway: MovedFrom(address) != ""}
}

// AddClaim notes what a claim wants.
func (a *Allocations) AddClaim(claim types.NamespacedName, want stored.Want) {
	switch other, contested := a.records[want.IP]; {
	case !want.IsSet():
	case !want.Recorded:
		a.pins[want.IP] = true
	case !contested || claim.String() < other.String():
		a.records[want.IP] = claim
	}
}

// Obstacle says why a claim cannot have the IP that it wants, or returns nothing if it can. It completes a sentence
// such as "10.0.0.7 ...", and names nothing in another namespace.
func (a *Allocations) Obstacle(claim types.NamespacedName, want stored.Want) string {
	name := func(other types.NamespacedName) string {
		if other.Namespace != claim.Namespace {
			return "a claim in another namespace"
		}
		return "claim " + other.Name
	}
	has, taken := a.addresses[want.IP]
	had, recorded := a.records[want.IP]
	switch {
	case has.movedAway:
		return "has moved to another management cluster"
	case taken && has.claim != claim:
		return "is taken by " + name(has.claim)
	case a.Preallocated[want.IP] != "" && a.Preallocated[want.IP] != claim.Name:
		return "is preallocated to claim " + a.Preallocated[want.IP] + " in the pool's spec"
	case recorded && !want.Recorded && had != claim:
		return fmt.Sprintf("is kept for %s, which had it before", name(had))
	case len(a.allocatable) > 0 && !a.allocatable.Contains(want.IP):
		return "is not among the IPs that the pool hands out"
	case !want.Recorded && a.Withheld.Contains(want.IP):
		return "is about to be excluded, or is in its reuse grace period"
	}
	return ""
}

// IsFree reports whether the IP may go to a claim that wants no particular one.
func (a *Allocations) IsFree(ip netip.Addr) bool {
	_, taken := a.addresses[ip]
	_, recorded := a.records[ip]
	// A provider picks a preallocated IP only for its own claim, which a pin must not keep waiting.
	pinned := a.pins[ip] && a.Preallocated[ip] == ""
	return !taken && !recorded && !pinned && !a.Withheld.Contains(ip)
}

// LowestFree returns the first of the pool's IPs that IsFree, or the invalid IP if there is none.
func (a *Allocations) LowestFree() netip.Addr {
	ranges, next := a.allocatable.Without(a.Withheld), netip.Addr.Next
	if a.Prefix != 0 {
		ranges, next = a.allocatable, func(ip netip.Addr) netip.Addr { return netipx.PrefixLastIP(netip.PrefixFrom(ip, a.Prefix)).Next() }
	}
	for _, r := range ranges {
		for ip := r.From(); r.Contains(ip); ip = next(ip) {
			if a.IsFree(ip) {
				return ip
			}
		}
	}
	return netip.Addr{}
}

// Withheld returns the IPs that a stamped pool is to exclude once they are released, and those whose reuse grace
// period has come through a move.
func Withheld(pool metav1.Object) iprange.Set {
	return stored.ExcludingOf(pool).Union(stored.ReleasedOf(pool).IPs)
}

// MovedFrom returns the namespace for whose departure an IPAddress keeps its IP taken, or nothing for any other address.
func MovedFrom(address metav1.Object) string {
	return address.GetLabels()[ippoolv1.MovedFromLabel]
}

// ParseAddress reads an IPAddress's spec.address. Cluster API admits only valid IPs.
func ParseAddress(text string) netip.Addr {
	ip, _ := netip.ParseAddr(text)
	return ip.Unmap().WithZone("")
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
		ips[i] = ParseAddress(addresses[i].Spec.Address)
	}
	return iprange.Single(ips...)
}
