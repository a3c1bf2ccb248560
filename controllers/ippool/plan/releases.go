package plan

import (
	"slices"

	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/iprange"
	"github.com/cluster-api-ippool/ippool/internal/stored"
)

// A paused provider releases nothing, so a claim that was deleted before a move keeps its address. clusterctl leaves
// both behind once the claim's owner has gone. The address would then keep clusterctl from deleting a namespaced pool,
// and the namespace from being seen to leave a cluster-scoped one.

// isReleasable reports whether the claim has been deleted, and the manager can finish what its provider has begun.
func (v *view) isReleasable(claim *Claim) bool {
	return v.Kind.AddressesAreTheRecord && deletedForGood(claim)
}

// finishReleases releases those claims in the provider's place. It waits until clusterctl has copied all that it will,
// since clusterctl sticks on an object that it has listed and does not find.
func (d *decision) finishReleases() {
	for _, s := range d.spaces {
		h := d.activeHold(s)
		if h == nil {
			continue
		}
		poolIsNext := d.isNextToGo(s)
		copied := s.lostLedger(h) || s.ippool != nil && deletedForMove(s.ippool) || h.IPPool == "" && len(s.liveClusters()) == 0
		for _, claim := range s.claims {
			leftBehind := claim.Owners.Fate == StaysBehind || claim.Owners.Fate == NeedsLabel && !hasMoveLabel(claim)
			if !d.isReleasable(claim) {
				continue
			}
			if due := poolIsNext || copied && leftBehind; !due {
				continue
			}
			if address := s.addressOf[claim.Name]; address != nil {
				d.plan.DeleteAddresses = append(d.plan.DeleteAddresses, address)
			}
			d.plan.FinalizeClaims, d.plan.Irreversible = append(d.plan.FinalizeClaims, claim), true
		}
	}
}

// isNextToGo reports whether clusterctl is about to delete the pool. It annotates the pool first, and by then has deleted
// every address that it copied. If a live claim has one, the annotation is from an earlier run.
func (v *view) isNextToGo(s *space) bool {
	return !v.Kind.ClusterScoped && annotated(v.Pool, clusterctlv1.DeleteForMoveAnnotation) &&
		!slices.ContainsFunc(s.claims, func(c *Claim) bool { return s.hasAddress(c) && !isDeleting(c) })
}

// markReleased notes on a held pool which IPs are in their reuse grace period, for the guard on either side.
func (d *decision) markReleased(e *editor) {
	released := stored.ReleasedOf(d.Pool)
	for _, s := range d.spaces {
		if d.Pool.ReuseGracePeriod == 0 || d.activeHold(s) == nil {
			continue
		}
		for _, claim := range s.claims {
			if address := s.addressOf[claim.Name]; address != nil && d.isReleasable(claim) {
				until := claim.DeletionTimestamp.Add(d.Pool.ReuseGracePeriod)
				if until.After(d.Now) {
					released.IPs = released.IPs.Union(iprange.Single(address.IP))
				}
				if until.After(released.Until) {
					released.Until = until
				}
			}
		}
	}
	if d.marked && len(released.IPs) > 0 && !d.reached(released.Until) {
		e.annotations.put(ippoolv1.ReleasedAnnotation, released.String())
	} else {
		e.annotations.remove(ippoolv1.ReleasedAnnotation)
	}
}
