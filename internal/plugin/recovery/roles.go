package recovery

import (
	"errors"
	"fmt"

	"github.com/cluster-api-ippool/ippool/internal/plugin/graph"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

// checkRoles makes sure that two sides are the source and the target of one move. A copy of a ledger names the IPPool
// that it was written on, and a copy of a Cluster has no status. Both stay that way until the target is unpaused.
func checkRoles(source, target Side) error {
	here, there := source.shares(), target.shares()
	if source.Objects.Any(graph.Object.IsCopyOfCluster) || !hasCopied(here, there) && !target.Objects.Any(graph.Object.IsCopyOfCluster) && looksSwapped(source, target) {
		return errors.New("the kubeconfigs seem to be swapped, since the two sides show a move in the other direction. Exchange them")
	}
	if source.IsEmpty() && target.IsEmpty() {
		return fmt.Errorf("neither side has anything to move in namespace %s. Name the namespace that was moved with -n", source.Namespace)
	}
	for ref, t := range there {
		s := here[ref]
		unrelated := s.isWrapped() && t.isWrapped() && !t.isCopyOf(s) && !s.isCopyOf(t) && (!s.Ledger.IsCopy() || !t.Ledger.IsCopy()) && t.isInUse()
		if unrelated && len(source.pausedClusters())+len(source.readied()) == 0 {
			return fmt.Errorf("both sides have %s, and the target's is no copy of the source's. Check --kubeconfig, --to-kubeconfig and -n", ref.Title())
		}
	}
	running := target.clusters(func(c facts.Cluster) bool { return !c.Paused && !c.Deleting })
	if both := running.Where(source.lists()); len(both) > 0 {
		return fmt.Errorf("%s is on both sides, and is not paused on the target. If it is one Cluster, set its spec.paused there at once, and run recover again", message.List(both.Titles()))
	}
	return nil
}

func (s share) isCopyOf(other share) bool {
	return s.isWrapped() && other.isWrapped() && s.Ledger.IsCopy() && s.Ledger.IPPoolUID == other.IPPool.UID
}

// isInUse is false for a pool that GitOps has made ahead of a move.
func (s share) isInUse() bool {
	return s.Ledger.IsForeign() || len(s.ClaimNames(func(c facts.Binding) bool { return c.Address != nil && !c.IsFenced() })) > 0
}

// hasCopied reports whether some IPPool on one side is a copy of that on the other.
func hasCopied(from, to map[provider.Ref]share) bool {
	for ref, t := range to {
		if t.isCopyOf(from[ref]) {
			return true
		}
	}
	return false
}

func looksSwapped(source, target Side) bool {
	here, there := source.shares(), target.shares()
	// The true target has yet to get its Cluster.
	if len(source.pausedClusters()) == 0 && len(target.pausedClusters()) > 0 && !target.anyShare(share.isWrapped) && !source.anyShare(share.isWrapped) {
		return true
	}
	for ref, s := range here {
		// The true source has lost its IPPool already.
		if s.Ledger.IsCopy() && (s.IsMoving() || s.PausedBySpec()) && !there[ref].isWrapped() {
			return true
		}
	}
	for ref, t := range there {
		// The true target has yet to get its IPPool.
		s := here[ref]
		leaving := t.Ledger.Holds() || t.PausedByClusterctl() && t.BoundCount() > 0
		hasCopies := s.Namespace != nil && s.HasFencedClaims() || source.pausedClusters().Any(target.lists()) && !source.anyShare(share.isWrapped)
		if t.isWrapped() && !s.isWrapped() && !t.Ledger.IsForeign() && (leaving || hasCopies && t.BoundCount() > 0) {
			return true
		}
	}
	return hasCopied(there, here)
}
