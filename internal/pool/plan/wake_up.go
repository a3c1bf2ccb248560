package plan

import (
	"slices"
	"strconv"
	"time"

	"k8s.io/utils/ptr"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/pool/move"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
)

// A provider backs off after a refusal, and does not see every change that lets it serve a claim. Any write to the
// claim makes it look again, so the manager changes the woken annotation.

const (
	// FirstWakeUp is how long a provider has to serve a new pinned claim by itself.
	FirstWakeUp = 2 * time.Second
	// NextWakeUp is the time between two wake-ups of a claim that could have its IP.
	NextWakeUp = 10 * time.Second
)

func (s step) markWakeUp(e *objectmeta.Editor, ns *facts.Namespace, claim facts.Binding) {
	woken := stored.HasAnnotation(claim.Claim, ippoolv1.WokenAnnotation)
	switch {
	case !claim.IsPending():
	case s.Kind.RequestAnnotation != "":
		// A claim without an answer is woken once, since the provider does not see its pool's Cluster come.
		if claim.Failure != "" || claim.Served && claim.Want.Recorded || !claim.Served && !woken {
			s.retry(e, ns, claim)
		}
	case !s.Kind.AddressesAreTheRecord, !s.Kind.WakesClaims:
	case claim.Want.IsSet() || woken:
		s.retry(e, ns, claim)
	case ptr.Deref(s.Pool.Free, 0) > 0 && s.IsFull():
		// The provider does not see a pool as full whose last IPs are kept for others, and so will not see it gain room.
		e.Annotations.Put(ippoolv1.WokenAnnotation, "0")
	}
	if s.needsWakeUp(claim.Claim) && s.reached(time.UnixMilli(s.Next.Resumed).Add(move.ProviderLag)) {
		e.Annotations.Put(ippoolv1.WokenAnnotation, strconv.FormatInt(s.Next.Resumed, 10))
	}
}

// retry wakes a claim that nothing is in the way of, once it is due.
func (s step) retry(e *objectmeta.Editor, ns *facts.Namespace, claim facts.Binding) {
	due := claim.CreationTimestamp.Add(FirstWakeUp)
	if last, err := strconv.ParseInt(claim.Annotations[ippoolv1.WokenAnnotation], 10, 64); err == nil && last <= s.Now.UnixMilli() {
		due = time.UnixMilli(last).Add(NextWakeUp)
	}
	if s.CauseOfWait(ns, claim).MayBeServed() && s.reached(due) {
		e.Annotations.Put(ippoolv1.WokenAnnotation, strconv.FormatInt(s.Now.UnixMilli(), 10))
	}
}

// needsWakeUp reports whether the claim waited through the last pause, and its provider has not been told since.
func (s step) needsWakeUp(claim *facts.Claim) bool {
	return s.Next.Resumed != 0 && !s.pause && (!claim.Served || stored.IsDeleting(claim)) &&
		claim.CreationTimestamp.UnixMilli() <= s.Next.Resumed+move.ProviderLag.Milliseconds() &&
		claim.Annotations[ippoolv1.WokenAnnotation] != strconv.FormatInt(s.Next.Resumed, 10)
}

func (s step) someNeedWakeUp() bool {
	return slices.ContainsFunc(s.Claims, func(c facts.Claim) bool { return s.needsWakeUp(&c) })
}
