package plan

import (
	"slices"

	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

// A paused provider releases nothing, so a claim that was deleted before a move keeps its address. clusterctl leaves
// both behind once the claim's owner has gone. The address would then keep clusterctl from deleting a namespaced pool,
// and the namespace from being seen to leave a cluster-scoped one.

// releasesToFinish returns the claims to release in the provider's place. It waits until clusterctl has copied all
// that it will, since clusterctl sticks on an object that it has listed and does not find.
func (s step) releasesToFinish() (claims []facts.Binding) {
	for _, ns := range s.Namespaces {
		if !s.Phase(ns).IsHeld() {
			continue
		}
		h, poolIsNext := s.Hold(ns), s.poolIsNextToGo(ns)
		copied := ns.LostLedger(h) || ns.IPPool != nil && stored.DeletedForMove(ns.IPPool) || h.IPPool == "" && len(ns.LiveClusters()) == 0
		for _, claim := range ns.Claims {
			if s.IsReleasable(claim) && (poolIsNext || copied && (claim.Owners.Fate == facts.StaysBehind || claim.LacksMoveLabel())) {
				claims = append(claims, claim)
			}
		}
	}
	return claims
}

// poolIsNextToGo reports whether clusterctl is about to delete the pool. It annotates the pool first, and by then has
// deleted every address that it copied. If a live claim has one, the annotation is from an earlier run.
func (s step) poolIsNextToGo(ns *facts.Namespace) bool {
	return !s.Kind.ClusterScoped && stored.AnnotatedForMove(s.Pool) &&
		!slices.ContainsFunc(ns.Claims, func(c facts.Binding) bool { return c.Address != nil && !stored.IsDeleting(c.Claim) })
}

// releasedIPs returns the annotation that tells the guard on either side of a move which IPs are in their reuse grace period.
func (s step) releasedIPs() string {
	released := stored.ReleasedOf(s.Pool)
	for _, ns := range s.Namespaces {
		if s.Pool.ReuseGracePeriod == 0 || !s.Phase(ns).IsHeld() {
			continue
		}
		for _, claim := range ns.Claims {
			if claim.Address != nil && s.IsReleasable(claim) {
				until := claim.DeletionTimestamp.Add(s.Pool.ReuseGracePeriod)
				if until.After(s.Now) {
					released.IPs = released.IPs.Union(iprange.Single(claim.Address.IP))
				}
				if until.After(released.Until) {
					released.Until = until
				}
			}
		}
	}
	if !s.marked || len(released.IPs) == 0 || s.reached(released.Until) {
		return ""
	}
	return released.String()
}
