package observe

import (
	"cmp"
	"slices"

	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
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

// PoolsAt returns the wrapped pools that have one of some IPs, in their ranges or in an address, on any network.
func (v *Observer) PoolsAt(ips iprange.Set) (refs []provider.Ref) {
	everything := slices.Equal(ips, iprange.Everything)
	for pool := range v.allPools {
		if pool.Wrapped && (pool.Addresses.Overlaps(ips) || everything) {
			refs = append(refs, pool.Ref())
		}
	}
	if everything {
		return refs
	}
	for h := range v.inventory.All().In(ips) {
		if h.Wrapped {
			refs = append(refs, h.Pool)
		}
	}
	return refs
}
