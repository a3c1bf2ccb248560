package facts

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	"k8s.io/utils/ptr"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/network"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

// OnNetwork returns the pool, which must exist, with all that has its IPs.
func (x *Index) OnNetwork() network.Pool {
	if x.onNetwork == nil {
		own := network.OfPool(x.Pool, x.Pool.Preallocated)
		for i := range x.Addresses {
			a := &x.Addresses[i]
			own = append(own, network.Holder{Use: network.Address, IP: a.IP, Namespace: a.Namespace, Claim: a.Claim, Object: a})
		}
		for _, ns := range x.Namespaces {
			for _, claim := range ns.Claims {
				if h, wants := network.OfClaim(claim.Claim, claim.Want); wants && (claim.Address == nil || claim.Address.IP != h.IP) {
					own = append(own, h)
				}
			}
		}
		for i := range own {
			if own[i].Use == network.Preallocation {
				own[i].Namespace = x.Ref.Namespace
			}
		}
		for _, ippool := range x.IPPools {
			own = append(own, network.OfIPPool(ippool.IPPool)...)
		}
		for i := range own {
			own[i].Pool, own[i].Bits, own[i].Network = x.Ref, x.Pool.Bits, x.Pool.Network
		}
		x.onNetwork = &network.Pool{
			View: network.ViewOf(append(own, x.Others...)), Allocatable: x.Pool.Allocatable, Withheld: stored.ExcludingOf(x.Pool), Bits: x.Pool.Bits,
			Reservations: x.Applying,
		}
	}
	return *x.onNetwork
}

// Obstacle says why a claim cannot have the IP that it wants or that is preallocated to it, or returns nothing.
func (x *Index) Obstacle(claim Binding) string {
	if x.TakesAnyIP(claim) {
		return ""
	}
	if obstacle := x.ObstacleTo(claim, cmp.Or(claim.Want.IP, x.PreallocatedTo(claim))); obstacle != "" || !claim.Want.IsSet() || x.Kind.CanBeSteered() {
		return obstacle
	}
	return "only the provider can choose to hand out"
}

// ObstacleTo says why a claim cannot have an IP, or returns nothing.
func (x *Index) ObstacleTo(claim Binding, ip netip.Addr) string {
	pool := x.OnNetwork()
	return pool.Obstacle(network.Claim{Pool: x.Ref, Namespace: claim.Namespace, Name: claim.Name, Want: claim.Want}, ip, pool.At(ip))
}

// CanBeSteered reports whether a claim can be given an IP of our choice.
func (k Kind) CanBeSteered() bool {
	return provider.Observation{AddressesAreTheRecord: k.AddressesAreTheRecord, RequestAnnotation: k.RequestAnnotation}.CanBeSteered()
}

// IsRefused reports whether the guard has refused a waiting claim some IPs, and would refuse each of them again.
func (x *Index) IsRefused(claim Binding) bool {
	refused := stored.RefusedIPs(claim)
	if len(refused) == 0 || x.Pool == nil || !claim.IsPending() {
		return false
	}
	return claim.Want.IsSet() || claim.IsFenced() || x.OnNetwork().Taken(refused).Union(x.Applying.IPs()).Covers(refused)
}

// PassedOver returns the addresses that the provider takes for free, and that the guard gives to no new claim.
func (x *Index) PassedOver() iprange.Set {
	if x.passedOver != nil {
		return *x.passedOver
	}
	x.passedOver = &iprange.Set{}
	waits := func(claim Binding) bool {
		return claim.Want.IsSet() && (claim.Address == nil || claim.Address.IP != claim.Want.IP)
	}
	// Most pools have nothing but their addresses, and need no search.
	if len(x.Others)+len(x.Applying) == 0 && !stored.HasAnnotation(x.Pool, ippoolv1.ReleasedAnnotation) &&
		!slices.ContainsFunc(x.IPPools, func(p IPPool) bool { return len(p.Spec.PreAllocations) > 0 }) &&
		!slices.ContainsFunc(x.Namespaces, func(ns *Namespace) bool { return slices.ContainsFunc(ns.Claims, waits) }) {
		return nil
	}
	*x.passedOver = x.OnNetwork().PassedOver(x.Ref)
	return *x.passedOver
}

