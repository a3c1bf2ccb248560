package plan

import (
	"slices"
	"time"

	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/ippool/plan/internal/ledger"
)

const (
	// ledgerDebounce is the least time between two writes that only add to a ledger at rest.
	ledgerDebounce = time.Second
	// clusterctlGrace is how long the finalizer is left for clusterctl to remove. It fails and backs off
	// if the object is gone before it gets there.
	clusterctlGrace = 5 * time.Second
	// maxClusters bounds the Clusters that a ledger names.
	maxClusters = 32
)

// markIPPool writes the ledger, block-move and the finalizer on an IPPool.
func (d *decision) markIPPool(ippool *IPPool) Edit {
	s := d.byName[ippool.Namespace]
	e := edit(ippool)
	switch {
	case deletedForMove(ippool) && !d.isEnding(s):
	case s.ippool != ippool:
		e.annotations.remove(ippoolv1.LedgerAnnotation)
		e.annotations.share(clusterctlv1.BlockMoveAnnotation, false)
	case d.Kind.Problem != nil && d.Kind.Problem.Reason == ippoolv1.RequestFailedReason:
		// The pool may well exist, so its protection stays.
	case d.Pool == nil:
		if !s.record.holds() {
			e.annotations.remove(ippoolv1.LedgerAnnotation)
		}
		e.annotations.share(clusterctlv1.BlockMoveAnnotation, false)
	default:
		e.annotations.set(ippoolv1.LedgerAnnotation, d.nextLedger(s))
		e.annotations.share(clusterctlv1.BlockMoveAnnotation, d.blocksMove(s))
		if d.isEnding(s) && !isDeleting(ippool) {
			e.annotations.remove(clusterctlv1.DeleteForMoveAnnotation)
		}
	}

	out := e.done()
	has := slices.Contains(ippool.Finalizers, ippoolv1.Finalizer)
	switch {
	case !has && !isDeleting(ippool):
		out.Finalizers = new(append(slices.Clone(ippool.Finalizers), ippoolv1.Finalizer))
	case has && isDeleting(ippool) && d.mayGo(ippool):
		out.Finalizers = new(slices.DeleteFunc(slices.Clone(ippool.Finalizers), func(f string) bool { return f == ippoolv1.Finalizer }))
	}
	return out
}

// mayGo reports whether a deleted IPPool is no longer needed.
func (d *decision) mayGo(ippool *IPPool) bool {
	if deletedForMove(ippool) {
		return d.reached(ippool.DeletionTimestamp.Add(clusterctlGrace))
	}
	return !d.isEnding(d.byName[ippool.Namespace]) && !d.hasSleepers()
}

func (d *decision) isEnding(s *space) bool {
	h := d.next.holdOf(s.name)
	return h != nil && h.Ending
}

// seenHold returns the namespace's hold if it, and the pause with it, has been read back from the pool and goes on.
func (d *decision) seenHold(s *space) *hold {
	if h := d.marker.holdOf(s.name); h != nil && !h.Ending && isPaused(d.Pool) && !d.isEnding(s) {
		return h
	}
	return nil
}

// blocksMove reports whether clusterctl must wait for the IPPool.
func (d *decision) blocksMove(s *space) bool {
	h := d.seenHold(s)
	switch {
	case h != nil && d.wouldLoseAddresses(s):
		return true
	case h != nil:
		// The provider may be serving a claim from a view of the pool that predates the pause.
		return s.record.state != copied && len(s.pending()) > 0 && !d.reached(time.UnixMilli(h.Since).Add(providerLag))
	case d.next.Standby:
		return false
	case s.record.holds() && !d.isEnding(s):
		return annotated(s.ippool, clusterctlv1.BlockMoveAnnotation)
	default:
		return !d.leavesUnannounced(s)
	}
}

// leavesUnannounced reports whether the pool can move with no hold: it is empty, clusterctl will delete it here,
// and no Cluster would tell us to drop block-move.
func (v *view) leavesUnannounced(s *space) bool {
	return !v.Kind.ClusterScoped && len(v.Addresses) == 0 && len(s.clusters) == 0
}

// nextLedger returns the value of the IPPool's ledger annotation, or nothing if it is to have none.
func (d *decision) nextLedger(s *space) string {
	current := s.ippool.Annotations[ippoolv1.LedgerAnnotation]
	h := d.seenHold(s)
	switch {
	case d.isEnding(s) && s.record.holds():
		return d.freshLedger(s).Encode()
	case s.record.state == copied, s.record.state == unreadable:
		return current
	case d.next.Standby:
		// A ledger written here would let a copy of this pool allocate.
		return ""
	case h != nil && !s.lostLedger(h):
		return s.ifChanged(d.heldLedger(s, h))
	case d.next.holdOf(s.name) != nil && !d.isEnding(s):
		return current
	}
	next := d.freshLedger(s)
	value := s.ifChanged(next)
	if value != current && s.onlyAddsTo(next) && !d.reached(s.record.Written.Add(ledgerDebounce)) {
		return current
	}
	return value
}

// freshLedger describes the pool as it is. It leaves out the addresses that are about to be released.
func (v *view) freshLedger(s *space) ledger.Ledger {
	rest := v.present.Without(s.own)
	for _, other := range v.spaces {
		if !other.releasing.IsEmpty() {
			rest = rest.Without(other.releasing)
		}
	}
	clusters := s.liveClusters()
	return ledger.Ledger{
		IPPool: s.ippool.Name, IPPoolUID: s.ippool.UID, Pool: v.Ref.String(), PoolUID: v.Pool.UID, Written: v.Now,
		Clusters: clusters[:min(len(clusters), maxClusters)], Others: v.others(s),
		Own: s.own.Without(s.releasing), Rest: rest,
	}
}

// heldLedger is the ledger of a departure. It forgets only what somebody other than clusterctl is seen to delete,
// so it tells a move that was rolled back from one that stopped halfway through deleting.
func (v *view) heldLedger(s *space, h *hold) ledger.Ledger {
	next := v.freshLedger(s)
	next.Held, next.Others = true, h.Others
	if s.record.state != departing {
		return next
	}
	next.Own = s.record.Own.Union(next.Own).Without(s.releasing)
	next.Rest = next.Rest.Without(next.Own)

	deleted := s.clusterNames(func(c Cluster) bool { return c.Deleting && !c.DeletedForMove && !c.PausedByClusterctl })
	clusters := slices.DeleteFunc(slices.Clone(s.record.Clusters), func(name string) bool { return slices.Contains(deleted, name) })
	for _, name := range next.Clusters {
		if len(clusters) < maxClusters && !slices.Contains(clusters, name) {
			clusters = append(clusters, name)
		}
	}
	next.Clusters = clusters
	return next
}

// ifChanged encodes next, unless it differs from the stored ledger in nothing but the time.
func (s *space) ifChanged(next ledger.Ledger) string {
	current := s.ippool.Annotations[ippoolv1.LedgerAnnotation]
	same := next
	same.Written = s.record.Written
	if same.Encode() == current {
		return current
	}
	return next.Encode()
}

// onlyAddsTo reports whether next is the stored ledger with more addresses. A ledger that lacks an address is
// harmless for a second; one with too many would hold a restored pool for good.
func (s *space) onlyAddsTo(next ledger.Ledger) bool {
	old := s.record
	return old.state == atRest && old.PoolUID == next.PoolUID && !old.Written.After(next.Written) &&
		slices.Equal(old.Clusters, next.Clusters) && slices.Equal(old.Others, next.Others) &&
		old.Own.Without(next.Own).IsEmpty() && old.Rest.Without(next.Own.Union(next.Rest)).IsEmpty()
}
