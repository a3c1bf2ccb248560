// Package network is the one answer to "who has this IP?". It has no client and no clock.
//
// An IP is unique on a network, whichever pool, Cluster or Machine has it. An Inventory indexes them all by IP, a View is what it
// says about one network, and a Pool says what that means for a claim.
package network

import (
	"net/netip"
	"slices"

	"go4.org/netipx"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

// Use is the way in which an IP is taken.
type Use string

// These take an IP of a pool.
const (
	Address       Use = "address"
	Record        Use = "record"
	Pin           Use = "pin"
	Preallocation Use = "preallocation"
	GracePeriod   Use = "grace period"
)

// Slice takes a part of a Cluster's range. Its pool is the IPSlice.
const Slice Use = "slice"

// These use an IP that none of their Cluster's claims has.
const (
	Endpoint Use = "endpoint"
	// ClusterAddress is one that the Cluster has for an IPAddressClaimTemplate.
	ClusterAddress Use = "Cluster's address"
	MachineAddress Use = "Machine's address"
)

// Holder is one reason for which an IP is taken.
type Holder struct {
	Use Use
	IP  netip.Addr
	// Bits is the length of the prefix that the IP stands for, or zero.
	Bits int
	// Network does not count if Anywhere is true, as it is for a Cluster without the label.
	Network  string
	Anywhere bool
	// Pool is empty for a Cluster or a Machine. Wrapped is true if the pool is.
	Pool    provider.Ref
	Wrapped bool
	// Claim and Cluster are names in Namespace. Either may be empty.
	Namespace, Claim, Cluster string
	// Object is the address, the claim, the pool, the Cluster or the Machine. It must not be modified.
	Object metav1.Object
	// Claimant is the claim of that name, if it is known to exist.
	Claimant *ipamv1.IPAddressClaim
}

// Range returns the addresses that are taken.
func (h Holder) Range() netipx.IPRange {
	return iprange.Block(h.IP, h.Bits)
}

// IsOn reports whether the IP is taken on a network.
func (h Holder) IsOn(network string) bool {
	return h.Anywhere || h.Network == network
}

// IsUnclaimed reports whether a Cluster or a Machine uses the IP, so that a pin can import it.
func (h Holder) IsUnclaimed() bool {
	return h.Pool == provider.Ref{}
}

// IsKnownToProvider reports whether the provider of the holder's pool keeps the IP from other claims by itself.
func (h Holder) IsKnownToProvider() bool {
	_, byIPPool := h.Object.(*ippoolv1.IPPool)
	return h.Use == Address || h.Use == Preallocation && !byIPPool
}

// Claim is a claim that asks for an IP.
type Claim struct {
	Pool            provider.Ref
	Namespace, Name string
	Want            stored.Want
}

// Blocks is the one rule of who may have an IP that is taken.
func (h Holder) Blocks(c Claim) bool {
	switch {
	case h.Pool == c.Pool && h.Namespace == c.Namespace && h.Claim == c.Name:
		return false
	case c.Want.Recorded:
		// Its machine has the IP, whoever else does.
		return h.Pool == c.Pool && h.IsKnownToProvider()
	case c.Want.IsSet():
		// Of two pins, the first to be served has it.
		return !h.IsUnclaimed() && h.Use != Pin
	default:
		return true
	}
}

// Title names the holder for a reader of one pool in one namespace. It names nothing in another namespace.
func (h Holder) Title(pool provider.Ref, namespace string) string {
	kind, name := "claim", h.Claim
	switch {
	case h.Use == MachineAddress:
		kind, name = "Machine", h.Object.GetName()
	case h.IsUnclaimed(), h.Use == Slice:
		kind, name = clusterv1.ClusterKind, h.Cluster
	case h.Pool != pool && h.Namespace != namespace:
		return "a claim on another pool in another namespace"
	case h.Pool != pool:
		name += " on " + h.Pool.Title()
	}
	if h.Namespace != namespace {
		return "a " + kind + " in another namespace"
	}
	return kind + " " + name
}

// Describe completes a sentence such as "10.0.0.7 ..." for that reader.
func (h Holder) Describe(pool provider.Ref, namespace string) string {
	switch title := h.Title(pool, namespace); h.Use {
	case Address:
		return "is taken by " + title
	case Record:
		return "is kept for " + title + ", which had it before"
	case Pin:
		return "is kept for " + title + ", which is pinned to it"
	case Preallocation:
		return "is preallocated to " + title
	case Slice:
		return "is in the range of " + title
	case GracePeriod:
		return "is in its reuse grace period"
	case Endpoint:
		return "is the endpoint of " + title
	default:
		return "is an address of " + title
	}
}

// OfClaim returns the holder of the IP in a claim's record or pin, without its pool and its network. It may have none.
func OfClaim(claim metav1.Object, want stored.Want) (Holder, bool) {
	h := Holder{Use: Pin, IP: want.IP, Namespace: claim.GetNamespace(), Claim: claim.GetName(), Object: claim}
	if want.Recorded {
		h.Use = Record
	}
	return h, want.IsSet()
}

// OfPool returns the holders that a pool itself lists, without the pool and its network.
func OfPool(pool metav1.Object, preallocated map[netip.Addr]string) (all []Holder) {
	for ip, claim := range preallocated {
		all = append(all, Holder{Use: Preallocation, IP: ip, Namespace: pool.GetNamespace(), Claim: claim, Object: pool})
	}
	for _, r := range stored.ReleasedOf(pool).IPs {
		for ip := r.From(); r.Contains(ip) && len(all) < maxListed; ip = ip.Next() {
			all = append(all, Holder{Use: GracePeriod, IP: ip, Namespace: pool.GetNamespace(), Object: pool})
		}
	}
	return all
}

// OfIPPool returns the holders of an IPPool's preallocations, without its pool and its network.
func OfIPPool(ippool *ippoolv1.IPPool) (all []Holder) {
	for _, p := range ippool.Spec.PreAllocations {
		if ip := parse(p.Address); ip.IsValid() && !stored.DeletedForGood(ippool) {
			all = append(all, Holder{Use: Preallocation, IP: ip, Namespace: ippool.Namespace, Claim: p.ClaimName, Object: ippool})
		}
	}
	return all
}

// Preallocated returns the pin that a claim's IPPool has for it. It is not set if there is none.
func Preallocated(ippool *ippoolv1.IPPool, claim metav1.Object) stored.Want {
	i := slices.IndexFunc(ippool.Spec.PreAllocations, func(p ippoolv1.PreAllocation) bool { return p.ClaimName == claim.GetName() })
	if i < 0 || ippool.Namespace != claim.GetNamespace() || stored.DeletedForGood(ippool) || stored.DeletedForGood(claim) {
		return stored.Want{}
	}
	return stored.Want{IP: parse(ippool.Spec.PreAllocations[i].Address)}
}

// maxListed is far more IPs than a pool releases in one grace period. It keeps a range in a damaged annotation from using up the memory.
const maxListed = 1 << 16
