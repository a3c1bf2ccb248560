package plan

import (
	"slices"

	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/pool/move"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
)

// markIPPool returns the ledger, block-move and the finalizer of an IPPool.
func (s step) markIPPool(ippool *facts.IPPool) objectmeta.Edit {
	ns, e := s.Namespace(ippool.Namespace), objectmeta.For(ippool)
	phase := s.Phase(ns)
	switch {
	case stored.DeletedForMove(ippool) && phase != move.Ending:
	case ns.IPPool != ippool:
		e.Annotations.Remove(ippoolv1.LedgerAnnotation)
		e.Annotations.Share(clusterctlv1.BlockMoveAnnotation, false)
		e.Labels.Remove(ippoolv1.MoveAbortedLabel)
	case s.Kind.Problem != nil && s.Kind.Problem.Reason == ippoolv1.RequestFailedReason:
		// The pool may well exist, so its protection stays.
	case s.Pool == nil:
		if !ns.Ledger.Holds() {
			e.Annotations.Remove(ippoolv1.LedgerAnnotation)
		}
		e.Annotations.Share(clusterctlv1.BlockMoveAnnotation, false)
		e.Labels.Set(ippoolv1.MoveAbortedLabel, s.abortLabel(ns, false))
	default:
		e.Annotations.Set(ippoolv1.LedgerAnnotation, s.nextLedger(ns))
		e.Annotations.Share(clusterctlv1.BlockMoveAnnotation, s.WantsBlockMove(ns))
		e.Labels.Set(ippoolv1.MoveAbortedLabel, s.abortLabel(ns, s.WantsBlockMove(ns)))
		if phase == move.Ending && !stored.IsDeleting(ippool) {
			e.Annotations.Remove(clusterctlv1.DeleteForMoveAnnotation)
		}
		if phase == move.Pausing {
			// No event will tell when it is time for the next phase.
			s.reached(s.ProviderStopsAt(ns))
		}
	}
	edit := e.Done()
	edit.Finalizers = s.finalizers(ns, ippool)
	return edit
}

// abortLabel returns the value of the label that keeps a clusterctl which was let through from deleting anything
// once the namespace serves again, or nothing. The label stays until the next move is let through, and has paused the Clusters.
func (s step) abortLabel(ns *facts.Namespace, blocksMove bool) string {
	current, phase := ns.IPPool.Labels[ippoolv1.MoveAbortedLabel], s.Phase(ns)
	// The IPPool's own pause lets no clusterctl through that has Clusters to pause.
	rolledBack := ns.Ledger.State == stored.LedgerFrozen && (phase == move.Complete || phase == move.Ending) &&
		(!s.Hold(ns).SpecOnly || len(ns.Clusters) == 0)
	switch {
	case current == ippoolv1.MoveAborting && ns.AnnouncesMove():
		return current
	case current != "" && len(ns.Clusters) > 0 && !ns.AnnouncesMove(), blocksMove && (current != "" || rolledBack && ns.IPPool.First):
		return ippoolv1.MoveAborted
	default:
		return ""
	}
}

// finalizers returns nil if they are to stay as they are.
func (s step) finalizers(ns *facts.Namespace, ippool *facts.IPPool) *[]string {
	isOurs := func(finalizer string) bool {
		return finalizer == ippoolv1.Finalizer || finalizer == ippoolv1.SliceFinalizer
	}
	switch {
	case !stored.IsDeleting(ippool) && !slices.Contains(ippool.Finalizers, ippoolv1.Finalizer):
		return new(append(slices.Clone(ippool.Finalizers), ippoolv1.Finalizer))
	case !slices.ContainsFunc(ippool.Finalizers, isOurs):
	case stored.DeletedForMove(ippool) && s.reached(ippool.DeletionTimestamp.Add(move.ClusterctlGrace)),
		stored.DeletedForGood(ippool) && s.Phase(ns) != move.Ending && !s.someNeedWakeUp():
		return new(slices.DeleteFunc(slices.Clone(ippool.Finalizers), isOurs))
	}
	return nil
}

// letsClusterctlThrough reports whether block-move is about to go, so that the ledger must have every address.
func (s step) letsClusterctlThrough() bool {
	return slices.ContainsFunc(s.Namespaces, func(ns *facts.Namespace) bool {
		return ns.IPPool != nil && s.Phase(ns).IsHeld() && !stored.DeletedForMove(ns.IPPool) && stored.BlocksMove(ns.IPPool) && !s.WantsBlockMove(ns)
	})
}
