package recovery

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/cluster-api-ippool/ippool/internal/plugin/graph"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

// abort returns the way back for a source that has everything.
func (m interruptedMove) abort(stage Stage, block, unpause []Step) Way {
	// The pools serve again before the Clusters do, so that the manager keeps refusing clusterctl's deletions.
	unpause = append(steps(Unpause, false, m.source.readied()), unpause...)
	if stage != Copying {
		// clusterctl may have written over a class that the target's own Clusters use.
		unpause = append(steps(Unpause, true, m.target.Objects.Where(func(o graph.Object) bool { return o.LeftPaused && o.Shared })), unpause...)
	}
	if stage == NotStarted {
		return Way{Steps: unpause}
	}
	own := m.targetsOwn()
	isOwn := func(o graph.Object) bool { return own.Has(o.UID) }
	var copies graph.Objects
	if stage == Copying {
		copies = m.copies.Where(func(o graph.Object) bool { return !isOwn(o) })
		if err := m.checkAbort(copies); err != nil {
			return Way{Refusal: err}
		}
	}
	stays := func(o graph.Object) bool { return stage == Copying && (o.Shared || isOwn(o)) }
	return Way{Steps: slices.Concat(block, steps(Unpause, true, m.target.paused().Where(stays)), steps(Remove, true, copies),
		steps(Unpause, true, m.target.readied().Where(isOwn)), steps(EndHold, true, m.stoppedPools(own)), unpause)}
}

// targetsOwn returns the objects that the source lacks and that are no copies, with all that they need.
func (m interruptedMove) targetsOwn() sets.Set[types.UID] {
	needs := map[types.UID][]types.UID{}
	byIdentity := m.target.Objects.ByIdentity()
	for _, o := range m.target.Objects {
		for _, ref := range o.OwnerReferences {
			needs[o.UID] = append(needs[o.UID], ref.UID)
			if ref.Kind == graph.ClassKind.Kind || ref.Kind == "ClusterResourceSet" {
				needs[ref.UID] = append(needs[ref.UID], o.UID)
			}
		}
		if class, found := byIdentity[o.ClassIdentity()]; found {
			needs[o.UID] = append(needs[o.UID], class.UID)
		}
	}
	ofCopies := sets.New[types.UID]()
	for _, t := range m.target.shares() {
		if t.pool.Pool == nil {
			continue
		}
		for _, ippool := range t.pool.IPPools {
			needs[t.pool.Pool.UID] = append(needs[t.pool.Pool.UID], ippool.UID)
		}
		for _, claim := range t.Claims {
			if needs[claim.UID] = append(needs[claim.UID], t.pool.Pool.UID); claim.IsFenced() && claim.Address != nil {
				ofCopies.Insert(claim.Address.UID)
			}
		}
	}
	own := sets.New[types.UID]()
	var keep func(types.UID)
	keep = func(uid types.UID) {
		if o, found := m.target.find(uid); found && o.Namespace == m.target.Namespace && !own.Has(uid) {
			own.Insert(uid)
			for _, needed := range needs[uid] {
				keep(needed)
			}
		}
	}
	paused, listed := sets.New[string](), m.source.lists()
	for _, cluster := range m.target.pausedClusters() {
		paused.Insert(cluster.Name)
	}
	claims := m.target.Objects.Where(func(o graph.Object) bool { return o.Kind.GroupKind == provider.ClaimGroupKind })
	for _, o := range slices.Concat(m.copies, claims) {
		if !listed(o) && !isSurelyCopy(o) && !paused.Has(o.PartOf) && !ofCopies.Has(o.UID) {
			keep(o.UID)
		}
	}
	return own
}

// checkAbort says why the copies cannot all be removed.
func (m interruptedMove) checkAbort(copies graph.Objects) error {
	if others := copies.Where(func(o graph.Object) bool { return !m.onSource(o) }); len(others) > 0 {
		return fmt.Errorf("the source lacks what the target has copies of: %s. Finish the move, then move back", message.List(others.Titles()))
	}
	if len(m.blockDeletions()) == 0 {
		return errors.New("the source has no IPPool, so nothing would keep a running clusterctl from deleting the originals. Finish the move, then move back")
	}
	for _, t := range m.target.shares() {
		if t.pool.Pool == nil || t.pool.Marker.Standby {
			continue
		}
		losesAddress := false
		for address := range t.Addresses {
			losesAddress = losesAddress || t.pool.Kind.ClusterScoped || copies.Any(func(o graph.Object) bool { return o.UID == address.UID })
		}
		if (losesAddress || t.Ledger.IsForeign()) && m.overlapsSource(t) {
			return fmt.Errorf("the target's %s is no copy, and without the copies it could hand out their IPs. Finish the move, then move back", t.pool.Ref.Title())
		}
	}
	return nil
}