// Counts returns the counts of the whole pool's addresses.
func (x *Index) Counts() ippoolv1.AddressCounts {
	if x.Pool == nil {
		return ippoolv1.AddressCounts{}
	}
	// A preallocated IP is used, whether or not its claim has come.
	kept := maps.Clone(x.Pool.Preallocated)
	for i := 0; i < len(x.Addresses) && len(kept) > 0; i++ {
		delete(kept, x.Addresses[i].IP)
	}
	return ippoolv1.AddressCounts{Total: capped(x.Pool.Total), Used: new(int64(len(x.Addresses) + len(kept))), Free: capped(x.free())}
}

// free returns the number of further claims that can be served, or nil if that is unknown.
func (x *Index) free() *int64 {
	if x.Pool.Free == nil {
		return nil
	}
	// The provider's count for a large pool is capped, so nothing can be taken from it.
	if len(x.Applying) > 0 && len(x.Pool.Allocatable) > 0 {
		return new(x.OnNetwork().Count(x.OnNetwork().Free()))
	}
	return new(*x.Pool.Free - network.Pool{Bits: x.Pool.Bits}.Count(x.PassedOver()))
}

func capped(count *int64) *int64 {
	if count == nil {
		return nil
	}
	return new(min(max(*count, 0), ippoolv1.MaxAddressCount))
}

// IsFull reports whether the pool has no IP for a claim that wants no particular one.
func (x *Index) IsFull() bool {
	return ptr.Deref(x.free(), 1) <= 0
}

// Unclaimed returns a Cluster or a Machine for each IP of the pool that one uses, and that no claim has or asks for.
func (x *Index) Unclaimed() (all []network.Holder) {
	for _, h := range x.Others {
		if h.IsUnclaimed() && x.Pool.Allocatable.Contains(h.IP) && (len(all) == 0 || all[len(all)-1].IP != h.IP) &&
			!slices.ContainsFunc(x.OnNetwork().At(h.IP), func(other network.Holder) bool { return !other.IsUnclaimed() }) {
			all = append(all, h)
		}
	}
	return all
}

// Elsewhere returns the pool's IPs that no copy which leaves with the namespace may hand out: those that are reserved,
// and those that something else on the network has and keeps here.
func (x *Index) Elsewhere(ns *Namespace) iprange.Set {
	var all iprange.Set
	for _, r := range x.Applying {
		switch {
		case slices.Contains(x.Pool.Companions, r.Name):
		case r.Reason() == ippoolv1.Moved:
			// These are about to leave, or have come back.
			all = append(all, r.IPs.Without(x.Present.IPs()).Without(ns.Ledger.Own.IPs())...)
		default:
			all = append(all, r.IPs...)
		}
	}
	for _, h := range x.Others {
		if h.Namespace != ns.Name && !x.Present.Contains(h.IP) {
			all = append(all, h.Range())
		}
	}
	return iprange.Of(all...).Intersect(x.Pool.Allocatable)
}

// Exemption returns the marker that must outlast the pool's other marks, because a reservation would stop the pool without it.
// Otherwise it returns nothing.
func (x *Index) Exemption() string {
	if x.Marker.Granted.IsZero() || x.Applying.IPs().Covers(x.Reservations.ByOperators().In(x.Marker.Granted.Set).IPs().Intersect(x.Pool.Allocatable)) {
		return ""
	}
	return stored.Marker{Version: x.Marker.Version, Pool: x.Marker.Pool, UID: x.Marker.UID, Granted: x.Marker.Granted, Exempt: x.Marker.Exempt}.Encode()
}
