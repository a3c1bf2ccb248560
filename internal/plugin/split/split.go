// Package split divides a pool or a template between two management clusters, by one reservation on each. It has no client.
package split

import (
	"errors"
	"fmt"
	"math/big"
	"slices"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/network"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

// MaxCount is the most free IPs that a split can give to the target.
const MaxCount = 1 << 20

// AsItIs in place of a count leaves the target the free addresses that it has.
const AsItIs = -1

// Side is what one management cluster has of a range.
type Side struct {
	// Theirs names the reservation with which it keeps out of the other side's share.
	Theirs *stored.Reservation
	// Reservations are those on the network, and Applying those that keep it from handing out IPs.
	Reservations, Applying stored.Reservations
	// Serves is true if it has the pool or the template, and not on standby.
	Serves bool
	// Taken has what anything there has, and Claimed what its own claims or slices do.
	Taken, Claimed iprange.Set
	// Mirror names the reservation with which it repeats what the other side had reserved, which that knows best. It may be nil.
	Mirror *stored.Reservation
	// Granted is what the pool has arrived with. Exempt is set if the pool ignores Theirs for that reason.
	Granted iprange.Set
	Exempt  *Exemption
	// GivenUp is what a pool on standby has reserved as it left. That reservation ends with the standby.
	GivenUp iprange.Set
	// Fixed has the pools that would stop serving if they were reserved.
	Fixed iprange.Set
}

// Exemption is the writes that make a pool heed split's reservation again, and change nothing of what it hands out.
// They must be made first, and in this order. The rest of a Side is as they leave it.
type Exemption struct {
	Changes []stored.ReservationChange
	Marker  string
}

// Range is a pool or a template on two sides.
type Range struct {
	Source, Target Side
	// Span has all that is to be divided. The target gets free addresses in each of Parts.
	Span  iprange.Set
	Parts []iprange.Set
	// Bits is the length of the prefix that each claim gets, or zero.
	Bits int
}

// Stage is writes to the source's reservations and to the target's.
type Stage struct {
	Source, Target []stored.ReservationChange
	// Frees is true if a side may then hand out more, so that the other must first have seen the stage before.
	Frees bool
}

// Plan is the way from the shares as they are to those that are asked for.
type Plan struct {
	// Given has the target's free addresses. Fewest is how many it gets in the part that has the fewest.
	Given  iprange.Set
	Fewest int64
	// Next is nil once the shares are set. Every stage leaves each address to at most as many sides as it found it.
	Next *Stage
}

func (s Side) theirs() iprange.Set {
	if r := s.Reservations.Like(s.Theirs); r != nil {
		return r.IPs
	}
	return nil
}

func (s Side) reservedFor(reasons ...ippoolv1.ReservationReason) iprange.Set {
	return s.Applying.Besides(s.Theirs).For(reasons...).IPs()
}

// byHand has what split never frees.
func (s Side) byHand() iprange.Set {
	return s.reservedFor("", ippoolv1.InUse)
}

// elsewhere has what may be in a third place, for all that this side knows.
func (s Side) elsewhere() iprange.Set {
	if s.Mirror != nil {
		s.Applying = s.Applying.Besides(s.Mirror)
	}
	return s.reservedFor("", ippoolv1.InUse, ippoolv1.Moved, ippoolv1.Inherited)
}

// owned returns what the side hands out, and so knows to be in no third place. A pool that only GitOps has made knows nothing.
func (s Side) owned(span iprange.Set) iprange.Set {
	switch {
	case !s.Serves:
		return nil
	case len(s.Claimed) == 0:
		span = span.Intersect(s.Granted)
	}
	return span.Without(s.Applying.IPs())
}

// Decide gives the target count free addresses in each part, or as many as there are. It prefers those that the target has
// already, and then the highest, which a provider is least likely to hand out meanwhile.
func Decide(r Range, count int64) (Plan, error) {
	source, target, blocks := r.Source, r.Target, network.Pool{Bits: r.Bits}
	if !source.Serves && !target.Serves {
		return Plan{}, errors.New("neither side allocates from it. Finish the moves first: kubectl ippool recover")
	}
	if twice := source.Claimed.Intersect(target.Claimed); len(twice) > 0 {
		return Plan{}, fmt.Errorf("these addresses are in use on both sides: %s. Find what has them with kubectl ippool who, and release each on one side", message.List(twice.Strings()))
	}
	owned := r.Span.Without(source.elsewhere()).Without(target.elsewhere()).Union(source.owned(r.Span)).Union(target.owned(r.Span))
	free := r.Span.Without(blocks.Blocks(r.Span.Without(owned).Union(source.Taken).Union(target.Taken).Union(source.byHand()).Union(target.byHand())))

	plan := Plan{Fewest: count}
	for _, part := range r.Parts {
		given := pick(part.Intersect(free), source.theirs(), count, r.Bits)
		plan.Given, plan.Fewest = plan.Given.Union(given), min(plan.Fewest, blocks.Count(given))
	}
	targets := plan.Given.Union(source.theirs().Without(free)).Union(blocks.Blocks(target.Taken).Without(source.Applying.IPs())).Union(target.Fixed)
	// Shares that were written by hand stay as they are.
	if target.Serves && target.byHand().Overlaps(r.Span) {
		targets = targets.Union(source.byHand().Without(target.byHand()))
	}
	targets = targets.Intersect(r.Span).Without(source.Fixed)

	here := source.stages(r.Span, targets, free.Without(plan.Given), blocks.Blocks(target.Taken))
	there := target.stages(r.Span, r.Span.Without(targets), plan.Given, blocks.Blocks(source.Taken))
	for i := range here {
		if len(here[i])+len(there[i]) > 0 {
			plan.Next = &Stage{Source: here[i], Target: there[i], Frees: i == len(here)-1}
			break
		}
	}
	return plan, nil
}

func pick(free, preferred iprange.Set, count int64, bits int) iprange.Set {
	if len(free) == 0 || count == AsItIs {
		return free.Intersect(preferred)
	}
	wanted := new(big.Int).Mul(big.NewInt(count), iprange.Set{iprange.Block(free[0].From(), bits)}.Size())
	given := free.Intersect(preferred).Last(wanted)
	return given.Union(free.Without(preferred).Last(wanted.Sub(wanted, given.Size())))
}

// stages returns the writes after which a side has reserved the other's share, and none of its own free addresses.
// Those leave the manager's reservations only under the cover of split's own, so that a second run knows them for free.
func (s Side) stages(span, theirs, ownFree, takenThere iprange.Set) (stages [4][]stored.ReservationChange) {
	// Whoever's share an address is in, it stays reserved unless it is known to be free.
	theirs = theirs.Union(s.theirs().Union(s.GivenUp).Without(ownFree).Union(takenThere.Without(s.elsewhere())).Intersect(span).Without(s.Fixed))
	managers := s.Applying.For(ippoolv1.Moved, ippoolv1.Inherited, ippoolv1.Contested)
	for i, edit := range [4]func(*stored.ReservationEditor){
		func(e *stored.ReservationEditor) { e.Add(s.Theirs, managers.IPs().Intersect(ownFree)) },
		func(e *stored.ReservationEditor) { e.TakeOff(managers, ownFree) },
		func(e *stored.ReservationEditor) { e.Add(s.Theirs, theirs) },
		func(e *stored.ReservationEditor) {
			e.Set(s.Theirs, s.theirs().Without(span).Union(theirs))
			e.TakeOff(managers.For(ippoolv1.Contested), span)
		},
	} {
		e := s.Reservations.Edit()
		edit(e)
		stages[i] = e.Changes()
	}
	return stages
}

// OpenOnBoth returns the addresses in the parts that neither side has reserved.
func (r Range) OpenOnBoth() iprange.Set {
	return iprange.Of(slices.Concat(r.Parts...)...).Without(r.Source.Applying.IPs()).Without(r.Target.Applying.IPs())
}
