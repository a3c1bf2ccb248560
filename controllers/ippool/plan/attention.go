package plan

import "slices"

// Attention says which Clusters can make a difference to a pool's next plan, as long as nothing else changes.
// Without it, a namespace with a pool for each Cluster would have all of them reconciled for every Cluster that
// comes or goes. The zero value heeds every Cluster.
type Attention struct {
	only []string
}

// Heeds reports whether it matters that the Cluster appears or disappears in this state.
func (a Attention) Heeds(c Cluster) bool {
	return a.only == nil || c.Paused || c.PausedByClusterctl || slices.Contains(a.only, c.Name)
}

// attention is narrow only for a namespaced pool at rest, whose ledger has no room for another Cluster.
func (d *decision) attention() Attention {
	if d.Pool == nil || d.Kind.ClusterScoped || len(d.spaces) != 1 || isPaused(d.Pool) || d.pause || d.next.remembers() || d.marker.remembers() {
		return Attention{}
	}
	s := d.spaces[0]
	if s.record.state != atRest || len(s.pending()) > 0 || len(s.record.Clusters) < maxClusters || !slices.Equal(s.record.Clusters, s.clustersToName()) {
		return Attention{}
	}
	return Attention{only: s.record.Clusters}
}
