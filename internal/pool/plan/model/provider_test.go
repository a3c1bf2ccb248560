package model

import (
	"net/netip"
	"slices"

	"go4.org/netipx"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/cluster-api-ippool/ippool/internal/network"
	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/pool/guard"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

// ipam behaves as the in-cluster provider does. It acts on events only, and its view of the pool lags
// by up to a second.
type ipam struct {
	seesPool, seesPause bool
	queue               []key
	// refused has the claims that it will try again after its backoff.
	refused []key
}

func (s *side) enqueue(claim key) {
	if !slices.Contains(s.provider.queue, claim) {
		s.provider.queue = append(s.provider.queue, claim)
	}
}

// notifyProvider is the provider's event filter. A claim's own pause hides that claim's events, and no others.
func (s *side) notifyProvider(old, o *object) {
	switch {
	case o.kind == claimKind && !o.has(clusterv1.PausedAnnotation):
		s.enqueue(o.key())
	case o.kind == addressKind && !s.ClusterScoped:
		s.enqueue(key{claimKind, o.Namespace, o.Name})
	case o.kind == clusterKind && !o.paused && (old == nil || old.paused):
		for _, claim := range s.all(claimKind) {
			if claim.named && claim.Namespace == o.Namespace {
				s.enqueue(claim.key())
			}
		}
	}
}

// syncProvider lets the provider's view of the pool catch up.
func (s *side) syncProvider() {
	p := &s.provider
	if s.serves() && (!p.seesPool || p.seesPause) {
		for _, claim := range s.all(claimKind) {
			s.enqueue(claim.key())
		}
	}
	p.seesPool, p.seesPause = s.pool() != nil, !s.serves()
}

func (s *side) stepProvider() bool {
	p := &s.provider
	if len(p.queue) == 0 || s.lost {
		return false
	}
	claim := s.get(p.queue[0])
	p.queue = p.queue[1:]
	if claim == nil {
		return true
	}
	cluster, deleting := s.get(clusterIn(claim.Namespace)), claim.DeletionTimestamp != nil
	address := s.get(key{addressKind, claim.Namespace, claim.Name})
	switch {
	case claim.named && (cluster == nil && !deleting || cluster != nil && cluster.paused):
	case len(claim.Finalizers) == 0:
		s.change(claim.key(), func(o *object) { o.Finalizers = []string{"provider"} })
	case p.seesPool && p.seesPause, !p.seesPool && !deleting:
	case deleting && address != nil:
		s.log("%s: the provider releases %s of %s", s.name, address.ip, claim.key())
		s.reach(releasedOnArrival, !p.seesPool || s.isArriving(claim.Namespace))
		s.change(address.key(), func(o *object) { o.Finalizers, o.DeletionTimestamp = nil, claim.DeletionTimestamp })
		s.enqueue(claim.key())
	case deleting:
		s.change(claim.key(), func(o *object) { o.Finalizers = nil })
	case address == nil:
		s.allocate(claim)
	case !claim.served:
		s.change(claim.key(), func(o *object) { o.served = true })
	}
	return true
}

var poolRange = iprange.Of(netipx.MustParseIPRange("10.0.0.1-10.0.3.255"))

// guard is the real guard on a new address. A refused claim is left to the manager to wake.
func (s *side) guard(claim *object, choice netip.Addr) (netip.Addr, error) {
	pool := facts.NewIndex(s.facts())
	if pool.Pool == nil {
		return choice, guard.Refusal("the pool no longer exists")
	}
	on := pool.OnNetwork()
	return guard.Decide(guard.Request{
		Claim:  network.Claim{Pool: s.ref, Namespace: claim.Namespace, Name: claim.Name, Want: stored.WantOf(s.ref.String(), claim)},
		Fenced: stored.PausedByUs(claim), Choice: choice, Replaceable: true,
	}, on, func(ip netip.Addr) ([]network.Holder, error) { return on.At(ip), nil })
}

func (s *side) allocate(claim *object) {
	ip := poolRange[0].From()
	for addresses := s.all(addressKind); slices.ContainsFunc(addresses, func(a *object) bool { return a.ip == ip }); {
		ip = ip.Next()
	}
	switch guarded, err := s.guard(claim, ip); {
	case s.without == addressGuard:
	case s.manager.down && s.without != reservationPolicy && s.reservations.IPs().Contains(ip):
		s.log("%s: the policy refuses %s", s.name, ip)
		s.provider.refused = append(s.provider.refused, claim.key())
		return
	case s.manager.down:
		s.reach(guardIsDown, guarded != ip && !s.reservations.IPs().Contains(ip))
	case err != nil:
		s.log("%s: the guard refuses: %v", s.name, err)
		if len(s.share()) == 0 {
			s.provider.refused = append(s.provider.refused, claim.key())
		}
		return
	default:
		ip = guarded
	}
	s.log("%s: the provider gives %s to %s", s.name, ip, claim.key())
	s.checkAllocation(claim, ip)
	address := newObject(key{addressKind, claim.Namespace, claim.Name})
	address.ip, address.Finalizers, address.OwnerReferences = ip, []string{"provider"}, []metav1.OwnerReference{{Kind: "Pool"}}
	s.put(address)
	s.change(claim.key(), func(o *object) { o.served = true })
}

// retryRefused stands for the end of the provider's backoff.
func (s *side) retryRefused() {
	for _, claim := range s.provider.refused {
		s.enqueue(claim)
	}
	s.provider.refused = nil
}
