package plan

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
)

// ownAddresses returns those that the pool must own. With a move label alone, clusterctl may try to delete the pool
// before them, which sticks, and would free their IPs in a pool that goes on here.
func (s step) ownAddresses() (addresses []*facts.Address) {
	if s.marked {
		for _, ns := range s.Namespaces {
			addresses = append(addresses, ns.Unowned()...)
		}
	}
	return addresses
}

// leftovers returns the addresses that clusterctl leaves on the source of a cluster-scoped pool. It never overwrites them,
// so on a move back they would win over the true ones, and their finalizers keep their namespace from being deleted.
// A reservation takes their place, and that of the addresses with which an earlier release reserved IPs.
func (s step) leftovers() []*facts.Address {
	if !s.Kind.ClusterScoped || !s.Kind.AddressesAreTheRecord {
		return nil
	}
	var all []*facts.Address
	movedAway := s.hasMovedAway()
	// A ledger of that release waits for those.
	if movedAway || !s.Marker.Standby && !slices.ContainsFunc(s.Namespaces, isInTransit) {
		all = slices.Clone(s.Departed)
	}
	for _, ns := range s.Namespaces {
		if h := ns.StoredHold; movedAway && h != nil && ns.HasLeft(h) && !h.Partial ||
			slices.Contains(s.Marker.Left, ns.Name) && s.Hold(ns) == nil && !isInTransit(ns) && !s.Uses(ns) {
			all = append(all, s.copiedOrphans(ns)...)
		}
	}
	return all
}

// hasMovedAway reports whether the pool has left this management cluster, with nothing on its way back.
func (s step) hasMovedAway() bool {
	return s.Marker.Standby && s.Next.Standby &&
		slices.ContainsFunc(s.Namespaces, func(ns *facts.Namespace) bool { return ns.StoredHold != nil && ns.HasLeft(ns.StoredHold) }) &&
		!slices.ContainsFunc(s.Namespaces, func(ns *facts.Namespace) bool { return isInTransit(ns) || ns.BoundCount() > 0 })
}

func isInTransit(ns *facts.Namespace) bool {
	return ns.Ledger.Holds() || ns.IsMoving() || ns.HasFencedClaims()
}

// copiedOrphans returns those that the pool owns, and that no other owner may have kept clusterctl from copying.
func (s step) copiedOrphans(ns *facts.Namespace) []*facts.Address {
	return slices.DeleteFunc(slices.Clone(ns.Orphans), func(a *facts.Address) bool {
		return a.Owners.Fate > facts.Carried || !slices.ContainsFunc(a.OwnerReferences, func(o metav1.OwnerReference) bool { return o.Kind == s.Ref.Kind })
	})
}
