package model

import (
	"cmp"
	"regexp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/pool/plan"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/stored/ledger"
	"github.com/cluster-api-ippool/ippool/internal/util/objectmeta"
)

// manager runs the real plan. Deciding is one step and each write another, so the world moves on in between.
type manager struct {
	down bool
	// dirty and due are a watch event and a requeue. The manager decides for no other reason.
	dirty bool
	due   time.Time
	// writes are those of the last plan that are still to be made.
	writes []pendingWrite
}

// pendingWrite has the object as it was seen, which stands for its resource version.
type pendingWrite struct {
	plan.Write
	seen *object
}

func (s *side) crashManager() {
	s.manager = manager{down: true}
	s.log("%s: the manager crashes", s.name)
}

func (s *side) restartManager() {
	if s.manager.down {
		s.manager = manager{dirty: true}
		s.retryRefused()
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
		r.unseen = true
	}
	f := s.facts()
	p := plan.Decide(f)
	s.checkExplained(f, p)
	*m = manager{}
	for _, w := range plan.InOrder(f, p) {
		// A change of counts alone would only make the schedules longer.
		if seen := s.get(keyOf(w)); w.Verb != plan.PatchStatus || !slices.Equal(seen.status.Conditions, w.Status.Conditions) {
			m.writes = append(m.writes, pendingWrite{Write: w, seen: seen})
		}
	}
	if p.After > 0 {
		m.due = s.now.Add(p.After)
	}
	return true
}

func keyOf(w plan.Write) key {
	k := key{ippoolKind, w.Object.GetNamespace(), w.Object.GetName()}
	switch w.Object.(type) {
	case *facts.Pool:
		k.kind = poolKind
	case *facts.Claim:
		k.kind = claimKind
	case *facts.Address:
		k.kind = addressKind
	}
	return k
}

// write makes the next write, as the API server would.
func (s *side) write() {
	m := &s.manager
	w := m.writes[0]
	m.writes = m.writes[1:]
	if w.Verb == plan.WriteReservation {
		if !s.reserve(w.Reservation) {
			m.writes, m.dirty = nil, true
		}
		return
	}
	k := w.seen.key()
	if current := s.get(k); current == nil || current.UID != w.seen.UID || w.Locked && current != w.seen {
		m.writes, m.dirty = nil, true
		return
	}
	dirty := m.dirty
	switch w.Verb {
	case plan.OwnAddress:
		s.change(k, func(o *object) { o.OwnerReferences = []metav1.OwnerReference{{Kind: s.ref.Kind}} })
	case plan.DeleteAddress:
		s.change(k, func(o *object) { o.Finalizers, o.DeletionTimestamp = nil, &o.CreationTimestamp })
	case plan.FinalizeClaim:
		s.change(k, func(o *object) { o.Finalizers = nil })
	case plan.PatchStatus:
		s.change(k, func(o *object) { o.status = w.Status })
	default:
		s.change(k, func(o *object) {
			if w.Edit.ApplyTo(o); w.Edit.Annotations[ippoolv1.LedgerAnnotation] != nil {
				o.ManagedFields = slices.DeleteFunc(slices.Clone(o.ManagedFields), stored.IsForeignLedgerOwner)
			}
		})
	}
	// The reconciler locks an IPPool's status on the version that its own patch gave.
	for i := range m.writes {
		if m.writes[i].seen == w.seen && w.Verb == plan.PatchIPPool {
			m.writes[i].seen = cmp.Or(s.get(k), w.seen)
		}
	}
	// The pass that follows a write of the status decides nothing new.
	m.dirty = dirty || w.Verb != plan.PatchStatus
	if s.tracing && w.Verb != plan.PatchStatus {
		s.log("%s: the manager writes %s: %s", s.name, k, describe(s.get(k)))
	}
}

func (s *side) facts() facts.Facts {
	f := facts.Facts{Now: s.now, Ref: s.ref, Reservations: s.reservations, Kind: facts.Kind{
		Resource: "pools", ClusterScoped: s.ClusterScoped, MovesHierarchy: true, WakesClaims: true, AddressesAreTheRecord: true,
	}}
	for _, o := range s.objects {
		switch o.kind {
		case poolKind:
			f.Pool = &facts.Pool{ObjectMeta: o.ObjectMeta, Allocatable: poolRange}
			if s.without == listingRule {
				forgetListing(&f.Pool.ObjectMeta)
			}
		case ippoolKind:
			ippool := &ippoolv1.IPPool{ObjectMeta: o.ObjectMeta, Spec: ippoolv1.IPPoolSpec{Paused: &o.paused}, Status: o.status}
			if s.without == ledgerCheck {
				blindLedger(ippool)
			}
			if s.without == restoreHold && stored.ReadLedger(s.ref.String(), ippool).Restored {
				accept(s.ref, &ippool.ObjectMeta)
			}
			f.IPPools = append(f.IPPools, facts.IPPool{IPPool: ippool, First: true})
		case claimKind:
			claim := facts.Claim{ObjectMeta: o.ObjectMeta, Served: o.served, Cluster: "cluster", NamesCluster: o.named}
			if o.tied {
				claim.Owners.Fate = facts.StaysBehind
			} else if o.owned {
				claim.Owners = facts.Owners{Fate: facts.Carried, LabelledAt: o.changedAt}
			}
			f.Claims = append(f.Claims, claim)
		case addressKind:
			f.Addresses = append(f.Addresses, facts.Address{ObjectMeta: o.ObjectMeta, Claim: o.Name, IP: o.ip})
		case clusterKind:
			f.Clusters = append(f.Clusters, facts.Cluster{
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
		objectmeta.Edit{Annotations: objectmeta.Changes{ippoolv1.LedgerAnnotation: new(l.Encode())}}.ApplyTo(ippool)
	}
}

var blockedMember = regexp.MustCompile(`,"blocked":"\w+"`)

// forgetListing hides from the plan that it has blocked a run, so that it judges the run by the present alone.
func forgetListing(pool *metav1.ObjectMeta) {
	if marker, ok := pool.Annotations[ippoolv1.MarkerAnnotation]; ok {
		objectmeta.Edit{Annotations: objectmeta.Changes{ippoolv1.MarkerAnnotation: new(blockedMember.ReplaceAllString(marker, ""))}}.ApplyTo(pool)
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
