package ippool

import (
	"context"
	"iter"

	"k8s.io/apimachinery/pkg/runtime/schema"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"

	"github.com/cluster-api-ippool/ippool/controllers/ippool/plan"
	"github.com/cluster-api-ippool/ippool/controllers/provider"
)

// Overlaps returns what a pool shares with the others on its network, wrapped or not.
func Overlaps(pool *provider.Pool, others iter.Seq[*provider.Pool]) []plan.Overlap {
	var overlaps []plan.Overlap
	for other := range others {
		if shared := pool.Shares(other); len(shared) > 0 {
			overlaps = append(overlaps, plan.Overlap{With: RefOf(other), Ranges: shared.Strings()})
		}
	}
	return overlaps
}

func (v *observer) searchOverlaps(pool *provider.Pool) []plan.Overlap {
	return Overlaps(pool, v.allPools)
}

// observeDuplicates finds the pool's IPs in the other pools on its network. It goes by addresses and not by ranges,
// which may be unknown or may have changed.
func (v *observer) observeDuplicates(ctx context.Context, o *observation) {
	named := namedBy(o.Ref)
	for i := range o.Addresses {
		for _, other := range v.ips.With(o.Addresses[i].IP) {
			if other.Spec.PoolRef == named && (o.Kind.ClusterScoped || other.Namespace == o.Ref.Namespace) {
				continue
			}
			if pool := v.poolOfAddress(ctx, other); pool != nil && pool.Network == o.pool.Network {
				o.Duplicates = append(o.Duplicates, plan.Duplicate{Pool: RefOf(pool), Namespace: other.Namespace, Claim: other.Spec.ClaimRef.Name, IP: o.Addresses[i].IP})
			}
		}
	}
}

// poolOfAddress returns nil if the pool is not known, and with it its network.
func (v *observer) poolOfAddress(ctx context.Context, address *ipamv1.IPAddress) *provider.Pool {
	named := address.Spec.PoolRef
	ref, err := v.refTo(ctx, schema.GroupKind{Group: named.APIGroup, Kind: named.Kind}, address.Namespace, named.Name)
	if err != nil {
		return nil
	}
	return v.knownPool(ref)
}

// namesakeOf returns the kind of a pool whose claims the provider of this one would take for its own, or nothing.
func (v *observer) namesakeOf(pool *provider.Pool) (kind string) {
	if !pool.MatchesByName {
		return ""
	}
	for other := range v.allPools {
		if isNamesake(pool, other) {
			kind = max(kind, other.GroupKind.Kind)
		}
	}
	return kind
}

func isNamesake(pool, other *provider.Pool) bool {
	return pool.MatchesByName && other.GroupKind != pool.GroupKind && other.GetName() == pool.GetName() &&
		(other.GetNamespace() == "" || other.GetNamespace() == pool.GetNamespace())
}
