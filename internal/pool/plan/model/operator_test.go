package model

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"

	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/plan"
)

// operate is an operator who keeps to the runbook.
func (w *world) operate(t *tenant, r *rand.Rand) {
	moving := w.run != nil && w.run.tenant == t || w.survivor != nil && w.survivor.tenant == t
	switch n := r.IntN(46); {
	case w.restoring && w.run != nil:
	case n >= 38:
		w.shareOrRemake(t, r)
	case n >= 30:
		w.meddle(t, r)
	case n < 6:
		w.createClaim(t, r)
	case n < 10:
		if claims := t.home.all(claimKind); len(claims) > 0 {
			if claim := claims[r.IntN(len(claims))]; claim.Namespace == t.namespace {
				w.deleteClaim(t.home, claim)
			}
		}
	case n < 13 && w.run != nil:
		w.log("clusterctl is killed")
		w.run = nil
	case n < 19 && moving && w.survivor == nil && !w.run.recovers && w.run.paused:
		w.log("the operator forgets to stop clusterctl")
		w.survivor, w.run = w.run, nil
		w.recoverMove(t, true)
	case n < 17 && !moving:
		t.home.unpause(t.namespace)
		t.home.resumeRestored(t.namespace)
	case n < 18 && !moving && !t.unfinished:
		w.log("%s: the operator pauses %s", t.home.name, ippoolIn(t.namespace))
		t.home.change(ippoolIn(t.namespace), func(o *object) { o.paused = true })
	case w.run != nil || w.restoring:
	case n < 20 && len(w.tenants) == 1 && t.home == w.sides[0] && !t.unfinished && len(w.sides[1].objects) == 0:
		w.mend(t)
		w.settle()
		if w.backup == nil || r.IntN(4) == 0 {
			w.log("%s is backed up", t.namespace)
			w.backup = w.list(t, t.home)
		}
		if r.IntN(2) == 0 {
			w.startRestore(t, r.IntN(2) == 0)
		}
	case w.survivor != nil:
		w.log("the operator stops the clusterctl that was forgotten")
		w.survivor = nil
	case n < 24 && t.unfinished:
		w.recoverMove(t, r.IntN(2) == 0)
	default:
		w.move(t)
	}
}

// move starts clusterctl. A source without block-move is first given time to catch up, and so is a cluster-scoped
// pool that the namespace may be coming back to: the runbook says to wait for Ready.
func (w *world) move(t *tenant) {
	// The users of a pool that is split move one at a time.
	if w.Splits && w.Shared && !t.unfinished {
		if slices.ContainsFunc(w.tenants, func(other *tenant) bool { return other.unfinished }) {
			return
		}
		for _, other := range w.tenants {
			other.home.unpause(other.namespace)
		}
		w.settleManager(t.home)
		w.settleManager(w.other(t.home))
	}
	w.other(t.home).finishRemovals(t.namespace)
	t.home.recoverAgain(t.namespace)
	t.home.unpause(t.namespace)
	ippool := t.home.get(ippoolIn(t.namespace))
	// check calls the move unsafe until the manager has seen the end of an abort.
	if ippool != nil && ippool.Labels[ippoolv1.MoveAbortedLabel] == ippoolv1.MoveAborting {
		w.settleManager(t.home)
		ippool = t.home.get(ippoolIn(t.namespace))
	}
	if w.NoCluster {
		t.home.change(ippoolIn(t.namespace), func(o *object) { o.paused = true })
	}
	if w.ClusterScoped {
		w.settleManager(w.other(t.home))
		w.reach(movedBackEarly, !t.unfinished && slices.ContainsFunc(w.other(t.home).all(addressKind), func(a *object) bool {
			return a.Namespace == t.namespace && w.other(t.home).get(key{claimKind, a.Namespace, a.Name}) == nil
		}))
	}
	if ippool == nil || !ippool.has(clusterctlv1.BlockMoveAnnotation) {
		w.settleManager(t.home)
		w.tick()
	}
	if w.Shared && !t.unfinished && t.home.isArriving(t.namespace) {
		w.bounces++
		w.reach(movedOnEarly, w.bounces > 1)
	}
	w.startMove(t)
}

