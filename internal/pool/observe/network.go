package observe

import (
	"context"
	"iter"

	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"

	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/provider"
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

// observeDuplicates finds the pool's IPs in the other pools on its network. It goes by addresses and not by ranges,
// which may be unknown or may have changed.
func (v *Observer) observeDuplicates(ctx context.Context, o *Observation) {
	named := o.Ref.PoolRef()
	for i := range o.Addresses {
		for _, other := range v.ips.With(o.Addresses[i].IP) {
			if other.Spec.PoolRef == named && (o.Kind.ClusterScoped || other.Namespace == o.Ref.Namespace) {
				continue
			}
			if pool := v.poolOfAddress(ctx, other); pool != nil && pool.Network == o.Concrete.Network {
				o.Duplicates = append(o.Duplicates, facts.Duplicate{Pool: pool.Ref(), Namespace: other.Namespace, Claim: other.Spec.ClaimRef.Name, IP: o.Addresses[i].IP})
			}
		}
	}
}

// poolOfAddress returns nil if the pool is not known, and with it its network.
func (v *Observer) poolOfAddress(ctx context.Context, address *ipamv1.IPAddress) *provider.Pool {
	ref, err := v.Catalog.Locate(ctx, address.Spec.PoolRef, address.Namespace)
	if err != nil {
		return nil
	}
	return v.knownPool(ref)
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