// overlapsSource reports whether a pool of the target could hand out an IP that the namespace has, or may get, on the source.
func (m interruptedMove) overlapsSource(t share) bool {
	return t.pool.Kind.ClusterScoped || m.source.anyShare(func(s share) bool {
		sameNetwork := s.pool.Pool == nil || s.pool.Ref == t.pool.Ref || s.pool.Pool.Network == t.pool.Pool.Network
		return sameNetwork && len(t.ips().Intersect(s.ips())) > 0
	})
}

// stoppedPools returns the target's own pools that this move holds, and that can serve beside the source.
func (m interruptedMove) stoppedPools(own sets.Set[types.UID]) (pools graph.Objects) {
	here := m.source.shares()
	for ref, t := range m.target.shares() {
		if t.pool.Pool == nil || !stored.PausedByUs(t.pool.Pool) || t.isCopiedPool(own) || m.overlapsSource(t) {
			continue
		}
		// Any other pause has a cause of its own.
		if t.PausedBySpec() && !stored.PausedForMove(t.IPPool) {
			continue
		}
		byThisMove := t.isCopyOf(here[ref]) || !t.Ledger.IsForeign() && !t.lacksIPs()
		if pool, found := m.target.find(t.pool.Pool.UID); found && byThisMove {
			pools = append(pools, pool)
		}
	}
	slices.SortFunc(pools, func(a, b graph.Object) int { return cmp.Compare(a.Name, b.Name) })
	return pools
}

// dyingCopies returns those that would vanish after the next run has written them, with what they own. The source still has each.
func (m interruptedMove) dyingCopies() graph.Objects {
	dying, listed := sets.New[types.UID](), m.source.lists()
	for _, o := range slices.Backward(m.copies) {
		ownerDies := slices.ContainsFunc(o.OwnerReferences, func(ref metav1.OwnerReference) bool { return dying.Has(ref.UID) })
		switch {
		case ownerDies && !listed(o):
			// It is the only one left, and would go with its owner.
			return nil
		case ownerDies, m.onSource(o) && (isHalfRemoved(o) || stored.IsDeleting(&o)):
			dying.Insert(o.UID)
		}
	}
	return m.copies.Where(func(o graph.Object) bool { return dying.Has(o.UID) })
}

// clashes adds to the listing's those pools that the target uses with another range than the source's.
// Such a pool goes on standby as soon as the source's IPPool has been written over its own.
func (m interruptedMove) clashes() graph.Objects {
	clashes, here, own := m.source.Clashes(m.target.Listing), m.source.shares(), m.targetsOwn()
	for ref, t := range m.target.shares() {
		if s := here[ref]; s.Namespace != nil && s.pool.Pool != nil && t.pool.Pool != nil && !t.pool.Kind.ClusterScoped && !t.isCopiedPool(own) {
			pool, found := m.target.find(t.pool.Pool.UID)
			if outside := t.used().Intersect(t.pool.Pool.Allocatable).Without(s.pool.Pool.Allocatable); found && len(outside) > 0 {
				clashes = append(clashes, pool)
			}
		}
	}
	return clashes
}

// isCopiedPool reports whether the pool is on standby, and nothing of the target's own needs it.
func (s share) isCopiedPool(own sets.Set[types.UID]) bool {
	return s.pool.Marker.Standby && !own.Has(s.pool.Pool.UID)
}

// checkClashes lets only the addresses go that a claim of the source has got a second time, as it does when GitOps makes it on both sides.
func (m interruptedMove) checkClashes(clashes graph.Objects) error {
	copied := m.source.Copied().ByIdentity()
	second := sets.New[types.UID]()
	for _, t := range m.target.shares() {
		for _, claim := range t.Claims {
			_, moves := copied[graph.Identity{Kind: provider.ClaimGroupKind, Namespace: t.Name, Name: claim.Name}]
			if moves && claim.Address != nil && t.pool.Pool != nil && stored.IsPaused(t.pool.Pool) && !slices.ContainsFunc(t.Clusters, func(c facts.Cluster) bool {
				return c.Name == claim.Cluster && !c.PausedByClusterctl
			}) {
				second.Insert(claim.Address.UID)
			}
		}
	}
	if others := clashes.Where(func(o graph.Object) bool { return !second.Has(o.UID) }); len(others) > 0 {
		return fmt.Errorf("the target has its own %s, which clusterctl cannot overwrite. Abort the move, and give one of the two another name", message.List(others.Titles()))
	}
	return nil
}
