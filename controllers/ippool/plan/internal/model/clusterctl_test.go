package model

import (
	"cmp"
	"slices"
	"time"

	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/ippool/plan"
)

// run is one run of clusterctl move. Each step is one request, and is repeated until it succeeds.
type run struct {
	*tenant
	from, to *side
	steps    []func() bool
	// listed has the objects in the order in which they are created.
	listed []*object
	// admitted is when the head start gives up waiting.
	admitted time.Time
}

// list finds what moves, as clusterctl does once at the start, in random order within each depth of ownership.
func (w *world) list(t *tenant, from *side) []*object {
	depth := func(o *object) int {
		switch {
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
		// A claim that the manager has not labelled yet stays behind with its address.
		if d < 0 && o.kind == addressKind && o.Namespace == t.namespace {
			from.staysBehind(o.ip)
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

	r.headStart()
	r.pauseCluster(r.from, true)
	for _, o := range r.listed {
		if o.has(clusterctlv1.BlockMoveAnnotation) && w.without != blockMove {
			r.then(func() bool {
				stored := r.read(o.key())
				return stored != nil && !stored.has(clusterctlv1.BlockMoveAnnotation)
			})
		}
	}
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
		// A stated limit: a pool that GitOps made is out of reach until the target's manager has run.
		if r.to.unused {
			w.settleManager(r.to)
			r.to.unused = false
		}
		r.to.syncProvider()
		return true
	})
	r.pauseCluster(r.to, false)
	r.then(r.finish)
}

// startRestore lines up --to-directory, the loss of the source, and a restore that skips what exists.
// Backup tools neither pause the Cluster nor keep to the order of ownership.
func (w *world) startRestore(t *tenant, withClusterctl bool) {
	r := &run{tenant: t, from: t.home, to: w.other(t.home), listed: w.list(t, t.home)}
	w.run, w.restoring = r, true
	w.log("%s is backed up, and %s is lost", t.namespace, r.from.name)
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
		r.then(func() bool { return r.create(saved, false) })
	}
	r.pauseCluster(r.to, false)
	r.then(r.finish)
}

func (r *run) then(step func() bool) {
	r.steps = append(r.steps, step)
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
		r.from.run = nil
	}
	return o
}

// headStart is the webhook on the Cluster's pause. It may be skipped, give up at any time, and have a clock that is off.
func (r *run) headStart() {
	s, cluster := r.from, clusterIn(r.namespace)
	if s.get(cluster) == nil || s.order.IntN(3) == 0 {
		return
	}
	skew, patience := time.Duration(s.order.IntN(13)-10)*time.Second, time.Duration(s.order.IntN(4))*time.Second
	r.then(func() bool {
		s.log("%s: admission marks %s as pausing, with a clock that is off by %s", s.name, cluster, skew)
		s.change(cluster, func(o *object) { plan.MarkPausing(o, s.now.Add(skew)).ApplyTo(o) })
		r.admitted = s.now.Add(patience)
		return true
	})
	r.then(func() bool {
		ippool := s.get(ippoolIn(r.namespace))
		return ippool == nil || !ippool.has(clusterctlv1.BlockMoveAnnotation) || !s.now.Before(r.admitted)
	})
}

func (r *run) pauseCluster(s *side, paused bool) {
	if slices.ContainsFunc(r.listed, func(o *object) bool { return o.kind == clusterKind }) {
		r.then(func() bool {
			s.log("%s: clusterctl sets paused=%t on %s", s.name, paused, clusterIn(r.namespace))
			s.change(clusterIn(r.namespace), func(o *object) {
				// The annotation stays if the webhook is out of reach.
				if o.paused, o.byClusterctl = paused, paused; paused && s.order.IntN(4) > 0 {
					plan.MarkPausing(o, time.Time{}).ApplyTo(o)
				}
			})
			return true
		})
	}
}

func (r *run) create(o object, overwrite bool) bool {
	existing := r.to.get(o.key())
	if existing != nil && !overwrite {
		return true
	}
	// A stated limit: a claim that is copied before the manager has labelled it passes the fence.
	if _, labelled := o.Labels[ippoolv1.ClaimLabel]; o.kind == claimKind && !labelled && r.to.provider.seesPool && !r.to.provider.seesPause {
		r.to.pastLimits = true
	}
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
		o := *stored
		o.Annotations = map[string]string{clusterctlv1.DeleteForMoveAnnotation: ""}
		return s.admit(o)
	})
	r.then(func() bool {
		if k.kind == poolKind && len(s.all(addressKind)) > 0 {
			s.log("clusterctl fails: the pool still has addresses")
			s.run = nil
			return false
		}
		s.log("%s: clusterctl deletes %s", s.name, k)
		s.delete(k)
		return true
	})
	r.then(func() bool {
		s.change(k, func(o *object) { o.Finalizers = nil })
		return true
	})
}

// finish is the operator's part once clusterctl has succeeded.
func (r *run) finish() bool {
	r.to.log("%s has moved to %s", r.namespace, r.to.name)
	r.to.unpause(r.namespace)
	r.home, r.unfinished, r.to.run = r.to, false, nil
	return true
}

func (w *world) stepClusterctl() bool {
	r := w.run
	if r == nil || !r.steps[0]() {
		return false
	}
	r.steps = r.steps[1:]
	return true
}
