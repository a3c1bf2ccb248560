package plan

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
)

// The fence does in admission what the controller would be too late for. In each function old is nil on create.
// None of them applies to the manager's own writes.

// FencePool pauses a copy of a wrapped pool, whether it is created or written over an existing pool.
// It also keeps the pause and the marker when an update drops a marker that has the state of a move, or brings an older one.
func FencePool(ref Ref, old, pool metav1.Object) Edit {
	e := edit(pool)
	m, foreign := readMarker(ref, pool)
	switch {
	case old == nil && hasPoolLabel(ref, pool), foreign:
		standby := marker{Version: markerVersion, Pool: m.Pool, UID: m.UID, Standby: true}
		e.annotations.put(ippoolv1.MarkerAnnotation, standby.encode())
		e.annotations.share(clusterv1.PausedAnnotation, true)
	case old != nil && annotated(old, ippoolv1.MarkerAnnotation):
		was, _ := readMarker(ref, old)
		stored := old.GetAnnotations()[ippoolv1.MarkerAnnotation]
		if stored != pool.GetAnnotations()[ippoolv1.MarkerAnnotation] && (was.remembers() || was.Arrived != arrival{} || replacedForMove(pool)) {
			e.labels.put(ippoolv1.PoolLabel, poolLabel(ref))
			e.annotations.put(ippoolv1.MarkerAnnotation, stored)
			e.keep(old, clusterv1.PausedAnnotation)
		}
	}
	return e.done()
}

// KeepHold keeps the pause on a pool that a move holds. It is for a writer who cannot mean to take the way out.
func KeepHold(ref Ref, old, pool metav1.Object) Edit {
	e := edit(pool)
	if dropped(old, pool, clusterv1.PausedAnnotation) {
		was, _ := readMarker(ref, old)
		e.annotations.share(clusterv1.PausedAnnotation, was.holding())
	}
	return e.done()
}

// FenceClaim pauses a copy of a claim on a wrapped pool, so that it gets no new address before its own arrives.
// It also keeps the fence, and the record of a redirect, when an update replaces the annotations.
func FenceClaim(ref Ref, old, claim metav1.Object) Edit {
	e := edit(claim)
	if old == nil && claim.GetLabels()[ippoolv1.ClaimLabel] == claimLabel(ref, claim.GetName()) {
		e.annotations.share(clusterv1.PausedAnnotation, true)
		e.annotations.put(ippoolv1.FencedAnnotation, "true")
	}
	if dropped(old, claim, ippoolv1.FencedAnnotation) && pausedByUs(old) {
		e.keep(old, ippoolv1.FencedAnnotation, clusterv1.PausedAnnotation)
	}
	if old != nil && replacedForMove(claim) {
		e.keep(old, ippoolv1.RedirectedFromAnnotation)
	}
	return e.done()
}

// KeepRecord keeps a claim's record when an update replaces its marks, as kubectl replace and clusterctl do.
// An update that takes off the record alone is an operator's, who accepts another IP.
func KeepRecord(old, claim metav1.Object) Edit {
	e := edit(claim)
	if _, labelled := claim.GetLabels()[ippoolv1.ClaimLabel]; old != nil && (!labelled || replacedForMove(claim) && !replacedForMove(old)) {
		e.keep(old, ippoolv1.RecordAnnotation)
	}
	return e.done()
}

// FenceIPPool keeps the ledger when an update replaces the annotations. It also keeps the pause if clusterctl did that,
// and block-move if anybody else did.
func FenceIPPool(old, ippool metav1.Object) Edit {
	e := edit(ippool)
	if dropped(old, ippool, ippoolv1.LedgerAnnotation) {
		e.keep(old, ippoolv1.LedgerAnnotation)
		if replacedForMove(ippool) {
			e.keep(old, clusterv1.PausedAnnotation, ippoolv1.AllowMoveAnnotation)
		} else if old.GetAnnotations()[clusterctlv1.BlockMoveAnnotation] == ippoolv1.ManagedValue {
			e.keep(old, clusterctlv1.BlockMoveAnnotation)
		}
	}
	return e.done()
}

// MarkNewClaim returns the labels that the controller would give a new claim, to save it the write.
// A claim whose name is yet to be generated gets none.
func MarkNewClaim(ref Ref, claim metav1.Object) Edit {
	e := edit(claim)
	if claim.GetName() != "" {
		e.labelClaim(ref, claim.GetName(), len(claim.GetOwnerReferences()) == 0)
	}
	return e.done()
}

func dropped(old, obj metav1.Object, key string) bool {
	return old != nil && annotated(old, key) && !annotated(obj, key)
}

func replacedForMove(obj metav1.Object) bool {
	return annotated(obj, clusterctlv1.DeleteForMoveAnnotation)
}

// keep puts back those of the annotations that old had and the object lacks.
func (e *editor) keep(old metav1.Object, keys ...string) {
	for _, key := range keys {
		value, had := old.GetAnnotations()[key]
		if _, has := e.annotations.current[key]; had && !has {
			e.annotations.put(key, value)
		}
	}
}
