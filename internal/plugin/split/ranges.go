package split

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/network"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/pool/move"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/template/stamp"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

// Inventory is what a split needs of a network.Inventory.
type Inventory interface {
	On(network string) network.View
	ReservationsOn(network string) stored.Reservations
}

// Site is one management cluster.
type Site struct {
	// ID is the same for as long as the management cluster exists.
	ID        types.UID
	Inventory Inventory
	Pools     []*provider.Pool
	// Pool and Template are what is to be split, if the management cluster has it.
	Pool     *facts.Facts
	Template *stamp.Template
}

// MoveError says that a move must end first.
type MoveError struct{ Namespace string }

func (e MoveError) Error() string {
	return fmt.Sprintf("the move of namespace %s is not over. If clusterctl has stopped, end it first: kubectl ippool recover -n %[1]s", e.Namespace)
}

func sideOf(network string, other types.UID) Side {
	return Side{Theirs: stored.Share(network, other)}
}

// OfPool returns a pool that at least one side has.
func OfPool(source, target Site) (r Range, err error) {
	pool := cmp.Or(source.Pool, target.Pool).Pool
	r.Span, r.Parts, r.Bits = pool.Allocatable, []iprange.Set{pool.Allocatable}, pool.Bits
	if len(pool.Allocatable) == 0 {
		return r, errors.New("its ranges are unknown, or it hands out nothing. Write an IPReservation for each side by hand")
	}
	if source.Pool != nil && target.Pool != nil {
		if source.Pool.Pool.Network != target.Pool.Pool.Network {
			return r, errors.New("the two sides have it on different networks. If they share one, give both pools the same label " + ippoolv1.NetworkLabel)
		}
		r.Parts[0] = pool.Allocatable.Intersect(target.Pool.Pool.Allocatable)
		// An old copy may lack exclusions.
		if facts.NewIndex(*target.Pool).Marker.Standby {
			r.Span = r.Span.Union(target.Pool.Pool.Allocatable)
		}
	}
	if r.Source, err = source.poolSide(pool.Network, r.Span, target.ID); err == nil {
		r.Target, err = target.poolSide(pool.Network, r.Span, source.ID)
	}
	if source.Pool != nil && target.Pool != nil {
		r.Source.Mirror, r.Target.Mirror = stored.PoolInheritance(pool, target.Pool.Pool.UID), stored.PoolInheritance(target.Pool.Pool, pool.UID)
	}
	return r, err
}

func (s Site) poolSide(on string, span iprange.Set, other types.UID) (Side, error) {
	side := sideOf(on, other)
	side.Reservations, side.Taken = s.Inventory.ReservationsOn(on), s.Inventory.On(on).Taken(span)
	if side.Applying = side.Reservations; s.Pool == nil {
		return side, nil
	}
	x := facts.NewIndex(*s.Pool)
	side.Applying, side.Serves = network.Applying(side.Reservations, x.Ref, x.Pool, span), !x.Marker.Standby
	if side.Granted = x.Marker.Granted.Set; slices.Contains(x.Marker.Exempt, side.Theirs.Name) {
		e, marker := side.Reservations.Edit(), x.Marker
		e.TakeOff(stored.Reservations{side.Theirs}, side.Granted)
		marker.Exempt = slices.DeleteFunc(slices.Clone(marker.Exempt), func(name string) bool { return name == side.Theirs.Name })
		side.Exempt = &Exemption{Changes: e.Changes(), Marker: marker.Encode()}
		side.Reservations = side.Reservations.With(side.Exempt.Changes...)
	}
	if given := side.Reservations.Like(stored.PoolDeparture(x.Pool)); given != nil && x.Marker.Standby {
		side.Applying, side.GivenUp = side.Applying.With(stored.ReservationChange{After: given}), given.IPs
	}
	for _, ns := range x.Namespaces {
		side.Claimed = side.Claimed.Union(ns.Own.IPs())
		switch h := ns.StoredHold; {
		case ns.Ledger.Restored && !ns.IsMoving():
			return side, fmt.Errorf("it has been restored in namespace %s, and may lack IPs that are in use. Resume it first: kubectl ippool resume %s -n %[1]s", ns.Name, ns.IPPool.Name)
		case h != nil && ns.HasLeft(h) && x.Marker.Standby:
		case ns.IsMoving() && x.NeedsIPPool(ns), h != nil && (h.Ending || len(move.MissingInNamespace(ns, h)) > 0), h == nil && ns.Ledger.Holds(), ns.Ledger.IsCopy() && (side.Serves || !x.Kind.ClusterScoped):
			return side, MoveError{Namespace: ns.Name}
		}
	}
	return side, nil
}

// OfTemplate returns a template that at least one side has.
func OfTemplate(source, target Site) (r Range, err error) {
	t := cmp.Or(source.Template, target.Template)
	if t.Spec.Carve == nil {
		return r, errors.New("it does not carve. Split each of its pools")
	}
	if other := target.Template; other != nil && other.Network() != t.Network() {
		return r, errors.New("the two sides have it on different networks. If they share one, give both templates the same label " + ippoolv1.NetworkLabel)
	}
	var here, there iprange.Set
	if r.Source, here, err = source.templateSide(t, target.ID); err == nil {
		r.Target, there, err = target.templateSide(t, source.ID)
	}
	// A pool that nobody has carved, and that both sides have or may get, is split by itself.
	r.Span = t.From.Without(here.Intersect(there)).Without(here.Union(there).Intersect(r.Source.theirs().Union(r.Target.theirs())))
	for _, part := range t.OpenSubnets() {
		r.Parts = append(r.Parts, part.Intersect(r.Span))
	}
	return r, err
}

// templateSide also returns the addresses of the pools that nobody has carved.
func (s Site) templateSide(t *stamp.Template, other types.UID) (side Side, uncarved iprange.Set, err error) {
	side = sideOf(t.Network(), other)
	side.Reservations, side.Serves = s.Inventory.ReservationsOn(t.Network()), s.Template != nil
	side.Applying, side.Taken = side.Reservations, s.Inventory.On(t.Network()).Taken(t.From)
	if s.Template != nil && (s.Template.HasArrived || len(s.Template.ToReserve) > 0) {
		err = MoveError{Namespace: t.Namespace}
	}
	for _, pool := range s.Pools {
		slice := pool.Addresses.Intersect(t.From)
		if pool.Network != t.Network() || len(slice) == 0 || stored.IsInSlice(pool) {
			continue
		}
		marker, _ := stored.ReadMarker(pool.Ref().String(), pool)
		switch side.Taken = side.Taken.Union(slice); {
		case !stored.IsStamped(pool):
			uncarved, side.Fixed = uncarved.Union(slice), side.Fixed.Union(slice)
		case marker.Standby || stored.AnnotatedForMove(pool):
			err = MoveError{Namespace: pool.GetNamespace()}
		default:
			side.Claimed, side.Fixed = side.Claimed.Union(slice), side.Fixed.Union(slice.Without(marker.Granted.Set))
		}
	}
	return side, uncarved, err
}
