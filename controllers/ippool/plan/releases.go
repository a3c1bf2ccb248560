package plan

import (
	"fmt"
	"slices"
	"time"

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

// inGracePeriod counts the IPs that the provider takes for free, and that the guard keeps from new claims.
func (v *view) inGracePeriod() int64 {
	ips := stored.ReleasedOf(v.Pool).IPs
	count := ips.Count()
	for i := 0; i < len(v.Addresses) && count > 0; i++ {
		if ips.Contains(v.Addresses[i].IP) {
			count--
		}
	}
	return count
}

// exhaustedAdvice says how a full pool gets room.
func (v *view) exhaustedAdvice() string {
	const advice = "Add addresses to it, or delete claims that are not in use."
	if count := v.inGracePeriod(); count > 0 {
		return fmt.Sprintf("%s Or wait until %s, when the reuse grace period of %d released IPs is over.", advice, stored.ReleasedOf(v.Pool).Until.UTC().Format(time.RFC3339), count)
	}
	return advice
}

// wantsMoveLabel reports whether a claim is to have our move labels. One that waits out a grace period loses them, or
// it would be copied as a live claim. During a hold they stay as clusterctl has listed them.
func (d *decision) wantsMoveLabel(s *space, claim *Claim) bool {
	if d.isReleasable(claim) && d.Pool != nil && d.Pool.ReuseGracePeriod > 0 {
		return d.next.holdOf(s.name) != nil && hasMoveLabel(claim)
	}
	return claim.Owners.Fate != Carried
}
