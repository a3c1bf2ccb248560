package network

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"go4.org/netipx"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

// Applying returns the reservations that keep a pool from handing out IPs, each with only the IPs that it keeps.
// all are those on the pool's network. allocatable is empty if it is unknown.
//
// The reservation of the pool's own departure is for other pools, since its marker holds this one.
// And what has arrived whole serves from the range that its source has given up, although that is the source's share.
func Applying(all stored.Reservations, ref provider.Ref, pool metav1.Object, allocatable iprange.Set) (applying stored.Reservations) {
	if len(allocatable) == 0 {
		allocatable = iprange.Everything
	}
	if all = all.In(allocatable); len(all) == 0 {
		return nil
	}
	marker, _ := stored.ReadMarker(ref.String(), pool)
	granted, isSlice := marker.Granted.Set, stored.IsStamped(pool) || stored.IsInSlice(pool)
	for _, r := range all.Besides(stored.PoolDeparture(pool)) {
		ips := r.IPs.Intersect(allocatable)
		switch reason := r.Reason(); {
		case isSlice && reason == ippoolv1.Contested:
			continue
		case slices.Contains(marker.Exempt, r.Name), isSlice && reason != ippoolv1.InUse && r.IPs.Covers(granted):
			ips = ips.Without(granted)
		}
		if len(ips) > 0 {
			applying = append(applying, &stored.Reservation{IPReservation: r.IPReservation, IPs: ips})
		}
	}
	return applying
}

// Departure returns the write that reserves a pool's range, unless that has been done.
func Departure(all stored.Reservations, ref provider.Ref, pool metav1.Object, allocatable iprange.Set) []stored.ReservationChange {
	e := all.Edit()
	if departure := stored.PoolDeparture(pool); all.Like(departure) == nil {
		e.Add(departure, allocatable.Without(Applying(all, ref, pool, allocatable).IPs()))
	}
	return e.Changes()
}

// DescribeReservations names some reservations, and says how to see what they are for. Their descriptions may name other namespaces.
func DescribeReservations(some stored.Reservations) string {
	return fmt.Sprintf("IPReservation %s says that %s are elsewhere. See kubectl get ipreservations.cluster.x-k8s.io -o wide.", message.List(some.Names()), message.List(some.IPs().Strings()))
}

// ReservationsOn returns those on a network.
func (x *Inventory) ReservationsOn(network string) stored.Reservations {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.reservations[network]
}

// Reservations returns those on all networks.
func (x *Inventory) Reservations() stored.Reservations {
	x.mu.RLock()
	defer x.mu.RUnlock()
	all := slices.Concat(slices.Collect(maps.Values(x.reservations))...)
	slices.SortFunc(all, func(a, b *stored.Reservation) int { return cmp.Compare(a.Name, b.Name) })
	return all
}

// NeedsPass reports whether the admission policy would refuse an address that the guard has not passed. It knows no networks.
func (x *Inventory) NeedsPass(block netipx.IPRange) bool {
	x.mu.RLock()
	defer x.mu.RUnlock()
	for _, cover := range x.covers {
		if cover.Overlaps(iprange.Set{block}) {
			return true
		}
	}
	return false
}

// changeReservation is Change for an IPReservation. A list that has been handed out is never modified.
func (x *Inventory) changeReservation(before, after metav1.Object) (changed iprange.Set) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if obj, ok := before.(*ippoolv1.IPReservation); ok {
		r := stored.ReadReservation(obj)
		x.reservations[r.Network()], changed = x.reservations[r.Network()].With(stored.ReservationChange{Before: r}), r.IPs
		delete(x.covers, r.Name)
	}
	if obj, ok := after.(*ippoolv1.IPReservation); ok {
		r := stored.ReadReservation(obj)
		x.reservations[r.Network()], changed = x.reservations[r.Network()].With(stored.ReservationChange{After: r}), changed.Union(r.IPs)
		x.covers[r.Name] = stored.CoverOf(r.IPs)
	}
	return changed
}
