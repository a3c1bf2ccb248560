package model

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
)

// run is one run of clusterctl move. Each step is one request, and is repeated until it succeeds.
type run struct {
	*tenant
	from, to *side
	steps    []func() bool
	// listed has the objects in the order in which they are created.
	listed []*object
	// unlisted has the claims that had an IP at the listing and are not on it. Such a run must copy nothing,
	// unless the manager could not see that. paused is true once the source can know of the run.
	unlisted       []key
	unseen, paused bool
	// copying is true once it has been let through.
	copying bool
	// recovers is true for a run of kubectl ippool recover.
	recovers bool
}

// list finds what moves, as clusterctl does once at the start, in random order within each depth of ownership.
func (w *world) list(t *tenant, from *side) []*object {
	depth := func(o *object) int {
		switch {
		case o.tied:
			return -1
		case o.kind == claimKind && o.owned:
			if from.get(clusterIn(t.namespace)) == nil {
				return -1
			}
			return 1
		case o.kind == claimKind:
			if _, labelled := o.Labels[clusterctlv1.ClusterctlMoveLabel]; !labelled {
				return -1
			}
		}
		return 0
	}
	depths := map[*object]int{}
	var listed []*object
	for _, o := range from.objects {
		d := depth(o)
		if o.kind == addressKind {
			if d = 1; from.get(key{claimKind, o.Namespace, o.Name}) != nil {
				if d = depth(from.get(key{claimKind, o.Namespace, o.Name})); d >= 0 {
					d++
				}
			}
		}
		if d >= 0 && (o.Namespace == t.namespace || o.Namespace == "") {
			listed, depths[o] = append(listed, o), d
		}
	}
	w.order.Shuffle(len(listed), func(i, j int) { listed[i], listed[j] = listed[j], listed[i] })
	slices.SortStableFunc(listed, func(a, b *object) int { return cmp.Compare(depths[a], depths[b]) })
	return listed
}

// startMove lists the namespace, and lines up the requests of a move.
func (w *world) startMove(t *tenant) {
	r := &run{tenant: t, from: t.home, to: w.other(t.home), listed: w.list(t, t.home)}
	w.run, t.unfinished = r, true
	w.log("clusterctl moves %s from %s", t.namespace, r.from.name)

	r.noteUnlisted()
	r.pauseCluster(r.from, true)
	for _, o := range r.listed {
		if o.has(clusterctlv1.BlockMoveAnnotation) && w.without != blockMove {
			r.then(func() bool {
				stored := r.read(o.key())
				return stored != nil && !stored.has(clusterctlv1.BlockMoveAnnotation)
			})
		}
	}
	r.then(r.checkListing)
	for _, o := range r.listed {
		r.then(func() bool {
			stored := r.read(o.key())
			return stored != nil && r.create(*stored, !r.isGlobal(o))
		})
	}
	for _, o := range slices.Backward(r.listed) {
		if !r.isGlobal(o) {
			r.delete(o.key())
		}
	}
	r.then(func() bool {
		r.to.takeIntoUse()
		r.to.syncProvider()
		return true
	})
	r.pauseCluster(r.to, false)
	r.then(r.finish)
}

// takeIntoUse is a stated limit: a pool that GitOps made is out of reach until the target's manager has run.
func (s *side) takeIntoUse() bool {
	if s.unused {
		s.settleManager(s)
		s.unused = false
		s.syncProvider()
	}
	return true
}

// startRestore lines up the loss of the source, and a restore of the last backup that skips what exists.
// Backup tools neither pause the Cluster nor keep to the order of ownership.
func (w *world) startRestore(t *tenant, withClusterctl bool) {
	r := &run{tenant: t, from: t.home, to: w.other(t.home), listed: w.backup}
	w.run, w.restoring = r, true
	w.log("%s is lost", r.from.name)
	w.forgetSinceBackup()
	r.from.lost = true
	if !withClusterctl {
		order := []kind{clusterKind, poolKind, claimKind, addressKind, ippoolKind}
		slices.SortStableFunc(r.listed, func(a, b *object) int { return slices.Index(order, a.kind) - slices.Index(order, b.kind) })
	}
	for _, o := range r.listed {
		saved := *o
		if o.kind == clusterKind && withClusterctl {
			saved.paused, saved.byClusterctl = true, true
		}
		if o.kind == ippoolKind {
			saved.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: "restorer", FieldsV1: metav1.NewFieldsV1(`{"f:` + ippoolv1.LedgerAnnotation + `":{}}`)}}
		}
		r.then(func() bool { return r.create(saved, false) })
	}
	r.pauseCluster(r.to, false)
	r.then(r.finish)
}

func (r *run) then(step func() bool) {
	r.steps = append(r.steps, step)
}

func (r *run) end() {
	if w := r.from.world; w.run == r {
		w.run = nil
	} else if w.survivor == r {
		w.survivor = nil
	}
}

// isGlobal reports whether clusterctl never overwrites or deletes the object.
func (r *run) isGlobal(o *object) bool {
	return r.from.ClusterScoped && (o.kind == poolKind || o.kind == addressKind)
}