func (s *side) unpause(namespace string) {
	for _, k := range []key{clusterIn(namespace), ippoolIn(namespace)} {
		// The runbook: a source whose Cluster is gone keeps spec.paused.
		if o := s.get(k); o != nil && o.paused && (s.NoCluster || s.get(clusterIn(namespace)) != nil) {
			s.log("%s: the operator unpauses %s", s.name, k)
			s.change(k, func(o *object) { o.paused, o.byClusterctl = false, false })
		}
	}
}

func (w *world) createClaim(t *tenant, r *rand.Rand) {
	w.uids++
	claim := newObject(key{claimKind, t.namespace, fmt.Sprint("c", w.uids)})
	if t.home.get(clusterIn(t.namespace)) != nil {
		claim.owned, claim.named = r.IntN(2) == 0, r.IntN(3) == 0
	}
	if r.IntN(6) == 0 && !t.home.manager.down && w.without != addressGuard {
		claim.Annotations = map[string]string{ippoolv1.AddressAnnotation: fmt.Sprint("10.0.0.", 1+r.IntN(12))}
	}
	w.log("%s: the operator creates %s (owned=%t, named=%t) %v", t.home.name, claim.key(), claim.owned, claim.named, claim.Annotations)
	w.inUse[claim.key()] = netip.Addr{}
	t.home.put(claim)
}

func (w *world) deleteClaim(s *side, claim *object) {
	// To kill clusterctl and to roll its move back takes time.
	if claim.has(clusterctlv1.DeleteForMoveAnnotation) && claim.DeletionTimestamp == nil {
		w.now = w.now.Add(plan.StaleAfter)
		w.tick()
	}
	w.log("%s: the operator deletes %s", s.name, claim.key())
	delete(w.inUse, claim.key())
	s.delete(claim.key())
}

// meddle is what an operator does without a thought for moves, and the mending of that.
func (w *world) meddle(t *tenant, r *rand.Rand) {
	s, claims := t.home, t.home.all(claimKind)
	if w.run != nil && w.run.tenant == t && w.run.paused {
		w.mend(t)
	}
	if len(claims) == 0 || t.unfinished || !s.serves() {
		return
	}
	claim := claims[r.IntN(len(claims))]
	address := s.get(key{addressKind, claim.Namespace, claim.Name})
	if claim.Namespace != t.namespace || claim.DeletionTimestamp != nil {
		return
	}
	switch n := r.IntN(6); {
	case n < 2 && address != nil && claim.has(ippoolv1.RecordAnnotation):
		w.log("%s: the operator deletes %s", s.name, address.key())
		w.reach(releasedOnArrival, s.isArriving(t.namespace))
		s.change(address.key(), func(o *object) { o.Finalizers, o.DeletionTimestamp = nil, &o.CreationTimestamp })
	case n == 2 && address != nil && claim.owned:
		w.log("%s: %s gets an owner that does not move", s.name, claim.key())
		s.change(claim.key(), func(o *object) { o.tied = true })
	case n == 3 && (address != nil || !s.manager.down):
		s.replace(claim)
	case n == 4 && w.run == nil:
		s.replace(s.get(ippoolIn(t.namespace)))
	case n == 5 && w.run == nil:
		s.replace(s.pool())
	}
}

// mend labels the owners that do not move. The API server's clock has whole seconds.
func (w *world) mend(t *tenant) {
	for _, claim := range t.home.all(claimKind) {
		if claim.tied && claim.Namespace == t.namespace {
			w.tick()
			w.log("%s: the operator labels the owner of %s", t.home.name, claim.key())
			t.home.change(claim.key(), func(o *object) { o.tied, o.changedAt = false, w.now })
		}
	}
}

// replace applies an object's manifest again, as kubectl replace does. The manifest has none of the manager's marks.
func (s *side) replace(stored *object) {
	if stored == nil {
		return
	}
	o := *stored
	o.Labels, o.Annotations = nil, nil
	if pin, pinned := stored.Annotations[ippoolv1.AddressAnnotation]; pinned {
		o.Annotations = map[string]string{ippoolv1.AddressAnnotation: pin}
	}
	if s.admit(o) {
		s.log("%s: the operator replaces %s", s.name, o.key())
	}
}

// stopIfBlocked follows the advice for a run that will never be let through.
func (w *world) stopIfBlocked() {
	if r := w.run; r != nil && !r.copying && !r.recovers && !w.restoring {
		w.log("the operator stops clusterctl")
		w.run = nil
		for _, t := range w.tenants {
			t.home.unpause(t.namespace)
		}
	}
}
