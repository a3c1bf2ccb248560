package plan

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
)

// clusterctl lists what it will move once, before it pauses anything. What becomes movable afterwards stays behind
// all the same. So the first sign that its list is incomplete is stored in the hold, and keeps block-move in place
// until the run is over. The marker is written before any claim, so the manager's own labels cannot hide that sign.

// What can be wrong with a listing, besides the reasons of losses.
const (
	// notLabelled means that an object had yet to get the manager's move label.
	notLabelled = "NotLabelled"
	// labelledLate means that a CRD or an owner got clusterctl's label after the pause.
	labelledLate = "LabelledAfterPause"
	// allocatedLate means that an address was created after the pause.
	allocatedLate = "AllocatedAfterPause"
)

// judgeListings sets or clears each hold's Blocked.
func (d *decision) judgeListings() {
	for i := range d.next.Holds {
		h := &d.next.Holds[i]
		s := d.byName[h.Namespace]
		if h.Blocked = ""; s.ippool == nil || !s.mayBeListed() {
			continue
		}
		// The hold may be a new one, in place of one that ended during the same run.
		if before := d.marker.holdOf(s.name); before != nil {
			h.Blocked = before.Blocked
		}
		if h.Blocked == "" && annotated(s.ippool, clusterctlv1.BlockMoveAnnotation) {
			h.Blocked = d.faultOfListing(s)
			// Caches that lag apart can show a fault that never was.
			d.plan.Irreversible = d.plan.Irreversible || h.Blocked != ""
		}
		// What these two leave behind is told from the rest afterwards.
		evident := h.Blocked == ippoolv1.AddressStaysBehindReason || h.Blocked == ippoolv1.AddressMissingReason
		h.Partial = h.Partial || h.Blocked != "" && !evident && allowsMove(s.ippool)
	}
}

// mayBeListed reports whether a run of clusterctl may be under way. Without a Cluster, the IPPool's pause is the only sign.
func (s *space) mayBeListed() bool {
	return s.announced() || len(s.clusters) == 0 && s.pausedBySpec()
}

// faultOfListing returns the reason to think that the run would leave an address behind, or nothing.
func (v *view) faultOfListing(s *space) string {
	if !s.hasAddressesAtStake() {
		return ""
	}
	if losses := v.losses(s); len(losses) > 0 {
		return losses[0].Reason
	}
	// The status is from before the pause, and outlasts an outage of the manager.
	if movable := meta.FindStatusCondition(s.ippool.Status.Conditions, ippoolv1.MovableCondition); movable != nil && isLoss(movable.Reason) {
		return movable.Reason
	}
	// Copies are all younger than the pause that they came with.
	if s.record.state == copied || len(s.fenced()) > 0 {
		return ""
	}
	unlabelled := func(c *Claim) bool {
		return s.hasAddress(c) && c.Owners.Fate == NeedsLabel && !hasMoveLabel(c) && !v.isReleasable(c)
	}
	if !v.poolMoves() || slices.ContainsFunc(s.claims, unlabelled) || len(s.needingOwner()) > 0 {
		return notLabelled
	}
	return v.changedSince(s, s.pausedAt())
}

// changedSince looks for what the manager was too late or too busy to see happen. Both times are the API server's.
func (v *view) changedSince(s *space, pause time.Time) string {
	if pause.IsZero() {
		return ""
	}
	labelled := []time.Time{v.Kind.DiscoverableSince, v.Pool.Owners.LabelledAt, s.ippool.Owners.LabelledAt}
	var allocated []time.Time
	for _, claim := range s.claims {
		if address := s.addressOf[claim.Name]; address != nil {
			labelled, allocated = append(labelled, claim.Owners.LabelledAt), append(allocated, address.CreationTimestamp.Time)
		}
	}
	ifLate := func(times []time.Time, reason string) string {
		if slices.ContainsFunc(times, pause.Before) {
			return reason
		}
		return ""
	}
	return cmp.Or(ifLate(labelled, labelledLate), ifLate(allocated, allocatedLate))
}

// pausedAt returns when clusterctl paused the first of the namespace's Clusters, or zero.
func (s *space) pausedAt() (first time.Time) {
	for _, c := range s.clusters {
		if c.PausedByClusterctl && (first.IsZero() || c.PausedAt.Before(first)) {
			first = c.PausedAt
		}
	}
	return first
}

// isBlocked reports whether the run of clusterctl that may be waiting for the namespace must not go on.
func (d *decision) isBlocked(s *space) bool {
	h := d.next.holdOf(s.name)
	return h != nil && h.Blocked != "" && s.ippool != nil && !allowsMove(s.ippool)
}

// poolBlocksMove reports whether the concrete pool must have block-move, because clusterctl does not list IPPools.
func (d *decision) poolBlocksMove() bool {
	hidden := slices.Contains(d.Kind.Undiscoverable, "ippools."+ippoolv1.GroupVersion.Group)
	return slices.ContainsFunc(d.spaces, func(s *space) bool {
		return hidden && s.ippool != nil && d.wouldLoseAddresses(s) || d.isBlocked(s) && annotated(d.Pool, clusterctlv1.BlockMoveAnnotation)
	})
}

// restartAdvice is the one safe way on from a blocked run.
func (s *space) restartAdvice() string {
	if len(s.clusters) == 0 {
		return "Stop clusterctl, unset spec.paused on this IPPool, fix the cause, set spec.paused again, and move again."
	}
	return "Stop clusterctl, unpause the Clusters and ClusterClasses, fix the cause, wait for Movable, and move again."
}

// blockedSentences explain a blocked run.
func (d *decision) blockedSentences(s *space) []string {
	cause := d.next.holdOf(s.name).Blocked
	switch cause {
	case notLabelled:
		cause = "the manager had yet to mark the pool, a claim or an address"
	case labelledLate:
		cause = "a CRD or an owner got its label too late"
	case allocatedLate:
		cause = "an IP was allocated too late"
	}
	return []string{"This move is blocked, because clusterctl lists only once and would leave addresses behind (" + cause + ").", s.restartAdvice()}
}
