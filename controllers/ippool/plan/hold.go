package plan

import (
	"slices"

	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
)

// advanceHolds takes the marker one step on. A pool allocates only while it has no hold and is not on standby.
func (d *decision) advanceHolds() {
	d.next = d.marker
	d.next.Holds, d.next.Left = slices.Clone(d.marker.Holds), slices.Clone(d.marker.Left)

	if d.marker.holding() && !d.foreign && !isPaused(d.Pool) {
		d.takeTheWayOut()
		d.judgeListings()
		return
	}
	d.dropFinishedHolds()
	d.startHolds()
	d.judgeListings()
	d.endLocalHolds()
	d.settleDepartures()
	d.endArrival()
}

// takeTheWayOut ends every hold, because an operator unpaused the concrete pool.
func (d *decision) takeTheWayOut() {
	d.next.Standby, d.next.Holds = false, nil
	for _, s := range d.spaces {
		// Its IPPool and some of its claims have gone, so the addresses that they have left need reservations.
		if h := d.marker.holdOf(s.name); h != nil && d.Kind.ClusterScoped && s.lostLedger(h) && len(s.orphans) > 0 {
			d.setLeft(s.name, true)
		}
		if s.record.holds() || len(s.fenced()) > 0 || d.marker.holdOf(s.name) != nil {
			d.next.Holds = append(d.next.Holds, hold{Namespace: s.name, Overridden: true, Ending: true})
		}
	}
	d.commit(Notice{
		Warning: true, Reason: ippoolv1.HoldOverriddenReason,
		Message: "The paused annotation was removed from " + d.poolName() + ", which ends its hold and resets the ledger",
	})
}

// dropFinishedHolds forgets the ending holds whose namespace is seen to be back at rest.
func (d *decision) dropFinishedHolds() {
	d.next.Holds = slices.DeleteFunc(d.next.Holds, func(h hold) bool {
		s := d.byName[h.Namespace]
		return h.Ending && !s.record.holds() && len(s.fenced()) == 0
	})
}

// startHolds gives a hold to each namespace that is leaving or arriving.
func (d *decision) startHolds() {
	if len(d.IPPools) == 0 && !d.marker.remembers() {
		return
	}
	for _, s := range d.spaces {
		h := d.next.holdOf(s.name)
		if h == nil && (s.record.holds() || d.asksForHold(s)) {
			d.next.Holds = append(d.next.Holds, hold{Namespace: s.name, Others: d.others(s)})
			h = d.next.holdOf(s.name)
		}
		if h == nil || h.Ending {
			continue
		}
		// An IPPool that was re-created during the hold has no ledger, and so does not take the hold over.
		if s.ippool != nil && (h.IPPool == "" || s.record.holds()) {
			h.IPPool, h.Origin = s.ippool.UID, ""
		}
		if s.record.state == copied {
			h.Origin = s.record.IPPoolUID
		}
		h.SpecOnly = !s.moving() && s.record.state < unreadable && (h.SpecOnly || s.pausedBySpec() && len(d.missingOfNamespace(h)) == 0)
		// A pool that GitOps made ahead of the move has passed no fence.
		d.next.Standby = d.next.Standby || d.fromElsewhere(s)
		if d.Recall == nil && h.Seen == 0 && isPaused(d.Pool) {
			h.Seen = d.Now.UnixMilli()
		}
	}
}

// asksForHold reports whether the namespace is about to leave, or may be.
func (v *view) asksForHold(s *space) bool {
	return s.pausedBySpec() || s.moving() && (s.ippool != nil || len(s.claims) > 0 || v.uses(s))
}

// endLocalHolds ends the holds that depend on their own namespace only: a pause that is over, a move that was
// rolled back, a namespace that came back to the pool it left.
func (d *decision) endLocalHolds() {
	for i := range d.next.Holds {
		h := &d.next.Holds[i]
		if s := d.byName[h.Namespace]; !h.Ending && !d.takesOver(s) && !d.hasLeft(h) && d.mayEnd(h) {
			d.end(h)
		}
	}
}

// settleDepartures decides what becomes of the pool once a namespace has left. It goes on allocating here only if
// the target is still waiting for a namespace that is here.
func (d *decision) settleDepartures() {
	for _, h := range slices.Clone(d.next.Holds) {
		if d.next.Standby || !d.hasLeft(&h) {
			continue
		}
		stays, undecided := d.awaitedUsers(h)
		switch {
		case stays:
			d.next.Holds = slices.DeleteFunc(d.next.Holds, func(other hold) bool { return other.Namespace == h.Namespace })
			d.setLeft(h.Namespace, true)
			d.commit(Notice{
				Reason:  ippoolv1.HoldEndedReason,
				Message: "A namespace has left " + d.poolName() + ", which keeps its addresses reserved and goes on serving the others",
			})
		case !undecided:
			d.next.Standby = true
			d.commit(Notice{
				Reason:  ippoolv1.MovedAwayReason,
				Message: d.poolName() + " has moved to another management cluster, and stays paused here",
			})
		}
	}
}

