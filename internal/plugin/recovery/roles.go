package recovery

import (
	"errors"
	"fmt"

	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

// checkRoles makes sure that two sides are the source and the target of one move. It goes by the ledgers,
// since a copy names the IPPool that it was written on, and stays a copy until the target is unpaused.
func checkRoles(source, target Side) error {
	if !source.anyShare(share.isWrapped) && !target.anyShare(share.isWrapped) {
		return fmt.Errorf("neither side has an IPPool in namespace %s, so nothing tells the source from the target. Name the namespace that was moved with -n", source.Namespace)
	}
	here, there := source.shares(), target.shares()
	for ref, t := range there {
		if s := here[ref]; s.isWrapped() && t.isWrapped() && !t.isCopyOf(s) && !s.isCopyOf(t) && (!s.Ledger.IsCopy() || !t.Ledger.IsCopy()) && t.isInUse() {
			return fmt.Errorf("both sides have %s, and the target's is no copy of the source's. Check --kubeconfig, --to-kubeconfig and -n", ref.Title())
		}
	}
	if !hasCopied(here, there) && looksSwapped(source, target) {
		return errors.New("the kubeconfigs seem to be swapped, since nothing shows a move in this direction. Exchange them. If they are right, follow the runbook's manual steps")
	}
	running := target.clusters(func(c facts.Cluster) bool { return !c.Paused && !c.Deleting })
	if both := filter(running, source.lists()); len(both) > 0 {
		return fmt.Errorf("%s is on both sides, and is not paused on the target. If it is one Cluster, set its spec.paused there at once, and follow the runbook's manual steps", message.List(titles(both)))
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
		hasCopies := s.Namespace != nil && s.HasFencedClaims() || len(filter(source.clusters(func(c facts.Cluster) bool { return c.PausedByClusterctl }), target.lists())) > 0 && !source.anyShare(share.isWrapped)
		if t.isWrapped() && !s.isWrapped() && !t.Ledger.IsForeign() && (leaving || hasCopies && t.BoundCount() > 0) {
			return true
		}
	}
	return hasCopied(there, here)
}
