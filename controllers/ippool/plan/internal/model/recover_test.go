package model

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"

	"github.com/cluster-api-ippool/ippool/internal/facts"
	"github.com/cluster-api-ippool/ippool/internal/metapatch"
	"github.com/cluster-api-ippool/ippool/internal/preflight"
)

// read returns what kubectl ippool recover reads of a namespace.
func (s *side) read(namespace string) preflight.Side {
	f := s.facts()
	side := preflight.Side{Namespace: namespace, Pools: []facts.Facts{f}}
	for _, o := range s.objects {
		if o.Namespace != namespace {
			continue
		}
		seen := preflight.Object{Kind: schema.GroupVersionKind{Group: "ipam.example.com", Kind: string(o.kind)}, ObjectMeta: o.ObjectMeta, Moves: o.kind == poolKind || o.kind == ippoolKind}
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
	recovery, err := preflight.Recover(r.from.read(t.namespace), r.to.read(t.namespace))
	way := recovery.Finish
	if abort {
		way = recovery.Abort
	}
	w.log("recover (abort=%t) finds %s at stage %s: %v, %v", abort, t.namespace, recovery.Stage, err, way.Refusal)
	if err != nil || way.Refusal != nil {
		return
	}
	// A stated limit: a pool that GitOps made on the target serves again once the move is called off.
	reached := !r.to.unused || recovery.Stage == preflight.Copying
	if pool := r.to.facts(); abort && w.GitOps > 0 && reached && len(pool.Addresses) == 0 && !facts.NewIndex(pool).Marker.Standby {
		w.pastLimits = true
	}
	for _, step := range way.Steps {
		s, k := r.from, key{kind(step.Object.Kind.Kind), t.namespace, step.Object.Name}
		if step.OnTarget {
			s = r.to
		}
		if step.Verb == preflight.Unpause {
			if step.OnTarget && !abort {
				r.then(r.to.takeIntoUse)
			}
			r.pause(s, false)
			continue
		}
		r.then(func() bool {
			if s.get(k) == nil {
				return true
			}
			o := *s.get(k)
			metapatch.Edit{Annotations: metapatch.Changes{clusterctlv1.DeleteForMoveAnnotation: new("")}}.ApplyTo(&o)
			return s.admit(o)
		})
		r.deleteAnnotated(s, k)
	}
	r.then(func() bool {
		switch w.run = nil; {
		case abort:
			t.unfinished = false
		case !way.MoveAgain:
			return r.to.takeIntoUse() && r.finish()
		}
		return true
	})
	w.run = r
}

// finishRemovals is the runbook's first step by hand, on a target where recover --abort was killed.
func (s *side) finishRemovals(namespace string) {
	for _, o := range slices.Clone(s.objects) {
		if o.Namespace == namespace && o.DeletionTimestamp != nil && o.has(clusterctlv1.DeleteForMoveAnnotation) {
			s.change(o.key(), func(o *object) { o.Finalizers = nil })
		}
	}
}
