package facts

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/network"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/stored/ledger"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

// Index is the facts by namespace, with each address classed and our annotations read.
type Index struct {
	Facts
	// Marker is the one on the pool, and MarkerOrigin says where that was written.
	Marker       stored.Marker
	MarkerOrigin stored.Origin
	// Namespaces has those with an IPPool, a claim, an address or a hold, in order.
	Namespaces []*Namespace
	// Present has the IP of every address, but for those that clusterctl has begun to delete.
	Present ledger.Set
	// Departed are the addresses of that class, in order.
	Departed []*Address
	// Applying are the reservations that keep the pool from handing out IPs.
	Applying stored.Reservations
	// Stopping are the claims that keep the pool paused, because their provider must offer them no more IPs.
	Stopping []Binding

	byName map[string]*Namespace
	// onNetwork and passedOver are set by the first calls to OnNetwork and PassedOver.
	onNetwork  *network.Pool
	passedOver *iprange.Set
}

// addressClass is what an address is to its pool.
type addressClass int

const (
	// bound has a claim.
	bound addressClass = iota
	// releasing has a claim that has been deleted, and not by clusterctl.
	releasing
	// departed has none. An earlier release made it to keep an IP taken that is live in another management cluster.
	departed
	// orphan has none for any other reason.
	orphan
)

func classOf(address *Address, claim *Claim) addressClass {
	switch {
	case claim != nil && stored.DeletedForGood(claim):
		return releasing
	case claim != nil:
		return bound
	case stored.MovedFrom(address) != "":
		return departed
	default:
		return orphan
	}
}

// NewIndex indexes facts, which must not change while the index is in use.
func NewIndex(f Facts) *Index {
	x, pool := &Index{Facts: f, byName: map[string]*Namespace{}}, f.Ref.String()
	if f.Pool != nil {
		x.Marker, x.MarkerOrigin = stored.ReadMarker(pool, f.Pool)
		x.Applying = network.Applying(f.Reservations, f.Ref, f.Pool, f.Pool.Allocatable)
	}
	for i, h := range x.Marker.Holds {
		x.add(h.Namespace).StoredHold = &x.Marker.Holds[i]
	}
	for i, ippool := range f.IPPools {
		x.add(ippool.Namespace).offer(&f.IPPools[i], stored.ReadLedger(pool, ippool))
	}
	x.indexAddresses()
	for i := range f.Claims {
		claim := &f.Claims[i]
		ns := x.add(claim.Namespace)
		b := Binding{Claim: claim, Address: ns.bound[claim.Name], Want: stored.WantOf(pool, claim)}
		for j := 0; j < len(f.IPPools) && b.Address == nil && !b.Want.IsSet(); j++ {
			b.Want = network.Preallocated(f.IPPools[j].IPPool, claim)
		}
		ns.Claims = append(ns.Claims, b)
	}
	if ns := x.byName[f.Ref.Namespace]; ns != nil {
		ns.Clusters = make([]Cluster, 0, len(f.Clusters))
	}
	for _, cluster := range f.Clusters {
		if ns := x.byName[cluster.Namespace]; ns != nil {
			ns.Clusters = append(ns.Clusters, cluster)
		}
	}
	x.Namespaces = slices.SortedFunc(maps.Values(x.byName), func(a, b *Namespace) int { return cmp.Compare(a.Name, b.Name) })
	for _, ns := range x.Namespaces {
		slices.SortFunc(ns.Claims, func(a, b Binding) int { return cmp.Compare(a.Name, b.Name) })
		slices.SortFunc(ns.Orphans, func(a, b *Address) int { return cmp.Compare(a.Name, b.Name) })
		slices.SortFunc(ns.Clusters, func(a, b Cluster) int { return cmp.Compare(a.Name, b.Name) })
	}
	for _, ns := range x.Namespaces {
		for _, claim := range ns.Claims {
			if stored.HasAnnotation(claim, ippoolv1.RefusedAnnotation) && x.IsWrapped() && x.IsRefused(claim) && stored.RefusedIPs(claim).Count() >= stored.MaxRefusals {
				x.Stopping = append(x.Stopping, claim)
			}
		}
	}
	return x
}

func (x *Index) add(name string) *Namespace {
	if x.byName[name] == nil {
		x.byName[name] = &Namespace{Name: name, bound: map[string]*Address{}}
	}
	return x.byName[name]
}

func (x *Index) indexAddresses() {
	claims := make(map[types.NamespacedName]*Claim, len(x.Claims))
	for i := range x.Claims {
		claims[x.Claims[i].key()] = &x.Claims[i]
	}
	present := make([]netip.Addr, 0, len(x.Addresses))
	own, released := map[*Namespace][]netip.Addr{}, map[*Namespace][]netip.Addr{}
	for i := range x.Addresses {
		address := &x.Addresses[i]
		if !stored.DeletedForMove(address) {
			present = append(present, address.IP)
		}
		claim := claims[types.NamespacedName{Namespace: address.Namespace, Name: address.Claim}]
		switch class := classOf(address, claim); class {
		case departed:
			x.Departed = append(x.Departed, address)
		case orphan:
			ns := x.add(address.Namespace)
			ns.Orphans = append(ns.Orphans, address)
		case bound, releasing:
			ns := x.add(address.Namespace)
			ns.bound[claim.Name] = address
			if !stored.DeletedForMove(address) && !stored.DeletedForMove(claim) {
				own[ns] = append(own[ns], address.IP)
			}
			if class == releasing {
				released[ns] = append(released[ns], address.IP)
			}
		}
	}
	slices.SortFunc(x.Departed, func(a, b *Address) int { return a.IP.Compare(b.IP) })
	x.Present = ledger.SetOf(present...)
	for ns := range own {
		ns.Own, ns.Releasing = ledger.SetOf(own[ns]...), ledger.SetOf(released[ns]...)
	}
}

// Namespace returns one of Namespaces, or nil.
func (x *Index) Namespace(name string) *Namespace {
	return x.byName[name]
}

// IsWrapped reports whether the pool has an IPPool that is there to stay.
func (x *Index) IsWrapped() bool {
	return slices.ContainsFunc(x.IPPools, func(p IPPool) bool { return !stored.DeletedForGood(p) })
}

// PoolMoves reports whether clusterctl would take the concrete pool along.
func (x *Index) PoolMoves() bool {
	return x.Kind.MovesHierarchy || x.Pool.Owners.Fate == Carried || stored.HasMoveLabel(x.Pool)
}

// IsReleasable reports whether the claim has been deleted, and the manager could finish what its provider has begun.
func (x *Index) IsReleasable(claim Binding) bool {
	return x.Kind.AddressesAreTheRecord && stored.DeletedForGood(claim.Claim)
}

// Remembered returns the IPs of the claims that have lost their addresses, in the namespaces that have an IPPool.
// Only a claim's record keeps such an IP, so a target must wait for the claim.
func (x *Index) Remembered() ledger.Set {
	var ips []netip.Addr
	for _, ns := range x.Namespaces {
		for _, claim := range ns.Claims {
			if ns.IPPool != nil && claim.LostAddress() {
				ips = append(ips, claim.Want.IP)
			}
		}
	}
	return ledger.SetOf(ips...)
}
