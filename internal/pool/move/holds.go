package move

import (
	"slices"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/stored"
)

// This file has the guards and effects that concern one namespace. shared.go has those that concern the whole pool.

func always(*State, *facts.Namespace) bool { return true }

func isAtRest(_ *State, ns *facts.Namespace) bool {
	return !ns.Ledger.Holds() && !ns.HasFencedClaims()
}

func dropHold(s *State, ns *facts.Namespace) {
	s.Next.Holds = slices.DeleteFunc(s.Next.Holds, func(h stored.Hold) bool { return h.Namespace == ns.Name })
}

func isOverridden(s *State, ns *facts.Namespace) bool {
	return s.overridden && (ns.StoredHold != nil || !isAtRest(s, ns))
}

func overrideHold(s *State, ns *facts.Namespace) {
	// Its IPPool and some of its claims have gone, so the addresses that they have left need reservations.
	if h := ns.StoredHold; h != nil && s.Kind.ClusterScoped && ns.LostLedger(h) && len(ns.Orphans) > 0 {
		s.setLeft(ns, true)
	}
	dropHold(s, ns)
	s.Next.Holds = append(s.Next.Holds, stored.Hold{Namespace: ns.Name, Overridden: true, Ending: true})
	// The source of a cluster-scoped pool may go on with a share.
	if !s.Kind.ClusterScoped && s.TakesOver(ns) {
		s.grant(ns)
	}
}

func hasForeignLedger(_ *State, ns *facts.Namespace) bool { return ns.Ledger.IsForeign() }

func hasFrozenLedger(_ *State, ns *facts.Namespace) bool { return ns.Ledger.Holds() }

func wantsHold(s *State, ns *facts.Namespace) bool {
	return !s.overridden && (len(s.IPPools) > 0 || s.Marker.HasMoveState()) && AsksForHold(s.Index, ns)
}

// AsksForHold reports whether the namespace is about to leave, or may be.
func AsksForHold(x *facts.Index, ns *facts.Namespace) bool {
	return ns.PausedBySpec() || ns.IsMoving() && x.NeedsIPPool(ns)
}

func startHold(s *State, ns *facts.Namespace) {
	s.Next.Holds = append(s.Next.Holds, stored.Hold{Namespace: ns.Name, Others: s.OtherUsers(ns)})
}

func updateHold(s *State, ns *facts.Namespace) {
	h := s.Hold(ns)
	// An IPPool that was re-created during the hold has no ledger, and so does not take the hold over.
	if ns.IPPool != nil && (h.IPPool == "" || ns.Ledger.Holds()) {
		h.IPPool, h.Origin = ns.IPPool.UID, ""
	}
	if ns.Ledger.IsCopy() {
		h.Origin = ns.Ledger.IPPoolUID
	}
	h.SpecOnly = !ns.IsMoving() && !ns.Ledger.IsForeign() && (h.SpecOnly || ns.PausedBySpec() && len(MissingInNamespace(ns, h)) == 0)
	// A pool that GitOps made ahead of the move has passed no fence.
	s.Next.Standby = s.Next.Standby || s.comesFromElsewhere(ns)
	if h.Seen == 0 && stored.IsPaused(s.Pool) {
		h.Seen = s.Now.UnixMilli()
	}
}

func hasLeft(s *State, ns *facts.Namespace) bool { return ns.HasLeft(s.Hold(ns)) }

// IsSatisfied is the one rule that ends a hold: nothing asks for it, nothing is missing, and the ledger is no backup's.
func (s *State) IsSatisfied(ns *facts.Namespace) bool {
	return !ns.PausedBySpec() && !ns.IsMoving() && !ns.Ledger.Restored && len(MissingInNamespace(ns, s.Hold(ns))) == 0
}

// mayEnd reports whether the hold is satisfied, and block-move is back if it was taken off.
func mayEnd(s *State, ns *facts.Namespace) bool {
	return s.IsSatisfied(ns) && (!ns.Ledger.Holds() || stored.BlocksMove(ns.IPPool) || stored.IsDeleting(ns.IPPool) || IsEmpty(s.Index, ns))
}

func endsLocally(s *State, ns *facts.Namespace) bool {
	return !s.TakesOver(ns) && mayEnd(s, ns)
}

func endHold(s *State, ns *facts.Namespace) {
	if left := hasLeft(s, ns); left || ns.Ledger.IsCopy() {
		s.setLeft(ns, left && s.Kind.ClusterScoped)
	}
	if ns.Ledger.Gives != "" && IsDivided(s.Index, ns) {
		s.Next.Spare = ns.Ledger.Gives
	}
	s.Hold(ns).Ending = true
	s.commit(Notice{
		Namespace: ns.Name, Reason: ippoolv1.HoldEndedReason,
		Message: "The hold on " + s.Ref.Title() + " has ended: everything in the ledger is present",
	})
}

func (s *State) setLeft(ns *facts.Namespace, left bool) {
	s.Next.Left = slices.DeleteFunc(s.Next.Left, func(name string) bool { return name == ns.Name })
	if left {
		s.Next.Left = append(s.Next.Left, ns.Name)
	}
}

func mustBlock(s *State, ns *facts.Namespace) bool {
	return s.RunIsBlocked(ns) || wouldLoseAddresses(s.Index, ns)
}

// providerHasStopped lets clusterctl through. An empty pool that has no block-move does not get it for that one second.
func providerHasStopped(s *State, ns *facts.Namespace) bool {
	stops := s.ProviderStopsAt(ns)
	return ns.IPPool != nil && IsEmpty(s.Index, ns) && !stored.BlocksMove(ns.IPPool) || !stops.IsZero() && !stops.After(s.Now)
}
