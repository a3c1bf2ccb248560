package observe

import (
	"net/netip"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"

	"github.com/cluster-api-ippool/ippool/internal/facts"
)

// IPIndex finds the IPAddresses of every pool by their IP. An index of the cache would take several times the memory.
// The zero value is empty.
type IPIndex struct {
	mu   sync.RWMutex
	byIP map[netip.Addr][]*ipamv1.IPAddress
}

// Replace takes one address out and puts another in. Either may be nil. They must not be modified afterwards.
func (x *IPIndex) Replace(before, after *ipamv1.IPAddress) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.byIP == nil {
		x.byIP = map[netip.Addr][]*ipamv1.IPAddress{}
	}
	// Readers keep the slices that they were given, so none is changed in place.
	if before != nil {
		ip := facts.ParseAddress(before.Spec.Address)
		x.byIP[ip] = slices.DeleteFunc(slices.Clone(x.byIP[ip]), func(a *ipamv1.IPAddress) bool { return a.UID == before.UID })
		if len(x.byIP[ip]) == 0 {
			delete(x.byIP, ip)
		}
	}
	if after != nil {
		ip := facts.ParseAddress(after.Spec.Address)
		x.byIP[ip] = append(slices.Clip(x.byIP[ip]), after)
	}
}

// With returns the addresses that have the IP.
func (x *IPIndex) With(ip netip.Addr) []*ipamv1.IPAddress {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.byIP[ip]
}

// ClaimKind is the kind of Cluster API's claims.
const ClaimKind = "IPAddressClaim"

// ClaimUID returns the UID of the claim that owns an address, or nothing.
func ClaimUID(address metav1.Object) types.UID {
	for _, owner := range address.GetOwnerReferences() {
		if owner.Kind == ClaimKind {
			return owner.UID
		}
	}
	return ""
}
