package plan

import (
	"time"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/pool/move"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
)

// Plan is the writes that bring a pool one step closer to what it should be. InOrder says how to make them.
type Plan struct {
	Reservations []stored.ReservationChange
	Pool         objectmeta.Edit
	Needs        []CredentialEdit
	Claims       []ClaimEdit
	// OwnAddresses are to get the pool as their owner.
	OwnAddresses []*facts.Address
	// DeleteAddresses are to go whatever their finalizers.
	DeleteAddresses []*facts.Address
	// FinalizeClaims are to lose their provider's finalizer.
	FinalizeClaims []*facts.Claim
	// IPPools has an entry for each IPPool in the facts, in their order.
	IPPools []IPPoolEdit
	// Notices are the events to record once the pool is written.
	Notices []move.Notice
	// Waits has the claims that wait for an address, if the pool has an IPPool.
	Waits []facts.Wait
	// Irreversible is true if the plan blocks a run or lets it through, forgets a loss, ends a hold, gives a pool up or deletes something.
	// It must then be made from facts that come from the API server, not from a cache.
	Irreversible bool
	// After, if not zero, is when to decide again although nothing has changed.
	After time.Duration
	// Attention says for which Clusters to decide again.
	Attention Attention
}

// CredentialEdit is a change to an object that the pool needs.
type CredentialEdit struct {
	Need *facts.Credential
	Edit objectmeta.Edit
}

// ClaimEdit is a change to one claim.
type ClaimEdit struct {
	Claim *facts.Claim
	Edit  objectmeta.Edit
	// ClearStatus is true if the claim is then to lose its status, so that its provider tries again.
	ClearStatus bool
}

// IPPoolEdit is a change to one IPPool, and the status that it has once the whole plan is applied.
type IPPoolEdit struct {
	IPPool *ippoolv1.IPPool
	Edit   objectmeta.Edit
	Status ippoolv1.IPPoolStatus
	// Duplicates is the number of the namespace's IPs that are allocated more than once.
	Duplicates int
}