// awaitedUsers looks at the namespaces that the target of h waits for: whether one stays here, and whether one
// is in a move of its own that could still go either way.
func (d *decision) awaitedUsers(h hold) (stays, undecided bool) {
	for _, s := range d.spaces {
		if !d.uses(s) || !slices.Contains(h.Others, s.name) {
			continue
		}
		if other := d.next.holdOf(s.name); other == nil || other.Ending {
			stays = true
		} else if !d.hasLeft(other) {
			undecided = true
		}
	}
	return stays, undecided
}

// endArrival makes this the management cluster that allocates, once all of the pool is here.
func (d *decision) endArrival() {
	newest := d.newestArrival()
	if newest == nil || d.next.holdOf(newest.name).Ending || len(d.missingOfPool(newest)) > 0 {
		return
	}
	for i := range d.next.Holds {
		h := &d.next.Holds[i]
		// Whoever deletes an arriving IPPool is calling the move off, although that also takes its spec.paused away.
		s := d.byName[h.Namespace]
		if d.takesOver(s) && isDeleting(s.ippool) || !h.Ending && !d.hasLeft(h) && !d.mayEnd(h) {
			return
		}
	}
	d.next.Standby = false
	if d.Kind.ClusterScoped && newest.record.PoolUID != d.Pool.UID {
		d.next.Arrived = arrival{From: newest.record.PoolUID, Written: newest.record.Written.UnixMilli()}
	}
	for i := range d.next.Holds {
		if h := &d.next.Holds[i]; !h.Ending {
			d.end(h)
		}
	}
}

func (d *decision) end(h *hold) {
	if left := d.hasLeft(h); left || d.byName[h.Namespace].record.state == copied {
		d.setLeft(h.Namespace, left && d.Kind.ClusterScoped)
	}
	h.Ending = true
	d.commit(Notice{
		Namespace: h.Namespace, Reason: ippoolv1.HoldEndedReason,
		Message: "The hold on " + d.poolName() + " has ended: everything in the ledger is present",
	})
}

func (d *decision) setLeft(namespace string, left bool) {
	d.next.Left = slices.DeleteFunc(d.next.Left, func(name string) bool { return name == namespace })
	if left {
		d.next.Left = append(d.next.Left, namespace)
	}
}

// fromElsewhere reports whether the namespace's ledger shows that another management cluster allocates from this
// range. It does not if the ledger was written on this pool, or on one that has since handed over to this pool.
// A ledger from a pool on standby counts only against a pool that has never been in use.
func (v *view) fromElsewhere(s *space) bool {
	r, handed := s.record, v.marker.Arrived
	switch {
	case r.state != copied, r.PoolUID == v.Pool.UID:
		return false
	case r.Standby:
		return handed == arrival{} && len(v.marker.Left) == 0 && len(v.Addresses) == s.addressCount()
	default:
		return r.PoolUID != handed.From || r.Written.UnixMilli() > handed.Written
	}
}

// takesOver reports whether the namespace has arrived with a ledger that can make this pool the one that allocates.
func (v *view) takesOver(s *space) bool {
	return s.record.state == copied && !s.record.Standby && (v.marker.Standby || v.fromElsewhere(s))
}

// newestArrival returns the arriving namespace whose ledger was written last, if any.
func (v *view) newestArrival() (newest *space) {
	for _, s := range v.spaces {
		if v.takesOver(s) && (newest == nil || s.record.Written.After(newest.record.Written)) {
			newest = s
		}
	}
	return newest
}

// hasLeft reports whether clusterctl has taken all of the namespace away.
func (v *view) hasLeft(h *hold) bool {
	s := v.byName[h.Namespace]
	if h.Ending || s.moving() || len(s.addressOf) > 0 {
		return false
	}
	if h.IPPool == "" {
		return len(s.liveClusters()) == 0
	}
	return s.lostLedger(h)
}

// lostLedger reports whether the IPPool whose ledger could end the hold is gone.
func (s *space) lostLedger(h *hold) bool {
	return h.IPPool != "" && (s.ippool == nil || s.ippool.UID != h.IPPool)
}

// satisfied is the one rule that ends a hold: nothing asks for it, and nothing is missing.
func (v *view) satisfied(h *hold) bool {
	s := v.byName[h.Namespace]
	return !s.pausedBySpec() && !s.moving() && len(v.missingOfNamespace(h)) == 0
}

// mayEnd reports whether the hold is satisfied, with block-move back in place. Were it ended first,
// a move that starts at that moment would find nothing to wait for.
func (v *view) mayEnd(h *hold) bool {
	s := v.byName[h.Namespace]
	return v.satisfied(h) &&
		(!s.record.holds() || isDeleting(s.ippool) || v.leavesUnannounced(s) || annotated(s.ippool, clusterctlv1.BlockMoveAnnotation))
}
