package model

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/network"
	"github.com/cluster-api-ippool/ippool/internal/pool/move"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
)

type kind string

const (
	poolKind    kind = "pool"
	ippoolKind  kind = "IPPool"
	clusterKind kind = "Cluster"
	claimKind   kind = "claim"
	addressKind kind = "address"
	// nodeKind is for a machine that a restore knows nothing of.
	nodeKind kind = "Node"
)

// key names an object. An address has the name of its claim.
type key struct {
	kind            kind
	namespace, name string
}

func (k key) String() string { return fmt.Sprintf("%s %s/%s", k.kind, k.namespace, k.name) }

// object is an object of any kind. A stored one never changes: a write stores another.
type object struct {
	kind kind
	metav1.ObjectMeta
	// paused is spec.paused, and byClusterctl says who set it.
	paused, byClusterctl bool
	// owned and named say how a claim is tied to the Cluster.
	owned, named bool
	// tied is true for a claim with an owner that does not move.
	tied bool
	// changedAt is when a Cluster was paused, or a claim's owner was labelled to move.
	changedAt time.Time
	ip        netip.Addr

	served bool
	status ippoolv1.IPPoolStatus
}

func (o *object) key() key { return key{o.kind, o.Namespace, o.Name} }

func (o *object) has(annotation string) bool {
	_, ok := o.Annotations[annotation]
	return ok
}

// side is a management cluster.
type side struct {
	*world
	name         string
	objects      []*object
	reservations stored.Reservations
	manager      manager
	provider     ipam
	// lost is true once the side is gone for good, as it is when a backup is needed.
	lost bool
	// unused is true while the pool is one that GitOps made and nothing has paused.
	unused bool
}

func (s *side) get(k key) *object {
	for _, o := range s.objects {
		if o.kind == k.kind && o.Name == k.name && o.Namespace == k.namespace {
			return o
		}
	}
	return nil
}

func (s *side) all(k kind) []*object {
	var out []*object
	for _, o := range s.objects {
		if o.kind == k {
			out = append(out, o)
		}
	}
	return out
}

func (s *side) pool() *object {
	return s.get(key{poolKind, s.ref.Namespace, s.ref.Name})
}

func (s *side) serves() bool {
	pool := s.pool()
	return !s.lost && pool != nil && !pool.has(clusterv1.PausedAnnotation)
}

// put stores an object with no admission. One that is being deleted goes with its last finalizer.
func (s *side) put(o object) {
	old := s.get(o.key())
	i := slices.Index(s.objects, old)
	switch {
	case old == nil:
		s.uids++
		o.UID, o.CreationTimestamp, o.DeletionTimestamp = types.UID(fmt.Sprint("uid-", s.uids)), metav1.NewTime(s.now), nil
		s.objects = append(s.objects, &o)
	case o.DeletionTimestamp != nil && len(o.Finalizers) == 0:
		s.objects = slices.Delete(s.objects, i, i+1)
	default:
		s.objects[i] = &o
	}
	if o.kind == poolKind && o.has(clusterv1.PausedAnnotation) {
		s.unused = false
	}
	s.manager.dirty = true
	s.notifyProvider(old, &o)
}

// change writes to a stored object, if there is one.
func (s *side) change(k key, change func(*object)) {
	if current := s.get(k); current != nil {
		o := *current
		change(&o)
		s.put(o)
	}
}

func (s *side) delete(k key) {
	s.change(k, func(o *object) {
		if o.DeletionTimestamp == nil {
			o.DeletionTimestamp = new(metav1.NewTime(s.now))
		}
	})
}

// admit stores an object through the real fence. It fails, as a webhook does, if that needs a manager which is down.
func (s *side) admit(o object) bool {
	var old metav1.Object
	if current := s.get(o.key()); current != nil {
		old = current
		o.UID, o.CreationTimestamp, o.DeletionTimestamp = current.UID, current.CreationTimestamp, current.DeletionTimestamp
		o.served, o.status = current.served, current.status
	} else {
		o.UID, o.served, o.status = "", false, ippoolv1.IPPoolStatus{}
	}
	var edit objectmeta.Edit
	switch {
	case o.kind == poolKind && s.without != poolFence:
		edit = move.FencePool(s.ref, old, &o)
	case o.kind == claimKind && s.without != claimFence:
		edit = move.FenceClaim(s.ref, old, &o)
	case o.kind == ippoolKind:
		edit = move.FenceIPPool(old, &o)
	}
	if s.manager.down && !edit.IsEmpty() {
		return false
	}
	if o.kind == poolKind && !s.ClusterScoped && !edit.IsEmpty() && old != nil && stored.AnnotatedForMove(&o) && !stored.AnnotatedForMove(old) {
		s.reserve(network.Departure(s.reservations, s.ref, old, poolRange)...)
	}
	if edit.ApplyTo(&o); o.kind == claimKind && !s.manager.down {
		move.KeepRecord(old, &o).ApplyTo(&o)
	}
	s.put(o)
	return true
}
