package plan

import (
	"cmp"
	"net/netip"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/network"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/pool/move"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

// What leaves is reserved before clusterctl is let through, and what returns is taken off before the pool serves again.

// editReservations returns the writes to the manager's reservations. leftovers are addresses that are about to be deleted.
func (s step) editReservations(leftovers []*facts.Address) []stored.ReservationChange {
	e := s.Reservations.Edit()
	// Returns come first, so that they free nothing that is to be reserved in this step.
	for _, ns := range s.Namespaces {
		if h := ns.StoredHold; h != nil && h.Ending {
			s.takeOff(e, ns)
		}
	}
	byNamespace := map[string][]netip.Addr{}
	for _, address := range leftovers {
		namespace := cmp.Or(stored.MovedFrom(address), address.Namespace)
		if ns := s.Namespace(namespace); ns == nil || !ns.Own.Contains(address.IP) {
			byNamespace[namespace] = append(byNamespace[namespace], address.IP)
		}
	}
	for namespace, ips := range byNamespace {
		e.Add(stored.NamespaceDeparture(s.Pool, namespace), iprange.Single(ips...))
	}
	for _, ns := range s.Namespaces {
		if s.isLeaving(ns) {
			s.reserveDeparture(e, ns)
		}
	}
	if newest := s.NewestArrival(); newest != nil && (!s.Kind.ClusterScoped || !s.isOverridden(newest)) {
		e.Set(stored.PoolInheritance(s.Pool, newest.Ledger.PoolUID), s.Inheritance(newest))
	}
	return e.Changes()
}

// isLeaving reports whether clusterctl may take IPs from the pool. That includes the copy of a namespaced pool, which may be
// removed again. The step that begins a hold is left to pause the pool, which a refused reservation must not keep it from.
func (s step) isLeaving(ns *facts.Namespace) bool {
	h, phase := ns.StoredHold, s.Phase(ns)
	if h == nil || h.Ending || s.Kind.External || s.Kind.ClusterScoped && s.Marker.Standby || !phase.IsHeld() || phase == move.Blocked {
		return false
	}
	return ns.AnnouncesMove() || ns.IsMoving() || ns.IPPool != nil && stored.PausedForMove(ns.IPPool) || ns.HasLeft(h) && !s.Marker.Standby
}

func (s step) reserveDeparture(e *stored.ReservationEditor, ns *facts.Namespace) {
	ips := ns.Own.Without(ns.Releasing).IPs()
	if s.Kind.ClusterScoped {
		e.Add(stored.NamespaceDeparture(s.Pool, ns.Name), network.Pool{Bits: s.Pool.Bits}.Blocks(ips))
	}
	switch {
	case !s.Kind.ClusterScoped && s.Marker.Standby && ns.Ledger.IsCopy():
		// The rest may be this management cluster's own share.
		e.Set(stored.PoolDeparture(s.Pool), s.Pool.Allocatable.Without(ns.Ledger.Reserved).Union(ips))
	case !s.Kind.ClusterScoped, len(s.Hold(ns).Others) == 0, s.Next.Standby:
		e.Add(stored.PoolDeparture(s.Pool), s.Pool.Allocatable.Without(s.Elsewhere(ns)).Union(ips))
	}
}

// takeOff is for a hold whose end has been stored.
func (s step) takeOff(e *stored.ReservationEditor, ns *facts.Namespace) {
	if !s.Next.Standby {
		e.Set(stored.PoolDeparture(s.Pool), nil)
	}
	if ns.StoredHold.Grants {
		e.TakeOff(s.Reservations.For(ippoolv1.Moved, ippoolv1.Inherited), s.Marker.Granted.Set)
	}
	if own := s.Reservations.Like(stored.NamespaceDeparture(s.Pool, ns.Name)); own != nil {
		back := ns.Own.IPs()
		for _, claim := range ns.Claims {
			if claim.LostAddress() {
				back = back.Union(iprange.Single(claim.Want.IP))
			}
		}
		e.TakeOff(stored.Reservations{own}, network.Pool{Bits: s.Pool.Bits}.Blocks(back))
	}
}
