package plan

import (
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/pool/move"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
)

// markClaims labels the claims for a move, records their IPs, lets fenced ones go, and wakes those that need it.
func (s step) markClaims() (edits []ClaimEdit) {
	// Without a pool, the claims may be the first things to arrive or the last to leave.
	if s.Pool == nil && (len(s.IPPools) == 0 || s.IsWrapped()) {
		return nil
	}
	for _, ns := range s.Namespaces {
		phase, leaving := s.Phase(ns), move.AsksForHold(s.Index, ns)
		for _, claim := range ns.Claims {
			if stored.DeletedForMove(claim.Claim) && phase != move.Ending && (leaving || !isDeletedLater(claim.Claim)) {
				continue
			}
			if e := s.markClaim(ns, claim, leaving); !e.IsEmpty() {
				woken := e.Annotations[ippoolv1.WokenAnnotation] != nil
				edits = append(edits, ClaimEdit{
					Claim: claim.Claim, Edit: e,
					ClearStatus: s.Kind.RequestAnnotation != "" && woken && (claim.Failure != "" || claim.Served),
				})
			}
		}
	}
	return edits
}

func (s step) markClaim(ns *facts.Namespace, claim facts.Binding, leaving bool) objectmeta.Edit {
	e, fenced := objectmeta.For(claim.Claim), s.WantsFence(ns, claim)
	if !fenced {
		e.Annotations.Share(clusterv1.PausedAnnotation, false)
		e.Annotations.Remove(ippoolv1.FencedAnnotation)
	}
	if !s.marked {
		if !fenced {
			e.Labels.Remove(ippoolv1.ClaimLabel)
			move.LabelForMove(&e, false)
			e.Annotations.Remove(ippoolv1.RecordAnnotation, ippoolv1.WokenAnnotation, ippoolv1.RequestedAnnotation, ippoolv1.RefusedAnnotation)
		}
		return e.Done()
	}
	// A killed move leaves the annotation behind, and the next run copies it. It would disguise a real deletion.
	if !leaving && (!stored.IsDeleting(claim.Claim) || isDeletedLater(claim.Claim)) {
		e.Annotations.Remove(clusterctlv1.DeleteForMoveAnnotation)
	}
	e.Labels.Put(ippoolv1.ClaimLabel, stored.ClaimToken(s.Ref.String(), claim.Name))
	move.LabelForMove(&e, s.wantsMoveLabel(ns, claim))
	s.markRecord(&e, ns, claim)
	s.markRequest(&e, ns, claim)
	if s.isPastRefusals(claim) {
		e.Annotations.Remove(ippoolv1.RefusedAnnotation)
	}
	s.markWakeUp(&e, ns, claim)
	return e.Done()
}

// wantsMoveLabel reports whether a claim is to have our move labels. One that waits out a grace period loses them, or
// it would be copied as a live claim. During a hold they stay as clusterctl has listed them.
func (s step) wantsMoveLabel(ns *facts.Namespace, claim facts.Binding) bool {
	if s.IsReleasable(claim) && s.Pool.ReuseGracePeriod > 0 {
		return s.Hold(ns) != nil && stored.HasMoveLabel(claim.Claim)
	}
	return claim.Owners.Fate != facts.Carried
}

// markRecord gives a bound claim the record of its IP. The guard in admission then gives it that IP or none.
func (s step) markRecord(e *objectmeta.Editor, ns *facts.Namespace, claim facts.Binding) {
	switch address := claim.Address; {
	case stored.IsDeleting(claim.Claim):
		// clusterctl would copy it as a live claim, which must not wait for an IP that it has given up.
		if s.Hold(ns) != nil && address == nil && stored.DeletedForGood(claim.Claim) {
			e.Annotations.Remove(ippoolv1.RecordAnnotation)
		}
	case address != nil:
		if stored.LacksRecord(s.Ref.String(), claim.Claim, address.ClaimUID, address.IP) {
			e.Annotations.Put(ippoolv1.RecordAnnotation, stored.Record(s.Ref.String(), claim.Name, address.IP))
		}
	case s.isRenumbered(ns, claim):
		e.Annotations.Remove(ippoolv1.RecordAnnotation)
	case s.remembersSourcesIP(ns, claim):
		e.Annotations.Remove(ippoolv1.RecordAnnotation)
		e.Annotations.Put(ippoolv1.AddressAnnotation, claim.Want.IP.String())
	}
}

// remembersSourcesIP reports whether a copy has the record of an IP in the source's share which the source has not given up,
// as has one that an aborted move left here and that was deleted there since. A pin waits for such an IP, where a record would take it.
func (s step) remembersSourcesIP(ns *facts.Namespace, claim facts.Binding) bool {
	own := ns.Ledger.Own
	return claim.LostAddress() && s.Phase(ns) == move.Ending && move.IsDivided(s.Index, ns) &&
		!own.IsSummary() && !own.Contains(claim.Want.IP) && s.Applying.IPs().Contains(claim.Want.IP)
}

// isRenumbered reports whether an overridden hold lets the claim have another IP, because it cannot have its own.
func (s step) isRenumbered(ns *facts.Namespace, claim facts.Binding) bool {
	return s.isOverridden(ns) && claim.LostAddress() && s.Obstacle(claim) != ""
}

func (s step) isOverridden(ns *facts.Namespace) bool {
	h := s.Hold(ns)
	return h != nil && h.Overridden
}

// renumberings warns of each such claim.
func (s step) renumberings() (notices []move.Notice) {
	for _, ns := range s.Namespaces {
		if !s.isOverridden(ns) {
			continue
		}
		for _, claim := range ns.Claims {
			if s.isRenumbered(ns, claim) {
				notices = append(notices, move.Notice{
					Namespace: ns.Name, Warning: true, Reason: ippoolv1.AddressChangedReason,
					Message: fmt.Sprintf("The hold was ended by hand, so claim %s gets whichever IP the provider picks. It had %s, which %s", claim.Name, claim.Want.IP, s.Obstacle(claim)),
				})
			}
		}
	}
	return notices
}

// StaleAfter is far longer than clusterctl takes from annotating an object to deleting it.
const StaleAfter = time.Minute

// isDeletedLater reports whether a claim that is being deleted had delete-for-move from a run that was killed, so that somebody else has deleted it.
func isDeletedLater(claim metav1.Object) bool {
	annotated := objectmeta.SetAt(claim, clusterctlv1.DeleteForMoveAnnotation)
	return !annotated.IsZero() && claim.GetDeletionTimestamp().Sub(annotated) >= StaleAfter
}
