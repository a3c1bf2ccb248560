package guard

import (
	"fmt"
	"iter"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"

	"github.com/cluster-api-ippool/ippool/internal/network"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

// AdmittedFor is longer than the API server takes to store an address that the guard has let through.
const AdmittedFor = 30 * time.Second

// shownFor is how long an address stays on the list although this replica's cache has it. Another API server may be that far behind.
const shownFor = time.Second

// maxListed keeps lost addresses from filling the annotation that has the list.
const maxListed = 300

// Server is the API server, as far as one request needs it.
type Server interface {
	// Reread returns an address or a claim as it is now, or nil if it is gone.
	Reread(obj metav1.Object) (metav1.Object, error)
	// Claim returns the claim of that kind and name, or nil.
	Claim(ref corev1.ObjectReference) (*ipamv1.IPAddressClaim, error)
	// Labelled returns the stored addresses that have a value of the ip label.
	Labelled(token string) ([]metav1.Object, error)
	// Admitted reads the list of admitted addresses. Admit replaces it, or returns false if somebody else has since.
	Admitted() ([]stored.Admission, error)
	Admit(all []stored.Admission) (bool, error)
}

// IsPlain reports whether the provider may have its choice without a lock. Its own worker waits to see each address
// before it makes the next, so only another pool or another kind of claim could get that IP at the same moment.
// It reads the list of admitted addresses, since the provider may have seen an address go that the inventory knows nothing of.
func IsPlain(r Request, pool *provider.Pool, inventory *network.Inventory, others iter.Seq[*provider.Pool], server Server) bool {
	on := inventory.For(pool)
	if r.Fenced || r.Want.IsSet() || len(provider.NativeKinds(pool.GroupKind)) > 0 || on.Obstacle(r.Claim, r.Choice, on.At(r.Choice)) != "" {
		return false
	}
	choice := iprange.Of(iprange.Block(r.Choice, on.Bits))
	for other := range others {
		if other.Network == pool.Network && other.Allocatable().Overlaps(choice) && other.Ref() != r.Pool {
			return false
		}
	}
	recent, err := server.Admitted()
	return err == nil && !slices.ContainsFunc(recent, func(a stored.Admission) bool { return a.Lost && a.Takes(pool.Network, choice[0]) })
}

// IsNeeded reports whether the provider, left to itself, could hand out an IP from which the guard would keep a claim.
// It leaves out a pool whose range only an outside system knows.
func IsNeeded(pool *provider.Pool, inventory *network.Inventory, others iter.Seq[*provider.Pool]) bool {
	for other := range others {
		if (pool.Wrapped || other.Wrapped) && len(pool.Shares(other)) > 0 {
			return true
		}
	}
	on := inventory.For(pool)
	// A reserved IP counts even while a claim has it, since that may be deleted.
	if reserved := on.Reservations.IPs().Overlaps(on.Allocatable); reserved || len(on.Allocatable) == 0 {
		return reserved
	}
	for h := range on.In(on.PassedOver(pool.Ref())) {
		if pool.Wrapped || h.Wrapped {
			return true
		}
	}
	return false
}

// Admit is Decide for a guard whose inventory may lag, beside others that decide at the same moment.
//
// An address that was let through is on the list of admitted ones until it has been stored with the ip label. The list is read
// first and written last, so of two guards that pick one IP, the second sees the first or must start again.
func Admit(r Request, pool *provider.Pool, inventory *network.Inventory, server Server, now time.Time) (netip.Addr, error) {
	for {
		recent, err := server.Admitted()
		if err != nil {
			return netip.Addr{}, err
		}
		recent = slices.DeleteFunc(recent, func(a stored.Admission) bool {
			return now.Sub(a.At) > AdmittedFor || !a.Lost && (a.Claim.UID == r.Reference.UID || now.Sub(a.At) > shownFor && isShown(a, inventory))
		})
		ip, err := Decide(r, inventory.For(pool), func(ip netip.Addr) ([]network.Holder, error) { return confirm(ip, pool, inventory, server, recent) })
		if err != nil {
			return ip, err
		}
		done, err := server.Admit(append(recent, stored.Admission{Network: pool.Network, IP: ip, Bits: pool.AllocationPrefix, Claim: r.Reference, At: now}))
		if done || err != nil {
			return ip, err
		}
	}
}

// Lose lists the IP of a claim whose address is about to be deleted, or returns a Refusal.
// The provider takes that IP for free at once, which may be before an inventory has the claim's record.
func Lose(claim corev1.ObjectReference, ip netip.Addr, pool *provider.Pool, server Server, now time.Time) error {
	for {
		recent, err := server.Admitted()
		if err != nil {
			return err
		}
		recent = slices.DeleteFunc(recent, func(a stored.Admission) bool { return now.Sub(a.At) > AdmittedFor || a.Claim.UID == claim.UID })
		if len(recent) >= maxListed {
			return Refusal(fmt.Sprintf("too many addresses of live claims are being deleted to keep their IPs: delete the claims instead, or try again in %s", AdmittedFor))
		}
		done, err := server.Admit(append(recent, stored.Admission{Network: pool.Network, IP: ip, Bits: pool.AllocationPrefix, Claim: claim, At: now, Lost: true}))
		if done || err != nil {
			return err
		}
	}
}

func isShown(a stored.Admission, inventory *network.Inventory) bool {
	for h := range inventory.On(a.Network)(iprange.Block(a.IP, 0)) {
		if h.Use == network.Address && provider.ClaimUID(h.Object) == a.Claim.UID {
			return true
		}
	}
	return false
}

// confirm returns who has one IP now.
func confirm(ip netip.Addr, pool *provider.Pool, inventory *network.Inventory, server Server, recent []stored.Admission) ([]network.Holder, error) {
	fresh, err := server.Labelled(stored.IPToken(pool.Network, ip))
	if err != nil {
		return nil, err
	}
	// What the inventory has may have been released. A claim may have got its record just as it lost its address.
	var cached []metav1.Object
	for _, h := range inventory.For(pool).At(ip) {
		if h.Use == network.Address {
			cached = append(cached, h.Object)
		}
		if h.Claimant != nil && !slices.Contains(cached, metav1.Object(h.Claimant)) {
			cached = append(cached, h.Claimant)
		}
	}
	for _, obj := range cached {
		if current, err := server.Reread(obj); err != nil {
			return nil, err
		} else if current != nil {
			fresh = append(fresh, current)
		}
	}
	holders := inventory.Instead(pool, ip, fresh)
	for _, a := range recent {
		if !a.Takes(pool.Network, iprange.Block(ip, pool.AllocationPrefix)) {
			continue
		}
		claim, err := server.Claim(a.Claim)
		if err != nil {
			return nil, err
		}
		switch {
		case claim == nil || claim.UID != a.Claim.UID || stored.IsDeleting(claim):
		case a.Lost:
			holders = append(holders, inventory.Instead(pool, ip, []metav1.Object{claim})...)
		default:
			unstored := &ipamv1.IPAddress{ObjectMeta: metav1.ObjectMeta{Namespace: claim.Namespace}}
			unstored.Spec = ipamv1.IPAddressSpec{ClaimRef: ipamv1.IPAddressClaimReference{Name: claim.Name}, PoolRef: claim.Spec.PoolRef, Address: a.IP.String()}
			holders = append(holders, inventory.Instead(pool, ip, []metav1.Object{unstored})...)
		}
	}
	return holders, nil
}
