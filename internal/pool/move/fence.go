package move

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
)

// The fence does in admission what the controller would be too late for. In each function old is nil on create.
// None of them applies to the manager's own writes.

// FencePool pauses a copy of a wrapped pool, whether it is created or written over an existing pool.
// It also keeps the pause and the marker when an update drops a marker that has the state of a move, or brings an older one.
func FencePool(ref provider.Ref, old, pool metav1.Object) objectmeta.Edit {
	e := objectmeta.For(pool)
	_, origin := stored.ReadMarker(ref.String(), pool)
	switch {
	case origin == stored.Copy, stored.PoolOrigin(ref.String(), pool, old == nil) == stored.Copy:
		e.Annotations.Put(ippoolv1.MarkerAnnotation, stored.StandbyMarker(ref.String(), pool.GetUID()).Encode())
		e.Annotations.Share(clusterv1.PausedAnnotation, true)
	case old != nil && stored.HasAnnotation(old, ippoolv1.MarkerAnnotation):
		was, _ := stored.ReadMarker(ref.String(), old)
		marker := old.GetAnnotations()[ippoolv1.MarkerAnnotation]
		if marker != pool.GetAnnotations()[ippoolv1.MarkerAnnotation] && (was.HasMoveState() || was.HasHistory() || stored.AnnotatedForMove(pool)) {
			e.Labels.Put(ippoolv1.PoolLabel, stored.Token(ref.String()))
			e.Annotations.Put(ippoolv1.MarkerAnnotation, marker)
			e.Annotations.Restore(old.GetAnnotations(), clusterv1.PausedAnnotation)
		}
	}
	return e.Done()
}

// KeepHold puts the manager's pause on a held pool in place of another that is lifted. A hold shares a pause that was there before it,
// and whoever lifts that, as a sync does if it is not in Git, cannot mean to override the hold.
func KeepHold(ref provider.Ref, old, pool metav1.Object) objectmeta.Edit {
	e := objectmeta.For(pool)
	if dropped(old, pool, clusterv1.PausedAnnotation) && !stored.PausedByUs(old) {
		was, _ := stored.ReadMarker(ref.String(), old)
		e.Annotations.Share(clusterv1.PausedAnnotation, was.HoldsPool())
	}
	return e.Done()
}

// FenceClaim pauses a copy of a claim on a wrapped pool, so that it gets no new address before its own arrives.
// It also keeps the fence, and the record of a redirect, when an update replaces the annotations.
func FenceClaim(ref provider.Ref, old, claim metav1.Object) objectmeta.Edit {
	e := objectmeta.For(claim)
	if stored.ClaimOrigin(ref.String(), claim, old == nil) == stored.Copy {
		e.Annotations.Share(clusterv1.PausedAnnotation, true)
		e.Annotations.Put(ippoolv1.FencedAnnotation, "true")
	}
	if dropped(old, claim, ippoolv1.FencedAnnotation) && stored.PausedByUs(old) {
		e.Annotations.Restore(old.GetAnnotations(), ippoolv1.FencedAnnotation, clusterv1.PausedAnnotation)
	}
	if old != nil && stored.AnnotatedForMove(claim) {
		e.Annotations.Restore(old.GetAnnotations(), ippoolv1.RedirectedFromAnnotation)
	}
	return e.Done()
}

// KeepRecord keeps a claim's record when an update replaces its marks, as kubectl replace and clusterctl do.
// An update that takes off the record alone is an operator's, who accepts another IP.
func KeepRecord(old, claim metav1.Object) objectmeta.Edit {
	e := objectmeta.For(claim)
	if _, labelled := claim.GetLabels()[ippoolv1.ClaimLabel]; old != nil && (!labelled || stored.AnnotatedForMove(claim) && !stored.AnnotatedForMove(old)) {
		e.Annotations.Restore(old.GetAnnotations(), ippoolv1.RecordAnnotation)
	}
	return e.Done()
}

// FenceIPPool keeps the ledger and the label of an aborted move when an update replaces the annotations. It also keeps
// the pause if clusterctl did that, and block-move if anybody else did.
func FenceIPPool(old, ippool metav1.Object) objectmeta.Edit {
	e := objectmeta.For(ippool)
	if dropped(old, ippool, ippoolv1.LedgerAnnotation) {
		e.Annotations.Restore(old.GetAnnotations(), ippoolv1.LedgerAnnotation)
		e.Labels.Restore(old.GetLabels(), ippoolv1.MoveAbortedLabel)
		if stored.AnnotatedForMove(ippool) {
			e.Annotations.Restore(old.GetAnnotations(), clusterv1.PausedAnnotation, ippoolv1.AllowMoveAnnotation)
		} else if old.GetAnnotations()[clusterctlv1.BlockMoveAnnotation] == ippoolv1.ManagedValue {
			e.Annotations.Restore(old.GetAnnotations(), clusterctlv1.BlockMoveAnnotation)
		}
	}
	return e.Done()
}

// MarkNewClaim returns the labels that the controller would give a new claim, to save it the write.
// A claim whose name is yet to be generated gets none.
func MarkNewClaim(ref provider.Ref, claim metav1.Object) objectmeta.Edit {
	e := objectmeta.For(claim)
	if claim.GetName() != "" {
		e.Labels.Put(ippoolv1.ClaimLabel, stored.ClaimToken(ref.String(), claim.GetName()))
		LabelForMove(&e, len(claim.GetOwnerReferences()) == 0)
	}
	return e.Done()
}

// LabelForMove makes clusterctl take a claim that no owner carries. The hierarchy label brings the address along
// even while the address has lost its reference to the pool, as it does after a move onto an existing pool.
func LabelForMove(e *objectmeta.Editor, want bool) {
	e.Labels.Share(clusterctlv1.ClusterctlMoveLabel, want)
	e.Labels.Share(clusterctlv1.ClusterctlMoveHierarchyLabel, want)
}

func dropped(old, obj metav1.Object, key string) bool {
	return old != nil && stored.HasAnnotation(old, key) && !stored.HasAnnotation(obj, key)
}
