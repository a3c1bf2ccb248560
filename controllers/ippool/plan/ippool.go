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
	// ClusterctlGrace is how long a finalizer is left for clusterctl to remove. It fails and backs off
	// if the object is gone before it gets there.
	ClusterctlGrace = 5 * time.Second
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
		blocks := d.blocksMove(s)
		if h := d.activeHold(s); h != nil && !blocks && annotated(ippool, clusterctlv1.BlockMoveAnnotation) {
			d.freeze(h)
		}
		e.annotations.set(ippoolv1.LedgerAnnotation, d.nextLedger(s, blocks))
		e.annotations.share(clusterctlv1.BlockMoveAnnotation, blocks)
		if d.isEnding(s) && !isDeleting(ippool) {
			e.annotations.remove(clusterctlv1.DeleteForMoveAnnotation)
		}
	}

	out := e.done()
	isOurs := func(finalizer string) bool {
		return finalizer == ippoolv1.Finalizer || finalizer == ippoolv1.SliceFinalizer && (!d.KeepsSlices || ippool.Labels[ippoolv1.TemplateLabel] == "")
	}
	switch {
	case !isDeleting(ippool) && !slices.Contains(ippool.Finalizers, ippoolv1.Finalizer):
		out.Finalizers = new(append(slices.Clone(ippool.Finalizers), ippoolv1.Finalizer))
	case isDeleting(ippool) && slices.ContainsFunc(ippool.Finalizers, isOurs) && d.mayGo(ippool):
		out.Finalizers = new(slices.DeleteFunc(slices.Clone(ippool.Finalizers), isOurs))
	}
	return out
}

// mayGo reports whether a deleted IPPool is no longer needed.
func (d *decision) mayGo(ippool *IPPool) bool {
	if deletedForMove(ippool) {
		return d.reached(ippool.DeletionTimestamp.Add(ClusterctlGrace))
	}
	return !d.isEnding(d.byName[ippool.Namespace]) && !d.hasSleepers()
}

func (d *decision) isEnding(s *space) bool {
	h := d.next.holdOf(s.name)
	return h != nil && h.Ending
}

// activeHold returns the namespace's hold, unless it has none or it is ending.
func (d *decision) activeHold(s *space) *hold {
	if d.isEnding(s) {
		return nil
	}
	return d.next.holdOf(s.name)
}

// blocksMove reports whether clusterctl must wait for the IPPool.
func (d *decision) blocksMove(s *space) bool {
	h := d.activeHold(s)
	switch {
	case h == nil:
		return !d.leavesUnannounced(s)
	case d.wouldLoseAddresses(s), d.isBlocked(s):
		return true
	case s.record.holds() && d.satisfied(h):
		return !d.leavesUnannounced(s)
	case s.record.holds(), s.lostLedger(h), d.leavesUnannounced(s) && !annotated(s.ippool, clusterctlv1.BlockMoveAnnotation):
		return false
	default:
		// The provider may still be working from a view of the pool that predates the pause.
		since, seen := d.pauseSeen(h)
		return !seen || !d.reached(since.Add(providerLag))
	}
}

// freeze asks for facts from a time at which the provider had stopped allocating.
func (d *decision) freeze(h *hold) {
	stopped := d.Now
	if since, seen := d.pauseSeen(h); seen && since.Add(providerLag).Before(stopped) {
		stopped = since.Add(providerLag)
	}
	if stopped.After(d.plan.FreezesAsOf) {
		d.plan.FreezesAsOf = stopped
	}
}

// leavesUnannounced reports whether the pool can move with no hold: it is empty, clusterctl will delete it here,
// and no Cluster would tell us to drop block-move.
func (v *view) leavesUnannounced(s *space) bool {
	return !v.Kind.ClusterScoped && len(v.Addresses) == 0 && len(s.claims) == 0 && len(s.clusters) == 0
}

