package model

import (
	"fmt"
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/pool/plan"
)

// checkAllocation checks the first two promises at the only step that can break them.
func (s *side) checkAllocation(claim *object, ip netip.Addr) {
	had, wanted := s.inUse[claim.key()]
	if had.IsValid() && had != ip {
		s.fail(keepsItsIP, "%s had %s and now has %s", claim.key(), had, ip)
	}
	if pin, pinned := claim.Annotations[ippoolv1.AddressAnnotation]; pinned && pin != ip.String() {
		s.fail(keepsItsIP, "%s is pinned to %s and gets %s", claim.key(), pin, ip)
	}
	for other, theirs := range s.inUse {
		if theirs == ip && other != claim.key() {
			s.fail(neverTwice, "%s is given to %s while %s has it", ip, claim.key(), other)
		}
	}
	// A claim's record goes before a reservation.
	if s.unused || s.other(s).serves() && !s.other(s).unused && !claim.has(ippoolv1.RecordAnnotation) && s.other(s).share().Contains(ip) {
		s.fail(oneSide, "%s allocates while the pool belongs to the other side", s.name)
	}
	if r := s.run; r != nil && r.from == s && r.namespace == claim.Namespace && r.copying {
		s.staysBehind(ip)
	}
	switch {
	case s.get(ippoolIn(claim.Namespace)) == nil:
		s.reach(withoutIPPool, true)
		delete(s.inUse, claim.key())
	case wanted:
		s.inUse[claim.key()] = ip
	}
}

// staysBehind notes an address that clusterctl has not listed. The target must hold for it.
func (s *side) staysBehind(ip netip.Addr) {
	s.reach(unseenListing, true)
	s.reach(ledgerListsIPs, slices.ContainsFunc(s.other(s).all(addressKind), func(a *object) bool { return a.ip == ip }))
}

func (w *world) checkOneSideServes() {
	if a, b := w.sides[0], w.sides[1]; !b.unused && a.serves() && b.serves() && a.share().Overlaps(b.share()) {
		w.fail(oneSide, "both sides hand out %s", a.share().Intersect(b.share()))
	}
}

// checkNotLost is called when clusterctl or recover has deleted an object, which the other side must have.
func (s *side) checkNotLost(k key) {
	if _, wanted := s.inUse[k]; (wanted && s.inUse[k].IsValid() || k.kind == clusterKind || k.kind == ippoolKind) && s.other(s).get(k) == nil {
		s.fail(wholeMove, "%s is gone on both sides", k)
	}
}

// checkExplained checks that a plan explains a pause in every IPPool's status.
func (s *side) checkExplained(f facts.Facts, p plan.Plan) {
	if f.Pool == nil || !metav1.HasAnnotation(f.Pool.ObjectMeta, clusterv1.PausedAnnotation) {
		return
	}
	for _, step := range p.IPPools {
		if c := meta.FindStatusCondition(step.Status.Conditions, ippoolv1.PausedCondition); c.Status != metav1.ConditionTrue || c.Message == "" {
			s.fail(saysWhy, "the pool is paused on %s, and the condition is %v", s.name, c)
		}
	}
}

// checkTheEnd checks the world at rest.
func (w *world) checkTheEnd() {
	for _, t := range w.tenants {
		if ippool := t.home.get(ippoolIn(t.namespace)); ippool != nil && !t.unfinished && w.broken == nil {
			t.home.checkNothingWaitsInSilence(ippool)
		}
	}
	if w.run != nil || slices.ContainsFunc(w.tenants, func(t *tenant) bool { return t.unfinished }) {
		w.fail(goesOn, "a move does not finish")
	}
	if !slices.ContainsFunc(w.sides[:], func(s *side) bool { return s.serves() && !s.unused && len(s.share()) > 0 }) {
		w.fail(goesOn, "neither side serves: %v", w.pausedConditions())
	}
	for _, t := range w.tenants {
		if w.divided && (!t.home.serves() || len(t.home.share()) == 0) {
			w.fail(goesOn, "the shares are set, and %s does not serve %s: %v", t.home.name, t.namespace, w.pausedConditions())
		}
	}
}

func (s *side) checkNothingWaitsInSilence(ippool *object) {
	ready := meta.FindStatusCondition(ippool.status.Conditions, ippoolv1.ReadyCondition)
	explained := ready.Status == metav1.ConditionFalse || ready.Reason == ippoolv1.WaitingForPinReason || meta.IsStatusConditionTrue(ippool.status.Conditions, ippoolv1.PausedCondition)
	addresses := s.all(addressKind)
	for _, claim := range s.all(claimKind) {
		if claim.Namespace != ippool.Namespace {
			continue
		}
		address := s.get(key{addressKind, claim.Namespace, claim.Name})
		if (!claim.served || address == nil) && !explained {
			s.fail(saysWhy, "%s waits on %s, and no condition says why", claim.key(), s.name)
		}
		if address != nil && ready.Reason != ippoolv1.DuplicateAddressReason &&
			slices.ContainsFunc(addresses, func(other *object) bool {
				return other != address && other.ip == address.ip
			}) {
			s.fail(neverTwice, "%s is there twice on %s, and Ready does not say so", address.ip, s.name)
		}
	}
}

func (w *world) pausedConditions() (messages []string) {
	for _, s := range w.sides {
		for _, ippool := range s.all(ippoolKind) {
			if c := meta.FindStatusCondition(ippool.status.Conditions, ippoolv1.PausedCondition); c != nil {
				messages = append(messages, fmt.Sprintf("\n%s: %s: %s", s.name, ippool.key(), c.Message))
			}
		}
	}
	return messages
}
