package stored

import (
	"cmp"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

// ReservationChange is one write. Before is nil for a new reservation, and After for one that is to go.
type ReservationChange struct {
	Before, After *Reservation
}

// Object returns the reservation that is written.
func (c ReservationChange) Object() *ippoolv1.IPReservation {
	return cmp.Or(c.After, c.Before).IPReservation
}

// ReservationEditor collects changes to the addresses of some reservations, and makes one write of those to each.
type ReservationEditor struct {
	stored Reservations
	edited map[string]*Reservation
}

// Edit begins with the reservations as they are.
func (all Reservations) Edit() *ReservationEditor {
	return &ReservationEditor{stored: all, edited: map[string]*Reservation{}}
}

func (e *ReservationEditor) current(r *Reservation) *Reservation {
	return cmp.Or(e.edited[r.Name], e.stored.Like(r), r)
}

// Set gives the reservation of that name exactly these IPs. It is created from r, or deleted, as need be.
func (e *ReservationEditor) Set(r *Reservation, ips iprange.Set) {
	e.edited[r.Name] = &Reservation{IPReservation: e.current(r).IPReservation, IPs: ips}
}

// Add is Set with more IPs than it has.
func (e *ReservationEditor) Add(r *Reservation, ips iprange.Set) {
	e.Set(r, e.current(r).IPs.Union(ips))
}

// TakeOff takes IPs off each of some reservations.
func (e *ReservationEditor) TakeOff(some Reservations, ips iprange.Set) {
	for _, r := range some {
		if has := e.current(r).IPs; has.Overlaps(ips) {
			e.Set(r, has.Without(ips))
		}
	}
}

// Changes returns the writes, in order of name. A reservation that would have too many entries gets the IPs between some of them too.
func (e *ReservationEditor) Changes() (all []ReservationChange) {
	for _, name := range slices.Sorted(maps.Keys(e.edited)) {
		r := e.edited[name]
		before, ips := e.stored.Like(r), r.IPs.Coarsen(ippoolv1.MaxReservationEntries)
		switch {
		case before == nil && len(ips) == 0, before != nil && slices.Equal(before.IPs, ips):
		case len(ips) == 0:
			all = append(all, ReservationChange{Before: before})
		default:
			after := r.DeepCopy()
			after.Spec.Addresses = ips.Strings()
			metav1.SetMetaDataAnnotation(&after.ObjectMeta, ippoolv1.CIDRsAnnotation, CIDRsOf(ips))
			all = append(all, ReservationChange{Before: before, After: &Reservation{IPReservation: after, IPs: ips}})
		}
	}
	return all
}

// With returns the reservations after some writes.
func (all Reservations) With(changes ...ReservationChange) Reservations {
	all = slices.Clone(all)
	for _, c := range changes {
		i, found := all.Find(c.Object().Name)
		if found {
			all = slices.Delete(all, i, i+1)
		}
		if c.After != nil {
			all = slices.Insert(all, i, c.After)
		}
	}
	return all
}
