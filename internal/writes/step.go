package writes

import (
	"slices"
	"time"

	"github.com/cluster-api-ippool/ippool/internal/move"
	"github.com/cluster-api-ippool/ippool/internal/requeue"
)

// step is what the functions of this package read. Each returns its own writes, and all share one timer.
type step struct {
	*move.State
	*timer
	pause bool
	// marked is true if the pool and its claims are to have our labels.
	marked bool
}

// For returns the writes of a step. It leaves the IPPools' status to package conditions.
func For(state *move.State) Plan {
	s := step{State: state, timer: &timer{now: state.Now}, pause: state.WantsPause()}
	s.marked = s.Pool != nil && (s.IsWrapped() || s.Next.HasMoveState() || s.someNeedWakeUp())

	var p Plan
	if s.Pool != nil {
		p.Pool, p.Needs, p.OwnAddresses = s.markPool(), s.markCredentials(), s.ownAddresses()
		p.ReserveAddresses, p.DeleteAddresses = s.clearDeparted()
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
	p.Notices = slices.Concat(s.Notices, renumbered)
	p.Irreversible = s.Irreversible || s.letsClusterctlThrough() || len(renumbered)+len(p.DeleteAddresses)+len(p.FinalizeClaims) > 0
	p.After, p.Attention = s.after, s.attention()
	return p
}

// timer finds when a plan is to be made again.
type timer struct {
	now   time.Time
	after time.Duration
}

// reached reports whether a time has come. If it has not, the plan is made again then at the latest.
func (t *timer) reached(due time.Time) bool {
	wait := due.Sub(t.now)
	if wait > 0 {
		t.after = requeue.Sooner(t.after, wait)
	}
	return wait <= 0
}
