package observe

import (
	"net/netip"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cluster-api-ippool/ippool/internal/pool/facts"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
)

// IPIndex finds the objects of every pool by an IP. An index of the cache would take several times the memory.
type IPIndex[T client.Object] struct {
	ipOf func(T) netip.Addr

	mu   sync.RWMutex
	byIP map[netip.Addr][]T
}

// NewAddressIndex returns an empty index of IPAddresses by their IP.
func NewAddressIndex() *IPIndex[*ipamv1.IPAddress] {
	return newIPIndex(func(address *ipamv1.IPAddress) netip.Addr { return facts.ParseAddress(address.Spec.Address) })
}

// NewClaimIndex returns an empty index of claims by the IP in their record or pin.
func NewClaimIndex() *IPIndex[*ipamv1.IPAddressClaim] {
	return newIPIndex(func(claim *ipamv1.IPAddressClaim) netip.Addr {
		return stored.WantOf(provider.RefTo(claim.Spec.PoolRef).String(), claim).IP
	})
}

func newIPIndex[T client.Object](ipOf func(T) netip.Addr) *IPIndex[T] {
	return &IPIndex[T]{ipOf: ipOf, byIP: map[netip.Addr][]T{}}
}

// OnAdd implements cache.ResourceEventHandler. The object must not be modified afterwards.
func (x *IPIndex[T]) OnAdd(obj any, _ bool) {
	x.OnUpdate(nil, obj)
}

// OnDelete implements cache.ResourceEventHandler.
func (x *IPIndex[T]) OnDelete(obj any) {
	if missed, ok := obj.(cache.DeletedFinalStateUnknown); ok {
		obj = missed.Obj
	}
	x.OnUpdate(obj, nil)
}

// OnUpdate implements cache.ResourceEventHandler. Either object may be nil.
func (x *IPIndex[T]) OnUpdate(before, after any) {
	x.mu.Lock()
	defer x.mu.Unlock()
	// Readers keep the slices that they were given, so none is changed in place.
	if gone, ok := before.(T); ok {
		ip := x.ipOf(gone)
		if x.byIP[ip] = without(x.byIP[ip], gone); len(x.byIP[ip]) == 0 {
			delete(x.byIP, ip)
		}
	}
	if added, ok := after.(T); ok {
		if ip := x.ipOf(added); ip.IsValid() {
			x.byIP[ip] = append(without(x.byIP[ip], added), added)
		}
	}
}

func without[T client.Object](objects []T, gone T) []T {
	return slices.DeleteFunc(slices.Clone(objects), func(obj T) bool { return obj.GetUID() == gone.GetUID() })
}

// With returns the objects that have the IP.
func (x *IPIndex[T]) With(ip netip.Addr) []T {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.byIP[ip]
}

// ClaimUID returns the UID of the claim that owns an address, or nothing.
func ClaimUID(address metav1.Object) types.UID {
	for _, owner := range address.GetOwnerReferences() {
		if owner.Kind == provider.ClaimKind {
			return owner.UID
		}
	}
	return ""
}
