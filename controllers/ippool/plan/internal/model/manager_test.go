package model

import (
	"regexp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/controllers/ippool/plan"
	"github.com/cluster-api-ippool/ippool/controllers/ippool/plan/internal/ledger"
)

// manager runs the real plan. Deciding is one step and each write another, so the world moves on in between.
type manager struct {
	down bool
	// dirty and due are a watch event and a requeue. The manager decides for no other reason.
	dirty  bool
	due    time.Time
	writes []write
	recall plan.Recall
}

// write is one request of a plan. If it is locked, it fails once the object has changed.
type write struct {
	seen   *object
	locked bool
	change func(*object)
	status bool
	// beside is true if change writes to another object than the one that was seen.
	beside bool
}

func (s *side) crashManager() {
	s.manager = manager{down: true}
	s.log("%s: the manager crashes", s.name)
}

func (s *side) restartManager() {
	if s.manager.down {
		s.manager = manager{dirty: true}
		s.log("%s: the manager starts", s.name)
	}
}

func (s *side) stepManager() bool {
	m := &s.manager
	switch {
	case m.down || s.lost:
		return false
	case len(m.writes) > 0:
		s.write()
		return true
	case !m.dirty && (m.due.IsZero() || m.due.After(s.now)):
		return false
	}
	if r := s.run; r != nil && r.from == s && !r.paused {
		r.excused = true
	}
	f := s.facts()
	p := plan.Decide(f)
	s.checkExplained(f, p)
	*m = manager{writes: s.writesOf(p), recall: p.Recall}
	if p.After > 0 {
		m.due = s.now.Add(p.After)
	}
	return true
}

func (s *side) write() {
	m := &s.manager
	w := m.writes[0]
	m.writes = m.writes[1:]
	k := w.seen.key()
	if stored := s.get(k); stored == nil || stored.UID != w.seen.UID || w.locked && stored != w.seen {
		m.writes, m.dirty = nil, true
		return
	}
	dirty := m.dirty
	if w.beside {
		w.change(nil)
	} else {
		s.change(k, w.change)
	}
	// The pass that follows a write of the status decides nothing new.
	m.dirty = dirty || !w.status
	if s.tracing && !w.status {
		s.log("%s: the manager writes %s: %s", s.name, k, describe(s.get(k)))
	}
}

func (s *side) writesOf(p plan.Plan) (writes []write) {
	edit := func(seen *object, locked bool, e plan.Edit) {
		if !e.IsEmpty() {
			writes = append(writes, write{seen: seen, locked: locked, change: func(o *object) { e.ApplyTo(o) }})
		}
	}
	edit(s.pool(), true, p.Pool)
	for _, c := range p.Claims {
		edit(s.get(key{claimKind, c.Claim.Namespace, c.Claim.Name}), false, c.Edit)
	}
	for _, a := range p.ReserveAddresses {
		writes = append(writes, write{seen: s.get(key{addressKind, a.Namespace, a.Name}), change: func(*object) {
			reservation := newObject(key{addressKind, "manager", "moved-" + a.IP.String()})
			if reservation.ip, reservation.Labels = a.IP, map[string]string{ippoolv1.MovedFromLabel: a.Namespace}; s.get(reservation.key()) == nil {
				s.put(reservation)
			}
		}, beside: true})
	}
	for _, a := range p.DeleteAddresses {
		writes = append(writes, write{seen: s.get(key{addressKind, a.Namespace, a.Name}), locked: true, change: func(o *object) {
			o.Finalizers, o.DeletionTimestamp = nil, &o.CreationTimestamp
		}})
	}
	for _, c := range p.FinalizeClaims {
		if len(c.Finalizers) > 0 {
			writes = append(writes, write{seen: s.get(key{claimKind, c.Namespace, c.Name}), change: func(o *object) { o.Finalizers = nil }})
		}
	}
	for _, step := range p.IPPools {
		seen := s.get(key{ippoolKind, step.IPPool.Namespace, step.IPPool.Name})
		edit(seen, true, step.Edit)
		if !sameConditions(seen.status, step.Status) {
			writes = append(writes, write{seen: seen, status: true, change: func(o *object) { o.status = step.Status }})
		}
	}
	return writes
}

