package release

import (
	"fmt"

	"k8s.io/apimachinery/pkg/types"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/network"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
)

// Unreserve returns the writes that free some ranges, and the IPs that they free. reservations are those that may be edited.
// It refuses the slice of a pool that is here.
func Unreserve(reservations stored.Reservations, ranges iprange.Set, pools []*provider.Pool) ([]stored.ReservationChange, iprange.Set, error) {
	reservations = reservations.In(ranges)
	for _, r := range reservations {
		if r.Network() != reservations[0].Network() {
			return nil, nil, fmt.Errorf("the networks %q and %q both have reservations in the range: choose one with --network", reservations[0].Network(), r.Network())
		}
	}
	for _, pool := range pools {
		if len(reservations) > 0 && pool.Network == reservations[0].Network() && stored.IsPaused(pool) && reservations.Like(stored.PoolDeparture(pool)) != nil {
			marker, _ := stored.ReadMarker(pool.Ref().String(), pool)
			if !marker.Standby {
				return nil, nil, fmt.Errorf("%s is being moved, and its range is freed if the move is called off: leave that out of the range", pool.Ref().Title())
			}
		}
	}
	e := reservations.Edit()
	e.TakeOff(reservations, ranges)
	return e.Changes(), reservations.IPs().Intersect(ranges), nil
}

// CheckSlices refuses ranges that have addresses of a template's pools.
func CheckSlices(template types.NamespacedName, ranges iprange.Set, pools []*provider.Pool) error {
	for _, pool := range pools {
		if live := pool.Addresses.Intersect(ranges); len(live) > 0 && stored.TemplateOf(pool) == template {
			return fmt.Errorf("%s is in the slice %s/%s, and is freed when its Cluster is deleted: leave it out of the range", message.List(live.Strings()), pool.GetNamespace(), pool.GetName())
		}
	}
	return nil
}

// Exclusions returns the reserved IPs that a pool must exclude to do without reservations, and those that it cannot,
// because its provider refuses to exclude an IP that has an IPAddress.
func Exclusions(f facts.Facts) (exclude, inUse iprange.Set) {
	if f.Pool == nil || f.Kind.External {
		return nil, nil
	}
	x, blocks := facts.NewIndex(f), network.Pool{Bits: f.Pool.Bits}
	reserved, present := blocks.Blocks(x.Applying.IPs()), blocks.Blocks(x.Present.IPs())
	if len(x.Pool.Allocatable) == 0 {
		return nil, nil
	}
	return reserved.Without(present), reserved.Intersect(present)
}

// KeepExemption changes a pool's Unmark so that the pool goes on serving from a range with which it has arrived.
func KeepExemption(e objectmeta.Edit, f facts.Facts) objectmeta.Edit {
	switch kept := facts.NewIndex(f).Exemption(); kept {
	case "":
	case f.Pool.Annotations[ippoolv1.MarkerAnnotation]:
		delete(e.Annotations, ippoolv1.MarkerAnnotation)
	default:
		e.Annotations[ippoolv1.MarkerAnnotation] = &kept
	}
	return e
}
