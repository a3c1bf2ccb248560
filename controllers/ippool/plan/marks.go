package plan

import (
	"slices"
	"strconv"
	"time"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
)

// providerLag is how long a provider is given to see a change to its pool. Nothing tells when it has.
const providerLag = time.Second

// markPool writes the marker, the pause and the labels on the concrete pool.
func (d *decision) markPool() {
	ending := slices.ContainsFunc(d.next.Holds, func(h hold) bool { return h.Ending })
	d.pause = d.next.holding() || ending && isPaused(d.Pool) ||
		slices.ContainsFunc(d.spaces, func(s *space) bool {
			return d.pausedByCluster(s) || d.pausedByHeir(s) || d.next.holdOf(s.name) != nil && d.asksForHold(s)
		})
	d.next.Asleep = !d.Kind.WakesClaims && isPaused(d.Pool) && !pausedByUs(d.Pool)
	if !d.Kind.WakesClaims && !d.pause && (pausedByUs(d.Pool) || d.marker.holding() || len(d.marker.Holds) > 0 || d.marker.Asleep && !d.next.Asleep) {
		d.next.Resumed = d.Now.UnixMilli()
	}
	d.marked = d.wrapped() || d.next.remembers() || d.hasSleepers()

	e := edit(d.Pool)
	e.annotations.share(clusterv1.PausedAnnotation, d.pause)
	e.annotations.share(clusterctlv1.BlockMoveAnnotation, d.poolBlocksMove())
	e.labels.share(clusterctlv1.ClusterctlMoveHierarchyLabel, d.marked && !d.Kind.MovesHierarchy)
	if d.marked {
		e.labels.put(ippoolv1.PoolLabel, poolLabel(d.Ref))
		e.annotations.put(ippoolv1.MarkerAnnotation, d.next.encode())
	} else {
		e.labels.remove(ippoolv1.PoolLabel)
		e.annotations.remove(ippoolv1.MarkerAnnotation)
	}
	if ending {
		e.annotations.remove(clusterctlv1.DeleteForMoveAnnotation)
	}
	d.markReleased(&e)
	d.plan.Pool = e.done()
}

// markNeeds makes clusterctl take the pool's credentials along.
func (d *decision) markNeeds() {
	for i := range d.Pool.Needs {
		need := &d.Pool.Needs[i]
		e := edit(need)
		e.labels.share(clusterctlv1.ClusterctlMoveLabel, d.marked || need.Shared)
		if change := e.done(); need.Owners.Fate != Unknown && !isDeleting(need) && !change.IsEmpty() {
			d.plan.Needs = append(d.plan.Needs, NeedEdit{Need: need, Edit: change})
		}
	}
}

// ownAddresses makes the pool own the addresses that must move and have no owner: those that were restored for a claim,
// and those that an operator has labelled. With the label alone, clusterctl may try to delete the pool before them,
// which sticks, and would free their IPs in a pool that goes on here.
func (d *decision) ownAddresses() {
	for _, s := range d.spaces {
		if d.marked {
			d.plan.OwnAddresses = append(d.plan.OwnAddresses, s.needingOwner()...)
		}
	}
}

func (s *space) needingOwner() []*Address {
	return slices.DeleteFunc(s.addresses(), func(a *Address) bool {
		return len(a.OwnerReferences) > 0 || isDeleting(a) || s.addressOf[a.Claim] != a && staysBehind(a)
	})
}

// markClaims labels the claims for a move, records their IPs, lets fenced ones go, and wakes those that slept through a pause.
func (d *decision) markClaims() {
	// Without a pool, the claims may be the first things to arrive or the last to leave.
	if d.Pool == nil && (len(d.IPPools) == 0 || d.wrapped()) {
		return
	}
	for _, s := range d.spaces {
		h := d.next.holdOf(s.name)
		ending, held, leaving := h != nil && h.Ending, h != nil || d.next.Standby, d.asksForHold(s)
		for _, claim := range s.claims {
			if deletedForMove(claim) && !ending {
				continue
			}
			fenced := pausedByUs(claim) && !ending && (held || !s.hasAddress(claim))
			if e := d.markClaim(s, claim, fenced, leaving); !e.IsEmpty() {
				onlyRecords := len(e.Labels) == 0 && len(e.Annotations) == 1 && e.Annotations[ippoolv1.RecordAnnotation] != nil
				d.plan.Claims = append(d.plan.Claims, ClaimEdit{
					Claim: claim, Edit: e, CanWait: onlyRecords && !held,
					ClearStatus: d.Kind.RequestAnnotation != "" && e.Annotations[ippoolv1.WokenAnnotation] != nil && (claim.Failure != "" || claim.Served),
				})
			}
		}
	}
}

func (d *decision) markClaim(s *space, claim *Claim, fenced, leaving bool) Edit {
	e := edit(claim)
	if !fenced {
		e.annotations.share(clusterv1.PausedAnnotation, false)
		e.annotations.remove(ippoolv1.FencedAnnotation)
	}
	// A killed move leaves the annotation behind, and the next run copies it. It would disguise a real deletion.
	if d.marked && !leaving && !isDeleting(claim) {
		e.annotations.remove(clusterctlv1.DeleteForMoveAnnotation)
	}
	switch {
	case d.marked:
		e.labelClaim(d.Ref, claim.Name, d.wantsMoveLabel(s, claim))
		d.markRecord(&e, s, claim)
		d.markRequest(&e, s, claim)
		if d.isSleeper(claim) && d.reached(time.UnixMilli(d.next.Resumed).Add(providerLag)) {
			e.annotations.put(ippoolv1.WokenAnnotation, strconv.FormatInt(d.next.Resumed, 10))
		}
	case !fenced:
		e.labels.remove(ippoolv1.ClaimLabel)
		e.labelForMove(false)
		e.annotations.remove(ippoolv1.RecordAnnotation)
		e.annotations.remove(ippoolv1.WokenAnnotation)
		e.annotations.remove(ippoolv1.RequestedAnnotation)
	}
	return e.done()
}

func (e *editor) labelClaim(ref Ref, name string, forMove bool) {
	e.labels.put(ippoolv1.ClaimLabel, claimLabel(ref, name))
	e.labelForMove(forMove)
}

// labelForMove makes clusterctl take a claim that no owner carries. The hierarchy label brings the address along
// even while the address has lost its reference to the pool, as it does after a move onto an existing pool.
func (e *editor) labelForMove(want bool) {
	e.labels.share(clusterctlv1.ClusterctlMoveLabel, want)
	e.labels.share(clusterctlv1.ClusterctlMoveHierarchyLabel, want)
}

// isSleeper reports whether the claim waited through the last pause, and its provider has not been told since.
func (d *decision) isSleeper(claim *Claim) bool {
	return d.next.Resumed != 0 && !d.pause && (!claim.Served || isDeleting(claim)) &&
		claim.CreationTimestamp.UnixMilli() <= d.next.Resumed+providerLag.Milliseconds() &&
		claim.Annotations[ippoolv1.WokenAnnotation] != strconv.FormatInt(d.next.Resumed, 10)
}

func (d *decision) hasSleepers() bool {
	return slices.ContainsFunc(d.Claims, func(c Claim) bool { return d.isSleeper(&c) })
}
