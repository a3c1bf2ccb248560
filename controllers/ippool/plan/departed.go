package plan

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"

	"github.com/cluster-api-ippool/ippool/controllers/ippool/plan/internal/ledger"
	"github.com/cluster-api-ippool/ippool/internal/facts"
)

// clusterctl leaves the addresses of a cluster-scoped pool on the source. It never overwrites them, so on a move back
// they would win over the true ones, and their finalizers keep their namespace from being deleted.

// clearDeparted takes those addresses out of their namespace. Where the pool goes on serving, a reservation in the
// manager's namespace takes the place of each.
func (d *decision) clearDeparted() {
	if !d.Kind.ClusterScoped || !d.Kind.AddressesAreTheRecord {
		return
	}
	if d.hasMovedAway() {
		d.deleteCopied()
	} else {
		d.reserveDeparted()
		d.dropReturned()
	}
	d.plan.Irreversible = d.plan.Irreversible || len(d.plan.DeleteAddresses) > 0
}

// hasMovedAway reports whether the pool has left this management cluster, with nothing on its way back.
func (d *decision) hasMovedAway() bool {
	return d.marker.Standby && d.next.Standby && slices.ContainsFunc(d.marker.Holds, func(h hold) bool { return d.hasLeft(&h) }) &&
		!slices.ContainsFunc(d.spaces, func(s *space) bool { return s.isInTransit() || len(s.addressOf) > 0 })
}

func (s *space) isInTransit() bool {
	return s.record.holds() || s.moving() || len(s.fenced()) > 0
}

// deleteCopied deletes the addresses that are known to be on the target.
func (d *decision) deleteCopied() {
	for _, s := range d.spaces {
		if h := d.marker.holdOf(s.name); h != nil && d.hasLeft(h) && !h.Partial {
			for _, address := range s.orphans {
				if d.movesWithPool(address) {
					d.plan.DeleteAddresses = append(d.plan.DeleteAddresses, address)
				}
			}
		}
	}
	d.plan.DeleteAddresses = append(d.plan.DeleteAddresses, d.reservations...)
	d.reserveDeparted()
}

// reserveDeparted replaces the addresses of the namespaces that left a pool which went on serving. That frees no IP.
func (d *decision) reserveDeparted() {
	for _, s := range d.spaces {
		if !slices.Contains(d.marker.Left, s.name) || d.next.holdOf(s.name) != nil || s.isInTransit() || d.uses(s) {
			continue
		}
		for _, address := range s.orphans {
			if d.movesWithPool(address) {
				d.plan.ReserveAddresses = append(d.plan.ReserveAddresses, address)
				d.plan.DeleteAddresses = append(d.plan.DeleteAddresses, address)
			}
		}
	}
}

// dropReturned deletes the reservations whose namespace is back, and at rest with the same IP.
func (d *decision) dropReturned() {
	for _, reservation := range d.reservations {
		s := d.byName[facts.MovedFrom(reservation)]
		if d.hasReturned(reservation) && d.next.holdOf(s.name) == nil && !d.next.Standby && !s.isInTransit() || d.isTakenBack(reservation) {
			d.plan.DeleteAddresses = append(d.plan.DeleteAddresses, reservation)
		}
	}
}

// isTakenBack reports whether the way out gives the reservation's IP to the claim that has come back without its address.
func (d *decision) isTakenBack(reservation *Address) bool {
	h := d.next.holdOf(facts.MovedFrom(reservation))
	if h == nil || !h.Overridden {
		return false
	}
	s := d.byName[h.Namespace]
	return slices.ContainsFunc(s.lostAddresses(), func(claim string) bool { return s.wants[claim].IP == reservation.IP })
}

// hasReturned reports whether a claim in the reservation's namespace has its IP.
func (v *view) hasReturned(reservation *Address) bool {
	s := v.byName[facts.MovedFrom(reservation)]
	return s != nil && !s.own.IsEmpty() && ledger.SetOf(reservation.IP).Without(s.own).IsEmpty()
}

// movesWithPool reports whether the pool owns the address, and no other owner may have kept clusterctl from copying it.
func (v *view) movesWithPool(address *Address) bool {
	return address.Owners.Fate <= Carried && slices.ContainsFunc(address.OwnerReferences, func(o metav1.OwnerReference) bool { return o.Kind == v.Ref.Kind })
}

// staysBehind reports whether nothing would take an address without a claim along.
func staysBehind(orphan *Address) bool {
	return len(orphan.OwnerReferences) == 0 && !metav1.HasLabel(orphan.ObjectMeta, clusterctlv1.ClusterctlMoveLabel)
}
