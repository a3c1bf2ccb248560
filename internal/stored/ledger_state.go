package stored

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/stored/ledger"
)

// Ledger is an IPPool's ledger annotation, and what it amounts to.
type Ledger struct {
	ledger.Ledger
	State LedgerState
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
		return Ledger{Ledger: l, State: LedgerCopied}
	case l.Held:
		return Ledger{Ledger: l, State: LedgerFrozen}
	default:
		return Ledger{Ledger: l, State: LedgerAtRest}
	}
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
