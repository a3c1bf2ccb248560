package model

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/plugin/graph"
	"github.com/cluster-api-ippool/ippool/internal/plugin/recovery"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/provider"
)

// read returns what kubectl ippool recover reads of a namespace.
func (s *side) read(namespace string) recovery.Side {
	f := s.facts()
	side := recovery.Side{Listing: graph.Listing{Namespace: namespace}, Pools: []facts.Facts{f}}
	for _, o := range s.objects {
		if o.Namespace != namespace {
			continue
		}
		seen := graph.Object{ObjectMeta: o.ObjectMeta, Kind: provider.Kind{
			GroupKind: schema.GroupKind{Group: "ipam.example.com", Kind: string(o.kind)}, MovesHierarchy: o.kind != claimKind && o.kind != addressKind,
		}}
		seen.OwnerReferences = nil
		// An owner that is not there has no UID.
		ownedBy := func(k key) {
			seen.OwnerReferences = append(seen.OwnerReferences, metav1.OwnerReference{})
			if owner := s.get(k); owner != nil {
				seen.OwnerReferences[len(seen.OwnerReferences)-1].UID = owner.UID
			}
		}
		switch {
		case o.kind == clusterKind:
			seen.Cluster = &f.Clusters[slices.IndexFunc(f.Clusters, func(c facts.Cluster) bool { return c.Namespace == namespace })]
		case o.kind == addressKind:
			ownedBy(key{claimKind, namespace, o.Name})
			ownedBy(key{poolKind, s.ref.Namespace, s.ref.Name})
		case o.tied:
			ownedBy(key{})
		case o.owned:
			ownedBy(clusterIn(namespace))
		}
		side.Objects = append(side.Objects, seen)
	}
	return side
}

// recoverMove lines up the requests of kubectl ippool recover, which can be killed like those of clusterctl.
func (w *world) recoverMove(t *tenant, abort bool) {
	r := &run{tenant: t, from: t.home, to: w.other(t.home), recovers: true}
	way, open := r.findWay(abort)
	if !open {
		return
	}
	w.run = r
	if !blocksDeletions(way) {
		r.take(way, abort)
		return
	}
	block := way.Steps[0]
	r.edit(r.from, block)
	r.then(func() bool {
		if way, _ := r.findWay(abort); blocksDeletions(way) {
			way.Steps = way.Steps[1:]
			r.take(way, abort)
			return true
		}
		if block.Object.Labels[ippoolv1.MoveAbortedLabel] == "" {
			block.Verb = recovery.AllowDeletions
			r.edit(r.from, block)
		}
		r.then(func() bool { r.end(); return true })
		return true
	})
}

func blocksDeletions(way recovery.Way) bool {
	return len(way.Steps) > 0 && way.Steps[0].Verb == recovery.BlockDeletions
}

func (r *run) findWay(abort bool) (way recovery.Way, open bool) {
	w := r.from.world
	ways, err := recovery.Recover(r.from.read(r.namespace), r.to.read(r.namespace))
	if way = ways.Finish; abort {
		way = ways.Abort
	}
	w.log("recover (abort=%t) finds %s at stage %s: %v, %v", abort, r.namespace, ways.Stage, err, way.Refusal)
	if err != nil || way.Refusal != nil {
		return way, false
	}
	// A pool that GitOps made on the target serves again once the move is called off.
	reached := !r.to.unused || ways.Stage == recovery.Copying || w.survivor != nil
	pool := r.to.facts()
	w.reach(madeByGitOps, abort && w.GitOps > 0 && reached && len(pool.Addresses) == 0 && !facts.NewIndex(pool).Marker.Standby)
	return way, true
}

func (r *run) keyOf(step recovery.Step) key {
	return key{kind(step.Object.Kind.Kind), r.namespace, step.Object.Name}
}

func (r *run) edit(s *side, step recovery.Step) {
	r.then(func() bool {
		stored := s.get(r.keyOf(step))
		if stored == nil {
			return true
		}
		o := *stored
		step.Edit().ApplyTo(&o)
		s.log("%s: recover is to %s %s", s.name, step.Verb, o.key())
		return s.admit(o)
	})
}

// take lines up a way's steps.
func (r *run) take(way recovery.Way, abort bool) {
	for _, step := range way.Steps {
		s := r.from
		if step.OnTarget {
			s = r.to
		}
		switch step.Verb {
		case recovery.Unpause:
			if step.OnTarget && !abort {
				r.then(r.to.takeIntoUse)
			}
			r.pause(s, false)
		case recovery.Remove:
			r.edit(s, step)
			r.then(func() bool {
				// The deletion is locked on the edit, which is made again if a finalizer has come back.
				s.change(r.keyOf(step), func(o *object) { o.Finalizers = nil })
				return r.deleteAnnotated(s, r.keyOf(step))
			})
		default:
			r.edit(s, step)
		}
	}
	// A clusterctl that lives on may leave more copies.
	survived := r.from.survivor != nil
	r.then(func() bool {
		switch r.end(); {
		case abort:
			r.unfinished = r.unfinished && survived
		case !way.MoveAgain:
			return r.to.takeIntoUse() && r.finish()
		}
		return true
	})
}

// finishRemovals is the runbook's first step by hand, on a target where recover --abort was killed.
func (s *side) finishRemovals(namespace string) {
	for _, o := range slices.Clone(s.objects) {
		if o.Namespace == namespace && o.DeletionTimestamp != nil && o.has(clusterctlv1.DeleteForMoveAnnotation) {
			s.change(o.key(), func(o *object) { o.Finalizers = nil })
		}
	}
}

// recoverAgain is what an operator is told to do after recover was killed: it ends the removal that it had begun.
func (s *side) recoverAgain(namespace string) {
	for _, o := range slices.Clone(s.objects) {
		if o.Namespace == namespace && o.Annotations[clusterv1.PausedAnnotation] == ippoolv1.PluginFieldManager && (o.kind != poolKind || len(s.all(addressKind)) == 0) {
			s.change(o.key(), func(o *object) { o.Finalizers, o.DeletionTimestamp = nil, &o.CreationTimestamp })
		}
	}
}
