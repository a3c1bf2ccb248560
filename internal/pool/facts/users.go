package facts

import "slices"

// Uses is the one definition of a namespace that uses the pool: it has something by whose arrival a target could
// tell that it has moved. One that moved away needs both an IPPool and an address to count again, since GitOps
// may have put the one back, and a claim that clusterctl missed may have the other.
func (x *Index) Uses(ns *Namespace) bool {
	if slices.Contains(x.Marker.Left, ns.Name) {
		return ns.IPPool != nil && ns.BoundCount() > 0
	}
	// The addresses that clusterctl leaves behind for a cluster-scoped pool are no use of it.
	h := ns.StoredHold
	leftovers := h != nil && (h.IPPool != "" || ns.HasLeft(h))
	return ns.IPPool != nil || ns.BoundCount() > 0 || len(ns.Orphans) > 0 && !leftovers
}

// maxOtherUsers bounds a list of the pool's other users. Both sides of a move go by the same list, so a part is enough.
const maxOtherUsers = 8

// OtherUsers names the other namespaces that use the pool.
func (x *Index) OtherUsers(ns *Namespace) (names []string) {
	for _, other := range x.Namespaces {
		if other != ns && len(names) < maxOtherUsers && x.Uses(other) {
			names = append(names, other.Name)
		}
	}
	return names
}

// NeedsIPPool reports whether a move of the namespace concerns the pool: it uses it, or has claims that are about to.
func (x *Index) NeedsIPPool(ns *Namespace) bool {
	return ns.IPPool != nil || len(ns.Claims) > 0 || x.Uses(ns)
}

// Occupied names the namespaces that have an IPPool, a claim or an address on the pool, if only one that a move has left behind.
// It keeps to the one given, unless that is empty.
func (x *Index) Occupied(within string) (names []string) {
	for _, ns := range x.Namespaces {
		if (within == "" || ns.Name == within) && (ns.IPPool != nil || len(ns.Claims)+len(ns.Orphans) > 0) {
			names = append(names, ns.Name)
		}
	}
	return names
}