func sameConditions(a, b ippoolv1.IPPoolStatus) bool {
	return slices.Equal(a.Conditions, b.Conditions)
}

func (s *side) facts() plan.Facts {
	f := plan.Facts{Now: s.now, Recall: new(s.manager.recall), Ref: s.ref, Kind: plan.Kind{
		Resource: "pools", ClusterScoped: s.ClusterScoped, MovesHierarchy: true, WakesClaims: true, AddressesAreTheRecord: true,
	}}
	for _, o := range s.objects {
		switch o.kind {
		case poolKind:
			f.Pool = &plan.Pool{ObjectMeta: o.ObjectMeta, Allocatable: poolRange}
			if s.without == listingRule {
				forgetListing(&f.Pool.ObjectMeta)
			}
		case ippoolKind:
			ippool := &ippoolv1.IPPool{ObjectMeta: o.ObjectMeta, Spec: ippoolv1.IPPoolSpec{Paused: &o.paused}, Status: o.status}
			if s.without == ledgerCheck {
				blindLedger(ippool)
			}
			f.IPPools = append(f.IPPools, plan.IPPool{IPPool: ippool})
		case claimKind:
			claim := plan.Claim{ObjectMeta: o.ObjectMeta, Served: o.served, Cluster: "cluster", NamesCluster: o.named}
			if o.tied {
				claim.Owners.Fate = plan.StaysBehind
			} else if o.owned {
				claim.Owners = plan.Owners{Fate: plan.Carried, LabelledAt: o.changedAt}
			}
			f.Claims = append(f.Claims, claim)
		case addressKind:
			f.Addresses = append(f.Addresses, plan.Address{ObjectMeta: o.ObjectMeta, Claim: o.Name, IP: o.ip})
		case clusterKind:
			f.Clusters = append(f.Clusters, plan.Cluster{
				Namespace: o.Namespace, Name: o.Name, Paused: o.paused, PausedByClusterctl: o.paused && o.byClusterctl,
				Deleting: o.DeletionTimestamp != nil, DeletedForMove: o.has(clusterctlv1.DeleteForMoveAnnotation),
				PausedAt: o.changedAt,
			})
		}
	}
	return f
}

// blindLedger takes the addresses out of a copied ledger, which is the same as not checking for them.
func blindLedger(ippool *ippoolv1.IPPool) {
	if l, err := ledger.Decode(ippool.Annotations[ippoolv1.LedgerAnnotation]); err == nil && l.IPPoolUID != ippool.UID {
		l.Own, l.Rest = ledger.Set{}, ledger.Set{}
		plan.Edit{Annotations: plan.Changes{ippoolv1.LedgerAnnotation: new(l.Encode())}}.ApplyTo(ippool)
	}
}

var blockedMember = regexp.MustCompile(`,"blocked":"\w+"`)

// forgetListing hides from the plan that it has blocked a run, so that it judges the run by the present alone.
func forgetListing(pool *metav1.ObjectMeta) {
	if marker, ok := pool.Annotations[ippoolv1.MarkerAnnotation]; ok {
		plan.Edit{Annotations: plan.Changes{ippoolv1.MarkerAnnotation: new(blockedMember.ReplaceAllString(marker, ""))}}.ApplyTo(pool)
	}
}

// isArriving reports whether the namespace's IPPool still has the ledger that it came with.
func (s *side) isArriving(namespace string) bool {
	ippool := s.get(ippoolIn(namespace))
	if ippool == nil {
		return true
	}
	l, err := ledger.Decode(ippool.Annotations[ippoolv1.LedgerAnnotation])
	return err == nil && l.IPPoolUID != ippool.UID
}
