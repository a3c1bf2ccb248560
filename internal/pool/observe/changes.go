package observe

import (
	"cmp"
	"context"

	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/provider"
)

// An Observer remembers what is costly to find. The controller's watches tell it what has changed before they queue
// anything, and it answers with the other pools that the change concerns.

// ClustersChanged forgets a namespace's Clusters.
func (v *Observer) ClustersChanged(namespace string) {
	v.searches.dropClusters(namespace)
}

// CRDLabelsChanged forgets which owners move.
func (v *Observer) CRDLabelsChanged() {
	v.owners.epoch.Add(1)
}

// Forget forgets a pool's neighbours.
func (v *Observer) Forget(ref provider.Ref) {
	v.searches.dropNeighbours(ref)
}

// PoolChanged returns the pool, and those whose overlap with it may have changed or that have its name. It returns
// nothing if the change concerns no other pool. Either side may be nil.
func (v *Observer) PoolChanged(before, after *provider.Pool) []provider.Ref {
	if before != nil && after != nil && layoutVersionOf(before) == layoutVersionOf(after) {
		return nil
	}
	affected := []provider.Ref{cmp.Or(after, before).Ref()}
	for _, pool := range []*provider.Pool{before, after} {
		if pool != nil {
			for _, overlap := range Overlaps(pool, v.allPools) {
				affected = append(affected, overlap.With)
			}
		}
	}
	for pool := range v.allPools {
		if haveOneName(pool, cmp.Or(after, before)) {
			affected = append(affected, pool.Ref())
		}
	}
	for _, ref := range affected {
		v.Forget(ref)
	}
	return affected
}

// AddressChanged keeps the index of IPs, and returns the pools for which an address is or was a duplicate.
func (v *Observer) AddressChanged(ctx context.Context, before, after client.Object) (refs []provider.Ref) {
	v.ips.OnUpdate(before, after)
	if before != nil && after != nil && before.GetUID() == after.GetUID() {
		return nil
	}
	for _, obj := range []client.Object{before, after} {
		if address, ok := obj.(*ipamv1.IPAddress); ok {
			own := v.poolOfAddress(ctx, address)
			for _, pool := range v.PoolsWithSameIP(ctx, address) {
				if own == nil {
					refs = append(refs, pool.Ref())
				} else if own.Network == pool.Network {
					refs = append(refs, pool.Ref(), own.Ref())
				}
			}
		}
	}
	return refs
}

// PoolsWithSameIP returns the pools of the other addresses that have this one's IP, on any network.
func (v *Observer) PoolsWithSameIP(ctx context.Context, address *ipamv1.IPAddress) (pools []*provider.Pool) {
	for _, other := range v.ips.With(facts.ParseAddress(address.Spec.Address)) {
		if other.UID != address.UID {
			if pool := v.poolOfAddress(ctx, other); pool != nil {
				pools = append(pools, pool)
			}
		}
	}
	return pools
}
