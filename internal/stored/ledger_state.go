package stored

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/stored/ledger"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
)

// Ledger is an IPPool's ledger annotation, and what it amounts to.
type Ledger struct {
	ledger.Ledger
	State LedgerState
	// Restored is true for a copy that was not frozen for the move that brought it. Its source may have allocated since.
	Restored bool
	// Err says why it is unreadable.
	Err error
}

// LedgerState is ordered by how strongly it makes an IPPool the one that wraps the pool.
type LedgerState int

const (
	// NoLedger is also for one that was written for another name.
	NoLedger LedgerState = iota
	// LedgerAtRest follows the pool.
	LedgerAtRest
	// LedgerFrozen has let clusterctl through.
	LedgerFrozen
	// LedgerUnreadable counts as a copy that nothing satisfies.
	LedgerUnreadable
	// LedgerCopied was written on the IPPool that this one is a copy of.
	LedgerCopied
)

// ReadLedger reads the ledger of an IPPool that wraps the pool, which is given as Kind.group/name.
func ReadLedger(pool string, ippool metav1.Object) Ledger {
	value, ok := ippool.GetAnnotations()[ippoolv1.LedgerAnnotation]
	if !ok {
		return Ledger{}
	}
	l, err := ledger.Decode(value)
	switch origin := originOf(l.IPPool == ippool.GetName() && l.Pool == pool, l.IPPoolUID == ippool.GetUID()); {
	case err != nil:
		return Ledger{State: LedgerUnreadable, Err: err}
	case origin == Unmarked:
		return Ledger{}
	case origin == Copy:
		return Ledger{Ledger: l, State: LedgerCopied, Restored: isRestored(l, ippool)}
	case l.Held:
		return Ledger{Ledger: l, State: LedgerFrozen}
	default:
		return Ledger{Ledger: l, State: LedgerAtRest}
	}
}

// isRestored goes by three signs. A backup does not wait for the ledger to be frozen, though it may find it so.
// A move puts the original's managed fields back on a copy, whose fields otherwise belong to its creator.
// Velero does that too, but adds a label.
func isRestored(l ledger.Ledger, ippool metav1.Object) bool {
	movesWithoutHold := l.Own.IsEmpty() && l.Rest.IsEmpty() && len(l.Clusters)+len(l.Range) == 0
	return !l.Held && !movesWithoutHold || slices.ContainsFunc(ippool.GetManagedFields(), IsForeignLedgerOwner) || RestoreOf(ippool) != "" && RestoreOf(ippool) != l.Restore
}

// RestoreOf returns the name of the Velero restore that has created an object or its original, or nothing.
func RestoreOf(obj metav1.Object) string {
	return obj.GetLabels()["velero.io/restore-name"]
}

// IsForeignLedgerOwner reports whether the entry says that somebody other than a manager has written an IPPool's ledger.
func IsForeignLedgerOwner(entry metav1.ManagedFieldsEntry) bool {
	return entry.Manager != ippoolv1.FieldManager && objectmeta.Owns(entry, ippoolv1.LedgerAnnotation)
}

// Accept returns the annotation with which an IPPool's restored ledger lets its hold end, once it is written as the manager.
func (l Ledger) Accept(ippool metav1.Object) string {
	// Only a value that changes gets a new owner.
	if l.Accepted {
		l.Written = l.Written.Add(time.Millisecond)
	}
	l.Held, l.Accepted, l.Restore = true, true, RestoreOf(ippool)
	return l.Encode()
}

// IsArriving reports whether an IPPool is a copy whose ledger has yet to be satisfied, whichever pool that names.
func IsArriving(ippool metav1.Object) bool {
	l, err := ledger.Decode(ippool.GetAnnotations()[ippoolv1.LedgerAnnotation])
	return err == nil && originOf(l.IPPool == ippool.GetName(), l.IPPoolUID == ippool.GetUID()) == Copy
}

// Holds reports whether the ledger must be satisfied before the pool may allocate.
func (l Ledger) Holds() bool {
	return l.State >= LedgerFrozen
}

// IsCopy reports whether the ledger came by a move or a restore, and can be read.
func (l Ledger) IsCopy() bool {
	return l.State == LedgerCopied
}

// IsForeign reports whether the ledger is a copy, or may be one.
func (l Ledger) IsForeign() bool {
	return l.State >= LedgerUnreadable
}
