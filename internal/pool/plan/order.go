package plan

import (
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
)

// Verb is what a write does.
type Verb string

// The verbs, in the order in which they are applied.
const (
	// WriteReservation comes before the pool serves without what has left, and before an address makes way.
	WriteReservation Verb = "write reservation"
	// PatchPool is next, since the marker records each decision before anything else acts on it.
	PatchPool       Verb = "patch pool"
	PatchCredential Verb = "patch credential" //nolint:gosec // It is no credential.
	PatchClaim      Verb = "patch claim"
	OwnAddress      Verb = "own address"
	DeleteAddress   Verb = "delete address"
	FinalizeClaim   Verb = "finalize claim"
	// PatchIPPool comes last, so block-move goes, and a ledger is reset, only after all of the above.
	PatchIPPool Verb = "patch IPPool"
	PatchStatus Verb = "patch status"
)

// Write is one change to one object.
type Write struct {
	Verb Verb
	// Object is as the facts have it. The write fails if its UID has changed, and if Locked also if its version has.
	Object metav1.Object
	Locked bool
	Edit   objectmeta.Edit
	// Reservation is for WriteReservation, ClearStatus for PatchClaim, and Status for PatchStatus.
	Reservation stored.ReservationChange
	ClearStatus bool
	Status      ippoolv1.IPPoolStatus
}

// InOrder returns a plan's writes as the reconciler and the model make them.
//
// Those with one verb may be made in any order, and the next verb only if all have succeeded. Only the writes to
// IPPools are apart from each other: a failure there keeps back the status of that one IPPool.
func InOrder(f facts.Facts, p Plan) (all []Write) {
	for _, c := range p.Reservations {
		all = append(all, Write{Verb: WriteReservation, Object: c.Object(), Locked: true, Reservation: c})
	}
	if !p.Pool.IsEmpty() {
		all = append(all, Write{Verb: PatchPool, Object: f.Pool, Locked: true, Edit: p.Pool})
	}
	for _, c := range p.Needs {
		all = append(all, Write{Verb: PatchCredential, Object: c.Need, Edit: c.Edit})
	}
	// Providers write to claims all the time, and to none of our keys, so a lock would only fail.
	for _, c := range p.Claims {
		all = append(all, Write{Verb: PatchClaim, Object: c.Claim, Edit: c.Edit, ClearStatus: c.ClearStatus})
	}
	for _, a := range p.OwnAddresses {
		all = append(all, Write{Verb: OwnAddress, Object: a, Locked: true})
	}
	for _, a := range p.DeleteAddresses {
		all = append(all, Write{Verb: DeleteAddress, Object: a, Locked: true, Edit: objectmeta.Edit{Finalizers: &[]string{}}})
	}
	for _, c := range p.FinalizeClaims {
		all = append(all, Write{Verb: FinalizeClaim, Object: c})
	}
	for _, e := range p.IPPools {
		if !e.Edit.IsEmpty() {
			all = append(all, Write{Verb: PatchIPPool, Object: e.IPPool, Locked: true, Edit: e.Edit})
		}
	}
	for _, e := range p.IPPools {
		if !equality.Semantic.DeepEqual(e.IPPool.Status, e.Status) {
			all = append(all, Write{Verb: PatchStatus, Object: e.IPPool, Locked: true, Status: e.Status})
		}
	}
	return all
}

// Patch returns the merge patch of the write's Edit.
func (w Write) Patch() []byte {
	if w.Locked {
		return w.Edit.Patch(w.Object.GetUID(), w.Object.GetResourceVersion())
	}
	return w.Edit.Patch(w.Object.GetUID(), "")
}
