package move

import (
	"slices"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/stored"
)

// This file decides which management cluster allocates from a pool that several namespaces may share.
// A departure fixes the list of the pool's other users when it starts. The target waits for them, and the source
// goes on only for them, so the two cannot both conclude that the pool is theirs.

func isOnStandby(s *State, _ *facts.Namespace) bool { return s.Next.Standby }

func isOffStandby(s *State, _ *facts.Namespace) bool { return !s.Next.Standby }

// awaitedPhases returns the phases of the namespaces that are here, and that the target of one which has left waits for.
func (s *State) awaitedPhases(left *facts.Namespace) (phases []Phase) {
	for _, name := range s.Hold(left).Others {
		if ns := s.Namespace(name); ns != nil && s.Uses(ns) {
			phases = append(phases, s.phases[ns])
		}
	}
	return phases
}

// isLastToLeave and othersStay are both false while an awaited namespace is in a move that could still go either way.
func isLastToLeave(s *State, ns *facts.Namespace) bool {
	return s.Next.Standby || !slices.ContainsFunc(s.awaitedPhases(ns), func(p Phase) bool { return p != Left })
}

func othersStay(s *State, ns *facts.Namespace) bool {
	return !s.Next.Standby && slices.ContainsFunc(s.awaitedPhases(ns), func(p Phase) bool { return !p.IsHeld() })
}

func goOnStandby(s *State, _ *facts.Namespace) {
	if !s.Next.Standby {
		s.Next.Standby = true
		s.commit(Notice{Reason: ippoolv1.MovedAwayReason, Message: s.Ref.Title() + " has moved to another management cluster, and stays paused here"})
	}
}

func keepServing(s *State, ns *facts.Namespace) {
	dropHold(s, ns)
	s.setLeft(ns, true)
	s.commit(Notice{
		Reason:  ippoolv1.HoldEndedReason,
		Message: "A namespace has left " + s.Ref.Title() + ", which keeps its addresses reserved and goes on serving the others",
	})
}

// poolHasArrived reports whether all that the newest ledger lists is here, and every hold may end.
func poolHasArrived(s *State, _ *facts.Namespace) bool {
	if s.arrived == nil {
		isInTheWay := func(ns *facts.Namespace) bool {
			// Whoever deletes an arriving IPPool is calling the move off, although that also takes its spec.paused away.
			return s.TakesOver(ns) && stored.IsDeleting(ns.IPPool) || s.phases[ns].IsHeld() && !hasLeft(s, ns) && !mayEnd(s, ns)
		}
		newest := s.NewestArrival()
		s.arrived = new(newest != nil && s.phases[newest] != Ending && len(MissingInPool(s.Index, newest)) == 0 && !slices.ContainsFunc(s.Namespaces, isInTheWay))
	}
	return *s.arrived
}

// takeOver makes this the management cluster that allocates.
func takeOver(s *State, ns *facts.Namespace) {
	if s.Next.Standby = false; ns == s.NewestArrival() && !IsDivided(s.Index, ns) {
		s.grant(ns)
	}
	if l := ns.Ledger; s.Kind.ClusterScoped && ns == s.NewestArrival() && l.PoolUID != s.Pool.UID {
		s.Next.Arrived = stored.Handover{From: l.PoolUID, Written: l.Written.UnixMilli()}
	}
	endHold(s, ns)
}

// comesFromElsewhere reports whether the namespace's ledger shows that another management cluster allocates from this
// range. It does not if the ledger was written on this pool, on one with another share, or on one that has since handed over to this pool.
// A ledger from a pool on standby counts only against a pool that has never been in use.
func (s *State) comesFromElsewhere(ns *facts.Namespace) bool {
	l, handover := ns.Ledger, s.Marker.Arrived
	switch {
	case !l.IsCopy(), l.PoolUID == s.Pool.UID, IsDivided(s.Index, ns):
		return false
	case l.Standby:
		return handover == stored.Handover{} && len(s.Marker.Left) == 0 && len(s.Addresses) == ns.AddressCount()
	default:
		return l.PoolUID != handover.From || l.Written.UnixMilli() > handover.Written
	}
}

// TakesOver reports whether the namespace has arrived with a ledger that can make this pool the one that allocates.
// A copy of a pool on standby never does.
func (s *State) TakesOver(ns *facts.Namespace) bool {
	return ns.Ledger.IsCopy() && !ns.Ledger.Standby && (s.Marker.Standby || s.comesFromElsewhere(ns))
}

// NewestArrival returns the one of those namespaces whose ledger was written last, or nil.
func (s *State) NewestArrival() (newest *facts.Namespace) {
	for _, ns := range s.Namespaces {
		if s.TakesOver(ns) && (newest == nil || ns.Ledger.Written.After(newest.Ledger.Written)) {
			newest = ns
		}
	}
	return newest
}
