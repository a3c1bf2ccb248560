package facts

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/cluster-api-ippool/ippool/internal/stored"
)

// Wait is a claim without an address, and the reason for that.
type Wait struct {
	Claim *Claim
	// Cause is one word for Why.
	Cause, Why string
	// Unexplained is true if nothing is in the way, and the provider may just not have got to the claim.
	Unexplained bool
	// Moving is true while clusterctl is at work in the claim's namespace.
	Moving bool
}

// Cause is why a claim has no address. It is the action of the claim's event.
type Cause string

// The causes, in the order in which they are looked for.
const (
	InvalidPool     Cause = "InvalidPool"
	PoolNotFound    Cause = "PoolNotFound"
	PoolPaused      Cause = "PoolPaused"
	ClaimFenced     Cause = "ClaimFenced"
	ClaimPaused     Cause = "ClaimPaused"
	ClusterPaused   Cause = "ClusterPaused"
	ClusterNotFound Cause = "ClusterNotFound"
	AddressTaken    Cause = "AddressTaken"
	Exhausted       Cause = "Exhausted"
	PoolNotReady    Cause = "PoolNotReady"
	ProviderError   Cause = "ProviderError"
	NoAnswer        Cause = "NoAnswer"
)

// MayBeServed reports whether nothing that the manager knows of is in the claim's way.
func (c Cause) MayBeServed() bool {
	return c == NoAnswer || c == ProviderError
}

// CauseOfWait returns why a pending claim waits.
func (x *Index) CauseOfWait(ns *Namespace, claim Binding) Cause {
	switch {
	case x.Kind.Problem != nil:
		return InvalidPool
	case x.Pool == nil:
		return PoolNotFound
	case stored.IsPaused(x.Pool):
		return PoolPaused
	case claim.IsFenced():
		return ClaimFenced
	case stored.IsPaused(claim.Claim):
		return ClaimPaused
	}
	// The provider goes by the pool's Cluster if that has one.
	name, named := cmp.Or(x.Pool.Cluster, claim.Cluster), x.Pool.Cluster != "" || claim.NamesCluster
	cluster := slices.IndexFunc(ns.Clusters, func(c Cluster) bool { return c.Name == name })
	switch {
	case named && cluster >= 0 && ns.Clusters[cluster].Paused:
		return ClusterPaused
	case named && cluster < 0:
		return ClusterNotFound
	case x.Obstacle(claim) != "":
		return AddressTaken
	case x.IsFull() && x.TakesAnyIP(claim):
		return Exhausted
	case x.Pool.NotReady != "":
		return PoolNotReady
	case claim.Failure != "":
		return ProviderError
	default:
		return NoAnswer
	}
}

// Obstacle says why a claim cannot have the IP that it wants or that is preallocated to it, or returns nothing.
func (x *Index) Obstacle(claim Binding) string {
	if x.TakesAnyIP(claim) {
		return ""
	}
	if !claim.Want.IsSet() {
		return x.holders().Obstacle(claim.key(), stored.Want{IP: x.PreallocatedTo(claim)})
	}
	if obstacle := x.holders().Obstacle(claim.key(), claim.Want); obstacle != "" || x.Kind.AddressesAreTheRecord || x.Kind.RequestAnnotation != "" {
		return obstacle
	}
	return "only the provider can choose to hand out"
}

// holders returns who has, had or asks for each IP.
func (x *Index) holders() *Allocations {
	if x.allocations == nil {
		x.allocations = NewAllocations(x.Pool.Allocatable)
		x.allocations.Preallocated, x.allocations.Withheld = x.Pool.Preallocated, Withheld(x.Pool)
		for i := range x.Addresses {
			x.allocations.AddAddress(&x.Addresses[i], x.Addresses[i].Claim, x.Addresses[i].IP)
		}
		for _, ns := range x.Namespaces {
			for _, claim := range ns.Claims {
				x.allocations.AddClaim(claim.key(), claim.Want)
			}
		}
	}
	return x.allocations
}

// TakesAnyIP reports whether the claim is served from the pool's free IPs, and not with one that is kept for it.
func (x *Index) TakesAnyIP(claim Binding) bool {
	return !claim.Want.IsSet() && !x.PreallocatedTo(claim).IsValid()
}

// PreallocatedTo returns the IP that the pool's spec keeps for the claim, or the invalid IP.
func (x *Index) PreallocatedTo(claim Binding) netip.Addr {
	for ip, name := range x.Pool.Preallocated {
		if name == claim.Name {
			return ip
		}
	}
	return netip.Addr{}
}

// IsFull reports whether the pool has no IP for a claim that wants no particular one.
func (x *Index) IsFull() bool {
	if x.full == nil {
		kept := map[netip.Addr]bool{}
		for _, ns := range x.Namespaces {
			for _, claim := range ns.Claims {
				if want := claim.Want; want.IsSet() && (claim.Address == nil || claim.Address.IP != want.IP) && x.Obstacle(claim) == "" && x.Pool.Preallocated[want.IP] == "" {
					kept[want.IP] = true
				}
			}
		}
		x.full = new(x.Pool.Free != nil && *x.Pool.Free <= int64(len(kept))+x.InGracePeriod())
	}
	return *x.full
}

// InGracePeriod counts the IPs that the provider takes for free, and that the guard keeps from new claims.
func (x *Index) InGracePeriod() int64 {
	ips := stored.ReleasedOf(x.Pool).IPs
	count := ips.Count()
	for i := 0; i < len(x.Addresses) && count > 0; i++ {
		if ips.Contains(x.Addresses[i].IP) {
			count--
		}
	}
	return count
}