// read gets a listed object again. clusterctl gives up if it is gone.
func (r *run) read(k key) *object {
	o := r.from.get(k)
	if o == nil {
		r.from.log("clusterctl fails: %s is gone", k)
		r.end()
	}
	return o
}

// noteUnlisted finds the claims that the listing has missed.
func (r *run) noteUnlisted() {
	for _, claim := range r.from.all(claimKind) {
		if claim.Namespace == r.namespace && !slices.Contains(r.listed, claim) && r.from.inUse[claim.key()].IsValid() {
			r.unlisted = append(r.unlisted, claim.key())
		}
	}
	ippool := r.from.get(ippoolIn(r.namespace))
	r.paused = r.from.get(clusterIn(r.namespace)) == nil
	// The manager cannot tell that it has labelled a claim just after the listing, unless it knew of the run.
	r.unseen = ippool == nil || !ippool.has(clusterctlv1.BlockMoveAnnotation) || len(r.from.manager.writes) > 0
}

// checkListing comes just before the first copy.
func (r *run) checkListing() bool {
	for _, claim := range r.unlisted {
		if ip := r.from.inUse[claim]; ip.IsValid() {
			if !r.unseen {
				r.from.fail(listsAll, "clusterctl begins to copy, and has not listed %s", claim)
			}
			r.from.staysBehind(ip)
		}
	}
	// Some addresses were allocated after the listing, or are about to be released.
	for _, address := range r.from.all(addressKind) {
		if address.Namespace == r.namespace && !slices.ContainsFunc(r.listed, func(o *object) bool { return o.key() == address.key() }) {
			r.from.staysBehind(address.ip)
		}
	}
	r.copying = true
	return true
}

func (r *run) pauseCluster(s *side, paused bool) {
	if slices.ContainsFunc(r.listed, func(o *object) bool { return o.kind == clusterKind }) {
		r.pause(s, paused)
	}
}

func (r *run) pause(s *side, paused bool) {
	r.then(func() bool {
		s.log("%s: clusterctl sets paused=%t on %s", s.name, paused, clusterIn(r.namespace))
		s.change(clusterIn(r.namespace), func(o *object) { o.paused, o.byClusterctl, o.changedAt = paused, paused, s.now })
		r.paused = true
		return true
	})
}

func (r *run) create(o object, overwrite bool) bool {
	existing := r.to.get(o.key())
	if existing != nil && !overwrite {
		return true
	}
	if o.kind == clusterKind && existing == nil && !o.paused && !r.to.restoring && r.to.without != targetPolicy {
		r.to.log("clusterctl fails: the policy refuses a Cluster that is not paused")
		r.end()
		return false
	}
	// A claim that is copied before the manager has labelled it passes the fence.
	_, labelled := o.Labels[ippoolv1.ClaimLabel]
	r.to.reach(madeByGitOps, o.kind == claimKind && !labelled && r.to.provider.seesPool && !r.to.provider.seesPause)
	if !r.to.admit(o) {
		return false
	}
	r.to.log("%s: clusterctl copies %s", r.to.name, o.key())
	return true
}

// delete lines up the three requests that take an object off the source.
func (r *run) delete(k key) {
	s := r.from
	r.then(func() bool {
		stored := s.get(k)
		if stored == nil {
			return true
		}
		ippool := s.get(ippoolIn(k.namespace))
		if ippool != nil && ippool.Labels[ippoolv1.MoveAbortedLabel] != "" && !stored.has(clusterctlv1.DeleteForMoveAnnotation) && s.without != sourcePolicy {
			return false
		}
		o := *stored
		o.Annotations = map[string]string{clusterctlv1.DeleteForMoveAnnotation: ""}
		o.ManagedFields = []metav1.ManagedFieldsEntry{{
			Manager: objectmeta.ClusterctlManager, Time: new(metav1.NewTime(s.now)), FieldsV1: metav1.NewFieldsV1(`{"f:` + clusterctlv1.DeleteForMoveAnnotation + `":{}}`),
		}}
		return s.admit(o)
	})
	r.then(func() bool { return r.deleteAnnotated(s, k) })
	r.then(func() bool {
		s.change(k, func(o *object) { o.Finalizers = nil })
		return true
	})
}

func (r *run) deleteAnnotated(s *side, k key) bool {
	if k.kind == poolKind && len(s.all(addressKind)) > 0 {
		s.log("clusterctl fails: the pool still has addresses")
		r.end()
		return false
	}
	if s.get(k) != nil {
		s.log("%s: clusterctl deletes %s", s.name, k)
		s.checkNotLost(k)
		s.delete(k)
	}
	return true
}

// finish is the operator's part once clusterctl has succeeded.
func (r *run) finish() bool {
	r.to.log("%s has moved to %s", r.namespace, r.to.name)
	r.to.unpause(r.namespace)
	r.home, r.unfinished = r.to, false
	r.end()
	return true
}

func (w *world) stepClusterctl() bool {
	return w.run.step()
}

func (w *world) stepSurvivor() bool {
	return w.survivor.step()
}

// step makes the next request of a run, which may be nil. A step may line up more.
func (r *run) step() bool {
	if r == nil || !r.steps[0]() {
		return false
	}
	r.steps = r.steps[1:]
	return true
}
