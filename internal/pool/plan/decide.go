// Package plan decides what to do about one concrete pool: Facts in, Plan out. It has no client and no clock.
//
// Each Plan is one step, and every write causes the next. A crash after any write loses nothing, because the
// next step follows from the facts alone.
package plan

import (
	"net/netip"
	"slices"
	"time"

	"github.com/cluster-api-ippool/ippool/internal/pool/conditions"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/pool/move"
)

// Decide returns the next step for a pool.
func Decide(f facts.Facts) Plan {
	state := move.Advance(facts.NewIndex(f))
	p := writesOf(state)
	for i := range p.IPPools {
		p.IPPools[i].Status, p.IPPools[i].Duplicates = conditions.Status(state, &f.IPPools[i])
	}
	if len(f.IPPools) > 0 {
		p.Waits = conditions.Waits(state.Index)
	}
	return p
}

// step is what the functions of this package read. Each returns its own writes, and all share one timer.
type step struct {
	*move.State
	*timer
	pause bool
	// marked is true if the pool and its claims are to have our labels.
	marked bool
	// detours has the free IP to ask the provider for, by claim.
	detours map[*facts.Claim]netip.Addr
}

// writesOf returns the differences between the marks that objects have and those that they should have.
func writesOf(state *move.State) Plan {
	s := step{State: state, timer: &timer{now: state.Now}, pause: state.WantsPause(), detours: findDetours(state.Index)}
	s.marked = s.Pool != nil && (s.IsWrapped() || s.Next.HasMoveState() || s.someNeedWakeUp())

	var p Plan
	if s.Pool != nil {
		p.Pool, p.Needs, p.OwnAddresses = s.markPool(), s.markCredentials(), s.ownAddresses()
		p.DeleteAddresses = s.leftovers()
		p.Reservations = s.editReservations(p.DeleteAddresses)
		for _, claim := range s.releasesToFinish() {
			if p.FinalizeClaims = append(p.FinalizeClaims, claim.Claim); claim.Address != nil {
				p.DeleteAddresses = append(p.DeleteAddresses, claim.Address)
			}
		}
	}
	p.Claims = s.markClaims()
	for i := range s.IPPools {
		p.IPPools = append(p.IPPools, IPPoolEdit{IPPool: s.IPPools[i].IPPool, Edit: s.markIPPool(&s.IPPools[i])})
	}
	renumbered := s.renumberings()
	p.Notices = slices.Concat(s.Notices, renumbered, s.leaks(p.Claims))
	p.Irreversible = s.Irreversible || s.letsClusterctlThrough() || s.forgetsLoss() || len(renumbered)+len(p.DeleteAddresses)+len(p.FinalizeClaims) > 0
	p.After, p.Attention = s.after, s.attention()
	return p
}

// forgetsLoss reports whether an IPPool's status is about to stop saying that something would stay behind. That is the
// only sign of a fix that came just after clusterctl's pause, which the caches may not show yet.
func (s step) forgetsLoss() bool {
	return slices.ContainsFunc(s.Namespaces, func(ns *facts.Namespace) bool {
		return s.Pool != nil && ns.IPPool != nil && conditions.WouldBlock(ns.IPPool.IPPool) != "" && len(move.Losses(s.Index, ns)) == 0
	})
}

// timer finds when a plan is to be made again.
type timer struct {
	now   time.Time
	after time.Duration
}

// reached reports whether a time has come. If it has not, the plan is made again then at the latest.
func (t *timer) reached(due time.Time) bool {
	wait := due.Sub(t.now)
	if wait > 0 && (t.after == 0 || wait < t.after) {
		t.after = wait
	}
	return wait <= 0
}
