package move

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/stored"
)

// clusterctl lists what it will move once, before it pauses anything. What becomes movable afterwards stays behind
// all the same. So the first sign that its list is incomplete is stored in the hold, and keeps block-move in place
// until the run is over. The marker is written before any claim, so the manager's own labels cannot hide that sign.

// What can be wrong with a listing, besides the reasons of Losses.
const (
	// NotLabelled means that an object had yet to get the manager's move label.
	NotLabelled = "NotLabelled"
	// LabelledLate means that a CRD or an owner got clusterctl's label after the pause.
	LabelledLate = "LabelledAfterPause"
	// AllocatedLate means that an address was created after the pause.
	AllocatedLate = "AllocatedAfterPause"
)

// RunIsBlocked reports whether the run of clusterctl that may be waiting for the namespace must not go on.
func (s *State) RunIsBlocked(ns *facts.Namespace) bool {
	return BlocksRun(ns, s.Hold(ns))
}

// BlocksRun answers that for any hold of the namespace, which may be nil.
func BlocksRun(ns *facts.Namespace, h *stored.Hold) bool {
	return h != nil && h.Blocked != "" && ns.IPPool != nil && !AllowsMove(ns.IPPool)
}

// judgeListing sets or clears the hold's Blocked.
func judgeListing(s *State, ns *facts.Namespace) {
	h := s.Hold(ns)
	if h.Blocked = ""; ns.IPPool == nil || !ns.AnnouncesMove() {
		return
	}
	// The hold may be a new one, in place of one that ended during the same run.
	if ns.StoredHold != nil {
		h.Blocked = ns.StoredHold.Blocked
	}
	if h.Blocked == "" && stored.BlocksMove(ns.IPPool) {
		h.Blocked = faultOfListing(s.Index, ns)
		// Caches that lag apart can show a fault that never was.
		s.Irreversible = s.Irreversible || h.Blocked != ""
	}
	// What these leave behind is told from the rest afterwards.
	evident := slices.Contains([]string{ippoolv1.AddressStaysBehindReason, ippoolv1.AddressMissingReason, ippoolv1.UnwrappedPoolReason}, h.Blocked)
	h.Partial = h.Partial || h.Blocked != "" && !evident && AllowsMove(ns.IPPool)
}

// faultOfListing returns the reason to think that the run would leave an address behind, or nothing.
func faultOfListing(x *facts.Index, ns *facts.Namespace) string {
	if !HasAddressesAtStake(ns) {
		return ""
	}
	if losses := Losses(x, ns); len(losses) > 0 {
		return losses[0].Reason
	}
	// The status is from before the pause, and outlasts an outage of the manager.
	if movable := meta.FindStatusCondition(ns.IPPool.Status.Conditions, ippoolv1.MovableCondition); movable != nil && IsLoss(movable.Reason) {
		return movable.Reason
	}
	// Copies are all younger than the pause that they came with.
	if ns.Ledger.IsCopy() || ns.HasFencedClaims() {
		return ""
	}
	unlabelled := func(c facts.Binding) bool { return c.Address != nil && c.LacksMoveLabel() && !x.IsReleasable(c) }
	if !x.PoolMoves() || slices.ContainsFunc(ns.Claims, unlabelled) || len(ns.Unowned()) > 0 {
		return NotLabelled
	}
	return changedSincePause(x, ns)
}

// changedSincePause looks for what the manager was too late or too busy to see happen. All times are the API server's.
func changedSincePause(x *facts.Index, ns *facts.Namespace) string {
	var pause time.Time
	for _, c := range ns.Clusters {
		if c.PausedByClusterctl && (pause.IsZero() || c.PausedAt.Before(pause)) {
			pause = c.PausedAt
		}
	}
	labelled := []time.Time{x.Kind.DiscoverableSince, x.Pool.Owners.LabelledAt, ns.IPPool.Owners.LabelledAt}
	var allocated []time.Time
	for _, claim := range ns.Claims {
		if claim.Address != nil {
			labelled, allocated = append(labelled, claim.Owners.LabelledAt), append(allocated, claim.Address.CreationTimestamp.Time)
		}
	}
	switch {
	case pause.IsZero():
	case slices.ContainsFunc(labelled, pause.Before):
		return LabelledLate
	case slices.ContainsFunc(allocated, pause.Before):
		return AllocatedLate
	}
	return ""
}
