package network

import (
	"cmp"
	"fmt"
	"iter"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"sync"

	"go4.org/netipx"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/third_party/forked/golang/btree"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

// Inventory indexes addresses, claims, pools, slices, Clusters and Machines by their IPs. It is safe for concurrent use.
//
// It keeps the objects that it is given, and works out their networks only when it is asked. So a label that changes needs no new index.
type Inventory struct {
	// poolOf returns the pool that a poolRef means in a namespace, or nil.
	poolOf func(ipamv1.IPPoolReference, string) *provider.Pool

	mu       sync.RWMutex
	entries  *btree.BTree[entry]
	claims   map[claimKey]*ipamv1.IPAddressClaim
	clusters map[types.NamespacedName]*clusterv1.Cluster
	// variables has the one that each IPAddressClaimTemplate fills, by its namespace and then its name.
	variables map[string]map[string]string
	// slices has each IPSlice, read as a pool.
	slices map[types.UID]*provider.Pool
	// lengths has those of the prefixes that any pool hands out, and that any slice is made of.
	lengths map[int]bool
	// reservations is by network, and covers by name.
	reservations map[string]stored.Reservations
	covers       map[string]iprange.Set
}

// entry is an IP that an object may take.
type entry struct {
	ip  netip.Addr
	obj metav1.Object
}

func (e entry) less(other entry) bool {
	if order := e.ip.Compare(other.ip); order != 0 || other.obj == nil {
		return order < 0
	}
	// An entry without an object is where a search begins. Addresses come first, since they say most.
	return e.obj == nil || cmp.Or(cmp.Compare(rank(e.obj), rank(other.obj)), cmp.Compare(e.obj.GetUID(), other.obj.GetUID())) < 0
}

func rank(obj metav1.Object) int {
	switch obj.(type) {
	case *ipamv1.IPAddress:
		return 0
	case *ipamv1.IPAddressClaim:
		return 1
	case *provider.Pool:
		return 2
	case *ippoolv1.IPPool, *ippoolv1.IPSlice:
		return 3
	default:
		return 4
	}
}

type claimKey struct {
	namespace, name string
	native          bool
}

// NewInventory returns an empty one that finds pools by poolOf.
func NewInventory(poolOf func(ref ipamv1.IPPoolReference, namespace string) *provider.Pool) *Inventory {
	return &Inventory{
		poolOf: poolOf, entries: btree.New(32, entry.less), claims: map[claimKey]*ipamv1.IPAddressClaim{},
		clusters: map[types.NamespacedName]*clusterv1.Cluster{}, variables: map[string]map[string]string{}, lengths: map[int]bool{}, slices: map[types.UID]*provider.Pool{},
		reservations: map[string]stored.Reservations{}, covers: map[string]iprange.Set{},
	}
}

// Change replaces an object, which must have a UID and must not be modified afterwards. Either side may be nil.
// It takes IPReservations and IPAddressClaimTemplates too. It returns the addresses that may have been taken or freed.
func (x *Inventory) Change(before, after metav1.Object) iprange.Set {
	if _, is := cmp.Or(before, after).(*ippoolv1.IPReservation); is {
		return x.changeReservation(before, after)
	}
	had, has := ipsOf(before), ipsOf(after)
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, ip := range had {
		x.entries.Delete(entry{ip: ip, obj: before})
	}
	for _, ip := range has {
		x.entries.ReplaceOrInsert(entry{ip: ip, obj: after})
	}
	x.file(before, false)
	x.file(after, true)
	switch _, isSlice := cmp.Or(before, after).(*ippoolv1.IPSlice); {
	case isSlice:
		return addressesOfSlice(before).Union(addressesOfSlice(after))
	case reach(before) != reach(after) && (before != nil && after != nil || isTemplate(cmp.Or(before, after))):
		return iprange.Everything
	case before != nil && after != nil && before.GetUID() == after.GetUID() && slices.Equal(had, has) && linkOf(before) == linkOf(after):
		return nil
	default:
		return iprange.Single(slices.Concat(had, has)...)
	}
}

// reach returns what of an object decides where the IPs of other objects count.
func reach(obj metav1.Object) string {
	switch obj := obj.(type) {
	case *provider.Pool:
		return obj.Network
	case *clusterv1.Cluster:
		return fmt.Sprint(networkOf(obj))
	case *ippoolv1.IPAddressClaimTemplate:
		return obj.Spec.Variable
	}
	return ""
}

func isTemplate(obj metav1.Object) bool {
	_, is := obj.(*ippoolv1.IPAddressClaimTemplate)
	return is
}

// linkOf returns what of a claim decides whom it blocks.
func linkOf(obj metav1.Object) string {
	if claim, ok := obj.(*ipamv1.IPAddressClaim); ok {
		return provider.ClusterOf(claim, claim.Spec.ClusterName)
	}
	return ""
}

// file adds an object to the tables beside the index, or takes it out.
func (x *Inventory) file(obj metav1.Object, exists bool) {
	switch obj := obj.(type) {
	case *ipamv1.IPAddressClaim:
		set(x.claims, claimKey{obj.Namespace, obj.Name, !provider.NativeKind(obj).Empty()}, obj, exists)
	case *clusterv1.Cluster:
		set(x.clusters, types.NamespacedName{Namespace: obj.Namespace, Name: obj.Name}, obj, exists)
	case *provider.Pool:
		x.lengths[obj.AllocationPrefix] = true
	case *ippoolv1.IPSlice:
		set(x.slices, obj.UID, provider.ReadSlice(obj), exists)
		for _, block := range blocksOf(obj) {
			x.lengths[block.Bits()] = true
		}
	case *ippoolv1.IPAddressClaimTemplate:
		if x.variables[obj.Namespace] == nil {
			x.variables[obj.Namespace] = map[string]string{}
		}
		set(x.variables[obj.Namespace], obj.Name, indexes.ReplaceAllString(strings.TrimSpace(obj.Spec.Variable), ""), exists)
	}
}

// indexes matches those in a variable's path. All items of a list count alike.
var indexes = regexp.MustCompile(`\[\d+\]`)

func set[K comparable, V any](table map[K]V, key K, value V, exists bool) {
	if exists {
		table[key] = value
	} else {
		delete(table, key)
	}
}

// All is a view of every network at once.
func (x *Inventory) All() View {
	return x.view(nil, func(Holder) bool { return true })
}

// On returns the view of a network. While a view is iterated, the inventory must not be changed or asked again.
func (x *Inventory) On(network string) View {
	return x.view(nil, func(h Holder) bool { return h.IsOn(network) })
}

// For returns a pool on its network. It goes by this version of the pool, which may be newer than the one that it knows.
func (x *Inventory) For(pool *provider.Pool) Pool {
	return Pool{
		View:        x.view(pool, func(h Holder) bool { return h.IsOn(pool.Network) && !h.surrounds(pool) }),
		Allocatable: pool.Bounds(), Withheld: stored.ExcludingOf(pool).Union(pool.Excluded), Bits: pool.AllocationPrefix,
		Reservations: Applying(x.ReservationsOn(pool.Network), pool.Ref(), pool, pool.Bounds()),
	}
}

func (x *Inventory) view(own *provider.Pool, counts func(Holder) bool) View {
	return func(r netipx.IPRange) iter.Seq[Holder] {
		return func(yield func(Holder) bool) {
			x.mu.RLock()
			defer x.mu.RUnlock()
			reader := newReader(x, own)
			var group []entry
			// flush reads the entries of one IP together, since a Machine's address counts only if its Cluster has no claim for it.
			flush := func() bool {
				holders := reader.read(group)
				group = group[:0]
				return !slices.ContainsFunc(holders, func(h Holder) bool { return counts(h) && h.Range().Overlaps(r) && !yield(h) })
			}
			more := true
			for _, part := range withPrefixes(r, x.lengths) {
				x.entries.AscendGreaterOrEqual(entry{ip: part.From()}, func(e entry) bool {
					if more = more && (len(group) == 0 || group[0].ip == e.ip || flush()); !more || !part.Contains(e.ip) {
						return false
					}
					group = append(group, e)
					return true
				})
			}
			if more {
				flush()
			}
		}
	}
}

// Instead returns the holders of what a claim on the pool would get with an IP, with these addresses and claims
// in place of those that the inventory has. The pool's own lists are taken from this version of it.
func (x *Inventory) Instead(pool *provider.Pool, ip netip.Addr, fresh []metav1.Object) (all []Holder) {
	p := x.For(pool)
	kept := slices.DeleteFunc(p.At(ip), func(h Holder) bool {
		return rank(h.Object) < rank(pool) || rank(h.Object) == rank(pool) && h.Pool == pool.Ref()
	})
	x.mu.RLock()
	defer x.mu.RUnlock()
	reader := newReader(x, pool)
	for _, obj := range append(fresh, pool) {
		for _, its := range ipsOf(obj) {
			all = append(all, reader.read([]entry{{ip: its, obj: obj}})...)
		}
	}
	return append(slices.DeleteFunc(all, func(h Holder) bool { return !h.IsOn(pool.Network) || !h.Range().Overlaps(iprange.Block(ip, p.Bits)) }), kept...)
}
