package model

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/network"
	"github.com/cluster-api-ippool/ippool/internal/plugin/restore"
	"github.com/cluster-api-ippool/ippool/internal/plugin/split"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
)

// reserve writes reservations as the API server would, and reports whether each was as it had been read.
func (s *side) reserve(changes ...stored.ReservationChange) bool {
	for _, c := range changes {
		var current *ippoolv1.IPReservation
		if i, found := s.reservations.Find(c.Object().Name); found {
			current = s.reservations[i].IPReservation
		}
		if c.Before == nil && current != nil || c.Before != nil && c.Before.IPReservation != current {
			return false
		}
		if c.After != nil && c.After.Reason() == ippoolv1.Moved && s.without == reservations {
			c.After = &stored.Reservation{IPReservation: c.After.IPReservation}
		}
		if s.uids++; c.Before == nil {
			c.After.UID = types.UID(fmt.Sprint("uid-", s.uids))
		}
		if s.reservations = s.reservations.With(c); s.without != reservations {
			s.manager.dirty = true
		}
		if s.retryRefused(); s.tracing {
			s.log("%s: %s has %s", s.name, c.Object().Name, cmp.Or(c.After, &stored.Reservation{}).IPs)
		}
	}
	return true
}

// share returns what the side's pool may give to new claims.
func (s *side) share() iprange.Set {
	if s.pool() == nil {
		return nil
	}
	return poolRange.Without(network.Applying(s.reservations, s.ref, s.pool(), poolRange).IPs())
}

// On implements split.Inventory.
func (s *side) On(string) network.View {
	if s.pool() == nil {
		return network.ViewOf(nil)
	}
	return facts.NewIndex(s.facts()).OnNetwork().View
}

// ReservationsOn implements split.Inventory.
func (s *side) ReservationsOn(string) stored.Reservations {
	return s.reservations
}

func (s *side) site() split.Site {
	site := split.Site{ID: types.UID(s.name), Inventory: s}
	if s.pool() != nil {
		site.Pool = new(s.facts())
	}
	return site
}

// shareOrRemake is what happens between moves.
func (w *world) shareOrRemake(t *tenant, r *rand.Rand) {
	switch away := w.other(t.home); {
	case w.run != nil, w.survivor != nil, w.restoring, slices.ContainsFunc(w.tenants, func(t *tenant) bool { return t.unfinished }):
	case w.Splits && w.Shared:
		w.startSplit(t.home, int64(100+r.IntN(500)))
	case w.Remakes && !w.ClusterScoped && away.pool() == nil && len(away.reservations) > 0:
		w.log("%s: GitOps makes the pool again", away.name)
		if away.put(newObject(key{poolKind, w.ref.Namespace, w.ref.Name})); away.get(ippoolIn(t.namespace)) == nil {
			away.put(newObject(ippoolIn(t.namespace)))
		}
		w.createClaim(&tenant{namespace: t.namespace, home: away}, r)
	}
}

// startSplit lines up kubectl ippool split, which reads both sides for each of its writes, and can be killed between any two.
func (w *world) startSplit(source *side, count int64) {
	r, settled := &run{tenant: &tenant{}, from: source, to: w.other(source), recovers: true}, false
	w.log("split gives %d IPs to %s", count, r.to.name)
	var step func() bool
	step = func() bool {
		divided, err := split.OfPool(r.from.site(), r.to.site())
		var p split.Plan
		if err == nil {
			p, err = split.Decide(divided, count)
		}
		standby := slices.IndexFunc(w.sides[:], func(s *side) bool { return s.pool() != nil && facts.NewIndex(s.facts()).Marker.Standby && !s.serves() })
		switch next := p.Next; {
		case err != nil:
			w.log("split refuses: %v", err)
			r.end()
		case next == nil && standby < 0:
			w.divided = len(divided.OpenOnBoth()) == 0
			r.to.unused = false
			r.end()
		case (next == nil || next.Frees) && !settled:
			w.tick()
			settled = true
		case next == nil:
			w.log("%s: split ends the standby", w.sides[standby].name)
			w.sides[standby].change(w.sides[standby].pool().key(), func(o *object) {
				objectmeta.Edit{Annotations: objectmeta.Changes{clusterv1.PausedAnnotation: nil}}.ApplyTo(o)
			})
		case len(next.Source) > 0:
			w.divided, settled = false, false
			r.from.reserve(next.Source...)
		default:
			w.divided, settled = false, false
			r.to.reserve(next.Target...)
		}
		r.then(step)
		return true
	}
	w.run = r
	r.then(step)
}

// forgetSinceBackup leaves the IPs that were handed out since the backup to machines that no claim stands for.
func (w *world) forgetSinceBackup() {
	for _, k := range slices.SortedFunc(maps.Keys(w.inUse), func(a, b key) int { return cmp.Compare(a.name, b.name) }) {
		ip := w.inUse[k]
		i := slices.IndexFunc(w.backup, func(o *object) bool {
			return o.kind == addressKind && o.ip == ip || o.kind == claimKind && ip.IsValid() && stored.RecordedIP(w.ref.String(), o) == ip
		})
		if i < 0 || w.backup[i].Name != k.name {
			delete(w.inUse, k)
		}
		if i < 0 && ip.IsValid() {
			w.inUse[key{nodeKind, k.namespace, k.name}] = ip
		}
	}
}

// resumeRestored is kubectl ippool resume on a pool that shows Restored.
func (s *side) resumeRestored(namespace string) {
	ippool := s.get(ippoolIn(namespace))
	if ippool == nil || s.pool() == nil {
		return
	}
	if c := meta.FindStatusCondition(ippool.status.Conditions, ippoolv1.PausedCondition); c == nil || c.Reason != ippoolv1.RestoredReason {
		return
	}
	if !s.restoring {
		s.fail(goesOn, "%s has moved to %s, and shows Restored", namespace, s.name)
	}
	s.log("%s: the operator resumes the restored pool", s.name)
	var nodes []corev1.Node
	for _, ip := range s.inUse {
		nodes = append(nodes, corev1.Node{Status: corev1.NodeStatus{Addresses: []corev1.NodeAddress{{Address: ip.String()}}}})
	}
	s.reserve(restore.Reserve(s.facts(), restore.Unknown(s.facts(), nodes))...)
	s.change(ippool.key(), func(o *object) { accept(s.ref, &o.ObjectMeta) })
}

func accept(ref provider.Ref, ippool *metav1.ObjectMeta) {
	objectmeta.Edit{Annotations: objectmeta.Changes{ippoolv1.LedgerAnnotation: new(stored.ReadLedger(ref.String(), ippool).Accept(ippool))}}.ApplyTo(ippool)
	ippool.ManagedFields = nil
}
