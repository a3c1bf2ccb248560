// Package plan decides what to do about one concrete pool: Facts in, Plan out. It has no client and no clock.
//
// A Plan is applied in order, and applying stops at the first write that fails:
//
//  1. The concrete pool. Its marker records each decision before anything else acts on it.
//  2. What the pool needs, the claims, then the addresses to own, to reserve and to delete, then the claims to finalize.
//  3. The IPPools' metadata. So block-move goes, and a ledger is reset, only after all of the above.
//  4. The IPPools' status.
//
// Each Plan is one step, and every write causes the next. A crash after any write loses nothing, because the
// next step follows from the facts alone. hold.go has the rules of a move, listing.go those that block one,
// and fence.go their part in admission.
package plan

import (
	"time"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
)

// Plan is the writes that bring a pool one step closer to what it should be.
type Plan struct {
	Pool   Edit
	Needs  []NeedEdit
	Claims []ClaimEdit
	// OwnAddresses are to get the pool as their owner.
	OwnAddresses []*Address
	// ReserveAddresses are each to have a reservation of their IP in the manager's namespace.
	ReserveAddresses []*Address
	// DeleteAddresses are to go whatever their finalizers.
	DeleteAddresses []*Address
	// FinalizeClaims are to lose their provider's finalizer.
	FinalizeClaims []*Claim
	// IPPools has an entry for each IPPool in the facts.
	IPPools []IPPoolEdit
	// Notices are the events to record once the pool is written.
	Notices []Notice
	// Irreversible is true if the plan blocks a run, ends a hold, gives a pool up or deletes something.
	// It must then be made from facts that come from the API server, not from a cache.
	Irreversible bool
	// FreezesAsOf is not zero if the plan lets clusterctl through. Its facts must then have every address
	// that the API server had at some moment since that time.
	FreezesAsOf time.Time
	// After, if not zero, is when to decide again although nothing has changed.
	After time.Duration
	// Attention says for which Clusters to decide again.
	Attention Attention
	// Recall is for the next facts.
	Recall Recall
}

// NeedEdit is a change to an object that the pool needs.
type NeedEdit struct {
	Need *Need
	Edit Edit
}

// ClaimEdit is a change to one claim.
type ClaimEdit struct {
	Claim *Claim
	Edit  Edit
	// CanWait is true if the edit only adds a record, and no move depends on it.
	CanWait bool
	// ClearStatus is true if the claim is then to lose its status, so that its provider tries again.
	ClearStatus bool
}

// IPPoolEdit is a change to one IPPool, and the status that it has once the whole plan is applied.
type IPPoolEdit struct {
	IPPool *ippoolv1.IPPool
	Edit   Edit
	Status ippoolv1.IPPoolStatus
	// Duplicates is the number of the namespace's IPs that are allocated more than once.
	Duplicates int
}

// Notice is an event for the concrete pool and for its IPPools.
type Notice struct {
	// Namespace, if set, leaves out the IPPools of other namespaces.
	Namespace       string
	Warning         bool
	Reason, Message string
}

// decision is a Plan in the making.
type decision struct {
	*view
	// next is the marker that the plan leaves on the pool.
	next marker
	// pause is true if the plan wants the pool paused, and marked if it wants our labels on it and its claims.
	pause, marked bool
	plan          Plan
}

// Decide returns the next step for a pool.
func Decide(f Facts) Plan {
	d := &decision{view: survey(f)}
	if f.Pool != nil {
		d.advanceHolds()
		d.takeOn()
		d.markPool()
		d.markNeeds()
		d.ownAddresses()
		d.clearDeparted()
		d.finishReleases()
	}
	d.markClaims()
	for i := range f.IPPools {
		ippool := &f.IPPools[i]
		d.plan.IPPools = append(d.plan.IPPools, IPPoolEdit{
			IPPool: ippool.IPPool, Edit: d.markIPPool(ippool), Status: d.status(ippool), Duplicates: len(d.duplicated(d.byName[ippool.Namespace])),
		})
	}
	d.plan.Attention, d.plan.Recall = d.attention(), d.recall()
	return d.plan
}

// reached reports whether the time t has come. If it has not, the plan asks to be made again then.
func (d *decision) reached(t time.Time) bool {
	wait := t.Sub(d.Now)
	if wait <= 0 {
		return true
	}
	if d.plan.After == 0 || wait < d.plan.After {
		d.plan.After = wait
	}
	return false
}

// commit records a step that cannot be taken back.
func (d *decision) commit(n Notice) {
	d.plan.Irreversible = true
	d.plan.Notices = append(d.plan.Notices, n)
}