// nextLedger returns the value of the IPPool's ledger annotation, or nothing if it is to have none.
func (d *decision) nextLedger(s *space, blocks bool) string {
	current := s.ippool.Annotations[ippoolv1.LedgerAnnotation]
	h := d.activeHold(s)
	switch {
	case d.isEnding(s) && s.record.holds():
		return d.freshLedger(s).Encode()
	case s.record.state == copied && !d.next.Standby:
		// A namespace that came back may have been given more addresses here, and may leave again before its hold ends.
		next := s.record.Ledger
		next.Own = next.Own.Union(s.own).Without(s.releasing)
		return s.ifChanged(next)
	case s.record.state == copied, s.record.state == unreadable:
		return current
	case h != nil && s.lostLedger(h):
		return current
	case h != nil:
		return s.ifChanged(d.departureLedger(s, h, blocks))
	}
	next := d.freshLedger(s)
	value := s.ifChanged(next)
	if value != current && s.onlyAddsTo(next) && !d.reached(s.record.Written.Add(ledgerDebounce)) {
		return current
	}
	return value
}

// freshLedger describes the pool as it is. It leaves out the addresses that are about to be released.
func (d *decision) freshLedger(s *space) ledger.Ledger {
	rest := d.present.Without(s.own)
	for _, other := range d.spaces {
		rest = rest.Without(other.releasing)
	}
	return ledger.Ledger{
		IPPool: s.ippool.Name, IPPoolUID: s.ippool.UID, Pool: d.Ref.String(), PoolUID: d.Pool.UID, Written: d.Now, Standby: d.next.Standby,
		Clusters: s.clustersToName(), Others: d.userTokens(d.others(s)),
		Own: s.own.Without(s.releasing), Rest: rest,
	}
}

// clustersToName returns the live Clusters, in order. Of too many, it prefers those that the ledger has,
// so that a new Cluster does not rewrite every ledger in its namespace.
func (s *space) clustersToName() []string {
	live := s.liveClusters()
	if len(live) <= maxClusters {
		return live
	}
	names := fillUp(slices.DeleteFunc(slices.Clone(s.record.Clusters), func(name string) bool {
		_, isLive := slices.BinarySearch(live, name)
		return !isLive
	}), live)
	slices.Sort(names)
	return names
}

// fillUp adds to a ledger's Clusters those that it lacks, as far as there is room.
func fillUp(names, more []string) []string {
	for _, name := range more {
		if len(names) >= maxClusters {
			break
		}
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// departureLedger follows the pool until block-move goes. From then on clusterctl may delete, and the ledger is
// held: it forgets only what somebody else is seen to delete. That tells a move that was rolled back
// from one that stopped halfway through deleting.
func (d *decision) departureLedger(s *space, h *hold, blocks bool) ledger.Ledger {
	next := d.freshLedger(s)
	next.Held, next.Others = !blocks || s.record.state == departing, d.userTokens(h.Others)
	if s.record.state != departing {
		return next
	}
	next.Own = s.record.Own.Union(next.Own).Without(s.releasing)
	next.Rest = next.Rest.Without(next.Own)
	if h.SpecOnly {
		return next
	}

	deleted := s.clusterNames(func(c Cluster) bool { return c.Deleting && !c.DeletedForMove && !c.PausedByClusterctl })
	clusters := slices.DeleteFunc(slices.Clone(s.record.Clusters), func(name string) bool { return slices.Contains(deleted, name) })
	next.Clusters = fillUp(clusters, next.Clusters)
	return next
}

// ifChanged encodes next, unless it differs from the stored ledger in nothing but the time.
func (s *space) ifChanged(next ledger.Ledger) string {
	if next.SameAs(s.record.Ledger) {
		return s.ippool.Annotations[ippoolv1.LedgerAnnotation]
	}
	return next.Encode()
}

// onlyAddsTo reports whether next is the stored ledger with more addresses. A ledger that lacks an address is
// harmless for a second; one with too many would hold a restored pool for good.
func (s *space) onlyAddsTo(next ledger.Ledger) bool {
	old := s.record
	grown := old.Ledger
	grown.Own, grown.Rest = next.Own, next.Rest
	return old.state == atRest && grown.SameAs(next) && !old.Written.After(next.Written) &&
		old.Own.Without(next.Own).IsEmpty() && old.Rest.Without(next.Own.Union(next.Rest)).IsEmpty()
}
