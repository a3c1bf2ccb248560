package plan

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/pool/move"
	"github.com/cluster-api-ippool/ippool/internal/stored"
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

// clearDeparted takes out the addresses that clusterctl leaves on the source of a cluster-scoped pool. It never
// overwrites them, so on a move back they would win over the true ones, and their finalizers keep their namespace
// from being deleted. Where the pool goes on serving, a reservation in the manager's namespace takes the place of each.
func (s step) clearDeparted() (reserve, remove []*facts.Address) {
	if !s.Kind.ClusterScoped || !s.Kind.AddressesAreTheRecord {
		return nil, nil
	}
	movedAway := s.hasMovedAway()
	for _, ns := range s.Namespaces {
		switch h := ns.StoredHold; {
		case movedAway && h != nil && ns.HasLeft(h) && !h.Partial:
			remove = append(remove, s.copiedOrphans(ns)...)
		case slices.Contains(s.Marker.Left, ns.Name) && s.Hold(ns) == nil && !isInTransit(ns) && !s.Uses(ns):
			reserve = append(reserve, s.copiedOrphans(ns)...)
		}
	}
	for _, reservation := range s.Reservations {
		ns := s.Namespace(stored.MovedFrom(reservation))
		if movedAway || s.HasReturned(reservation) && s.Phase(ns) == move.Serving && !isInTransit(ns) || s.isTakenBack(reservation) {
			remove = append(remove, reservation)
		}
	}
	return reserve, append(remove, reserve...)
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

// isTakenBack reports whether an override gives the reservation's IP to the claim that has come back without its address.
func (s step) isTakenBack(reservation *facts.Address) bool {
	ns := s.Namespace(stored.MovedFrom(reservation))
	return ns != nil && s.isOverridden(ns) &&
		slices.ContainsFunc(ns.Claims, func(c facts.Binding) bool { return c.LostAddress() && c.Want.IP == reservation.IP })
}
