package plan

import (
	"cmp"
	"slices"
	"time"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/pool/move"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/stored/ledger"
)

const (
	// ledgerDebounce is the least time between two writes that only add to a ledger at rest.
	ledgerDebounce = time.Second
	// MaxClusters bounds the Clusters that a ledger names.
	MaxClusters = 32
)

// nextLedger returns the value of the IPPool's ledger annotation, or nothing if it is to have none.
func (s step) nextLedger(ns *facts.Namespace) string {
	current, phase := ns.IPPool.Annotations[ippoolv1.LedgerAnnotation], s.Phase(ns)
	ifChanged := func(next ledger.Ledger) string {
		if next.SameAs(ns.Ledger.Ledger) {
			return current
		}
		return next.Encode()
	}
	switch {
	case phase == move.Ending && ns.Ledger.Holds():
		return s.freshLedger(ns).Encode()
	case !phase.IsHeld():
		next := s.freshLedger(ns)
		if value := ifChanged(next); value == current || !onlyAdds(ns.Ledger, next) || s.reached(ns.Ledger.Written.Add(ledgerDebounce)) {
			return value
		}
		return current
	case ns.Ledger.IsCopy() && !s.Next.Standby && !ns.Ledger.Restored:
		// A namespace that came back may have been given more addresses here, and may leave again before its hold ends.
		next := ns.Ledger.Ledger
		next.Own = next.Own.Union(ns.Own).Without(ns.Releasing)
		return ifChanged(next)
	case ns.Ledger.IsForeign(), ns.LostLedger(s.Hold(ns)):
		return current
	default:
		return ifChanged(s.departureLedger(ns))
	}
}

// freshLedger describes the pool as it is. It leaves out the addresses that are about to be released.
func (s step) freshLedger(ns *facts.Namespace) ledger.Ledger {
	rest := s.Present.Union(s.Remembered()).Without(ns.Own)
	for _, other := range s.Namespaces {
		rest = rest.Without(other.Releasing)
	}
	l := ledger.Ledger{
		IPPool: ns.IPPool.Name, IPPoolUID: ns.IPPool.UID, Pool: s.Ref.String(), PoolUID: s.Pool.UID, Written: s.Now, Standby: s.Next.Standby,
		Clusters: clustersToName(ns), Others: s.userTokens(s.OtherUsers(ns)),
		Own: ns.Own.Without(ns.Releasing), Rest: rest, Reserved: ledger.Fit(s.Elsewhere(ns)), Restore: stored.RestoreOf(ns.IPPool),
	}
	if s.Kind.ClusterScoped {
		l.Range, l.Returns = s.Pool.Allocatable, s.Next.Spare
	}
	return l
}

// departureLedger follows the pool until block-move goes. From then on clusterctl may delete, and the ledger is
// frozen: it forgets only what somebody else is seen to delete. That tells a move that was rolled back
// from one that stopped halfway through deleting.
func (s step) departureLedger(ns *facts.Namespace) ledger.Ledger {
	next, h, frozen := s.freshLedger(ns), s.Hold(ns), ns.Ledger.State == stored.LedgerFrozen
	next.Held, next.Others = frozen || !s.WantsBlockMove(ns), s.userTokens(h.Others)
	if given := s.Reservations.Like(stored.PoolDeparture(s.Pool)); given != nil && s.Kind.ClusterScoped && !s.Marker.Standby {
		next.Gives = given.UID
	}
	if !frozen {
		return next
	}
	next.Own = ns.Ledger.Own.Union(next.Own).Without(ns.Releasing)
	next.Rest = next.Rest.Without(next.Own)
	if !h.SpecOnly {
		deleted := ns.ClusterNames(func(c facts.Cluster) bool { return c.Deleting && !c.DeletedForMove && !c.PausedByClusterctl })
		kept := slices.DeleteFunc(slices.Clone(ns.Ledger.Clusters), func(name string) bool { return slices.Contains(deleted, name) })
		next.Clusters = fillUp(kept, next.Clusters)
	}
	return next
}

// userTokens stands for namespaces in another namespace's ledger. A token is made from the UID in their
// ledger if there is or was one, so that an IPPool which GitOps made on the target does not pass for an arrival.
func (s step) userTokens(namespaces []string) (tokens []string) {
	for _, name := range namespaces {
		identity := name
		if h := s.Marker.HoldOf(name); h != nil && h.IPPool != "" && !h.Ending {
			identity = string(cmp.Or(h.Origin, h.IPPool))
		} else if ns := s.Namespace(name); ns != nil && ns.IPPool != nil {
			identity = string(ns.IPPool.UID)
		}
		tokens = append(tokens, stored.Token(identity))
	}
	return tokens
}

// clustersToName returns the live Clusters, in order. Of too many, it prefers those that the ledger has,
// so that a new Cluster does not rewrite every ledger in its namespace.
func clustersToName(ns *facts.Namespace) []string {
	live := ns.LiveClusters()
	if len(live) <= MaxClusters {
		return live
	}
	names := fillUp(slices.DeleteFunc(slices.Clone(ns.Ledger.Clusters), func(name string) bool {
		_, isLive := slices.BinarySearch(live, name)
		return !isLive
	}), live)
	slices.Sort(names)
	return names
}

// fillUp adds to a ledger's Clusters those that it lacks, as far as there is room.
func fillUp(names, more []string) []string {
	for i := 0; i < len(more) && len(names) < MaxClusters; i++ {
		if !slices.Contains(names, more[i]) {
			names = append(names, more[i])
		}
	}
	return names
}

// onlyAdds reports whether next is the stored ledger with more addresses. A ledger that lacks an address is
// harmless for a second; one with too many would hold a restored pool for good.
func onlyAdds(old stored.Ledger, next ledger.Ledger) bool {
	grown := old.Ledger
	grown.Own, grown.Rest, grown.Reserved = next.Own, next.Rest, next.Reserved
	return old.State == stored.LedgerAtRest && grown.SameAs(next) && !old.Written.After(next.Written) &&
		old.Own.Without(next.Own).IsEmpty() && old.Rest.Without(next.Own.Union(next.Rest)).IsEmpty() && next.Reserved.Covers(old.Reserved)
}
