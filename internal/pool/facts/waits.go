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
	Refused         Cause = "Refused"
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
	case x.IsRefused(claim):
		return Refused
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
