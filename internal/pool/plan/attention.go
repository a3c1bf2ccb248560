package plan

import (
	"slices"

	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/stored"
)

// Attention says which Clusters can make a difference to a pool's next plan, as long as nothing else changes.
// Without it, a namespace with a pool for each Cluster would have all of them reconciled for every Cluster that
// comes or goes. The zero value heeds every Cluster.
type Attention struct {
	only []string
}

// Heeds reports whether it matters that the Cluster appears or disappears in this state.
func (a Attention) Heeds(c facts.Cluster) bool {
	return a.only == nil || c.Paused || c.PausedByClusterctl || slices.Contains(a.only, c.Name)
}

// attention is narrow only for a namespaced pool at rest, whose ledger has no room for another Cluster.
func (s step) attention() Attention {
	if s.Pool == nil || s.Kind.ClusterScoped || len(s.Namespaces) != 1 || stored.IsPaused(s.Pool) || s.pause || s.Next.HasMoveState() || s.Marker.HasMoveState() {
		return Attention{}
	}
	ns := s.Namespaces[0]
	if l := ns.Ledger; l.State != stored.LedgerAtRest || len(l.Clusters) < MaxClusters ||
		slices.ContainsFunc(ns.Claims, facts.Binding.IsPending) || !slices.Equal(l.Clusters, clustersToName(ns)) {
		return Attention{}
	}
	return Attention{only: ns.Ledger.Clusters}
}
