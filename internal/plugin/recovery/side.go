package recovery

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/plugin/graph"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

// Side is one namespace in one management cluster.
type Side struct {
	graph.Listing
	Pools []facts.Facts
}

// copies is Moving for a target. It leaves out the pools, IPPools and classes that were there before, as GitOps may have made them.
func (s Side) copies() graph.Objects {
	own := map[types.UID]bool{}
	for _, x := range s.indexes() {
		if x.Pool != nil {
			own[x.Pool.UID] = !x.Marker.Standby
		}
		if ns := x.Namespace(s.Namespace); ns != nil && ns.IPPool != nil {
			own[ns.IPPool.UID] = !ns.Ledger.IsForeign()
		}
	}
	s.Objects = slices.Clone(s.Objects)
	for i := range s.Objects {
		o := &s.Objects[i]
		o.Shared = o.Shared || o.IsClass() && !stored.IsPaused(o)
	}
	return s.Moving().Where(func(o graph.Object) bool { return !own[o.UID] })
}

// isSurelyCopy reports whether one of copies shows that clusterctl has written it. GitOps may have made any other.
func isSurelyCopy(o graph.Object) bool {
	isPoolOrIPPool := stored.HasAnnotation(&o, ippoolv1.MarkerAnnotation) || stored.HasAnnotation(&o, ippoolv1.LedgerAnnotation)
	return o.PausedByClusterctl() || o.IsClass() || isPoolOrIPPool || o.Cluster == nil && stored.PausedByUs(&o) || stored.AnnotatedForMove(&o)
}

func (s Side) find(uid types.UID) (graph.Object, bool) {
	if i := slices.IndexFunc(s.Objects, func(o graph.Object) bool { return o.UID == uid }); i >= 0 {
		return s.Objects[i], true
	}
	return graph.Object{}, false
}

func (s Side) clusters(test func(facts.Cluster) bool) graph.Objects {
	return s.Objects.Where(func(o graph.Object) bool { return o.Cluster != nil && test(*o.Cluster) })
}

func (s Side) pausedClusters() graph.Objects {
	return s.clusters(func(c facts.Cluster) bool { return c.PausedByClusterctl })
}

// paused returns what clusterctl has paused, in the order in which it unpauses.
func (s Side) paused() graph.Objects {
	return append(s.Objects.Where(func(o graph.Object) bool { return o.IsClass() && stored.IsPaused(&o) }), s.pausedClusters()...)
}

// readied returns the IPPools that kubectl ippool move has paused.
func (s Side) readied() graph.Objects {
	return s.Objects.Where(func(o graph.Object) bool { return stored.PausedForMove(&o) })
}

// has returns a test for whether an object of the same kind and name is here, and nobody has begun to delete it.
func (s Side) has() func(graph.Object) bool {
	all := s.Objects.ByIdentity()
	return func(o graph.Object) bool {
		here, found := all[o.Identity()]
		return found && !stored.IsDeleting(&here) && !stored.AnnotatedForMove(&here)
	}
}

// lists is like has, but also accepts an object that is being deleted.
func (s Side) lists() func(graph.Object) bool {
	all := s.Objects.ByIdentity()
	return func(o graph.Object) bool {
		_, found := all[o.Identity()]
		return found
	}
}

// share is a pool as the namespace sees it.
type share struct {
	*facts.Namespace
	pool *facts.Index
}

// indexes returns the namespace's own pools, and the cluster-scoped ones.
func (s Side) indexes() (all []*facts.Index) {
	for _, f := range s.Pools {
		if f.Ref.Namespace == "" || f.Ref.Namespace == s.Namespace {
			all = append(all, facts.NewIndex(f))
		}
	}
	return all
}

// shares returns the pools that the namespace has to do with.
func (s Side) shares() map[provider.Ref]share {
	shares := map[provider.Ref]share{}
	for _, x := range s.indexes() {
		if ns := x.Namespace(s.Namespace); ns != nil {
			shares[x.Ref] = share{ns, x}
		}
	}
	return shares
}

func (s Side) anyShare(test func(share) bool) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(s.shares())), test)
}

// isWrapped is false for the zero value too.
func (s share) isWrapped() bool {
	return s.Namespace != nil && s.IPPool != nil
}

// wasNeverWrapped reports whether the pool has IPs here that nothing protects.
func (s share) wasNeverWrapped() bool {
	return s.IPPool == nil && s.AddressCount() > 0 && s.pool.Pool != nil && !stored.HasAnnotation(s.pool.Pool, ippoolv1.MarkerAnnotation)
}

// lacksIPs reports whether the ledger lists an IP of the namespace that is not here with its claim.
func (s share) lacksIPs() bool {
	return !s.Ledger.Own.Without(s.Own).IsEmpty()
}

// used returns the IPs that the namespace has from the pool.
func (s share) used() iprange.Set {
	var ips iprange.Set
	for address := range s.Addresses {
		ips = append(ips, iprange.Single(address.IP)...)
	}
	return iprange.Of(ips...)
}

// ips returns those that the namespace has from the pool, or could get. Its own departure reserves nothing for good.
func (s share) ips() iprange.Set {
	if s.pool.Pool == nil || len(s.pool.Pool.Allocatable) == 0 {
		return iprange.Everything
	}
	return s.pool.Pool.Allocatable.Without(s.pool.Applying.IPs().Without(s.pool.Applying.For(ippoolv1.Moved).IPs())).Union(s.used())
}
