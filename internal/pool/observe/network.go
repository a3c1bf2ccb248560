package observe

import (
	"iter"
	"net/netip"

	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

// Overlaps returns what a pool shares with the others on its network, wrapped or not.
func Overlaps(pool *provider.Pool, others iter.Seq[*provider.Pool]) []facts.Overlap {
	var overlaps []facts.Overlap
	for other := range others {
		if shared := pool.Shares(other); len(shared) > 0 {
			overlaps = append(overlaps, facts.Overlap{With: other.Ref(), Ranges: shared.Strings()})
		}
	}
	return overlaps
}

// observeNetwork finds what else on the network has one of the pool's IPs. Besides its ranges, which may be unknown
// or may have changed, it goes by its addresses and by what its claims want or have been refused.
func (v *Observer) observeNetwork(o *Observation) {
	var beyond []netip.Addr
	note := func(ip netip.Addr) {
		if !o.Concrete.Addresses.Contains(ip) {
			beyond = append(beyond, ip)
		}
	}
	for i := range o.Addresses {
		note(o.Addresses[i].IP)
	}
	concerned := o.Concrete.Addresses
	for i := range o.Claims {
		if claim := &o.Claims[i]; !claim.Served {
			note(stored.WantOf(o.Ref.String(), claim).IP)
			concerned = concerned.Union(stored.RefusedIPs(claim))
		}
	}
	for h := range v.inventory.For(o.Concrete).In(concerned.Union(iprange.Single(beyond...))) {
		if h.Pool != o.Ref {
			o.Others = append(o.Others, h)
		}
	}
	o.Reservations = v.inventory.ReservationsOn(o.Pool.Network)
	for _, overlap := range o.Pool.Overlaps {
		if other := v.knownPool(overlap.With); other != nil {
			marker, _ := stored.ReadMarker(overlap.With.String(), other)
			if marker.Standby {
				continue
			}
			if o.Pool.GrantedToOthers = o.Pool.GrantedToOthers.Union(marker.Granted.Set); overlap.With.Namespace == o.Ref.Namespace && !o.Kind.ClusterScoped {
				o.Pool.Companions = append(o.Pool.Companions, stored.PoolDeparture(other).Name)
			}
		}
	}
}

// neighbours is what a search of all pools has found for one.
type neighbours struct {
	overlaps []facts.Overlap
	namesake string
}

func (v *Observer) searchNeighbours(pool *provider.Pool) neighbours {
	found := neighbours{overlaps: Overlaps(pool, v.allPools)}
	for other := range v.allPools {
		if haveOneName(pool, other) {
			found.namesake = max(found.namesake, other.GroupKind.Kind)
		}
	}
	return found
}

// haveOneName reports whether the provider of one pool would take the claims of the other for its own.
func haveOneName(a, b *provider.Pool) bool {
	return (a.MatchesByName || b.MatchesByName) && a.GroupKind != b.GroupKind && a.GetName() == b.GetName() &&
		(a.GetNamespace() == b.GetNamespace() || a.GetNamespace() == "" || b.GetNamespace() == "")
}
