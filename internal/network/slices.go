package network

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

// Nothing tells which IPs of a Cluster's range are live, so all of them are taken: for any claim but those on a pool that lies in it.

// addressesOfSlice returns nothing unless the object is an IPSlice.
func addressesOfSlice(obj metav1.Object) (addresses iprange.Set) {
	if slice, is := obj.(*ippoolv1.IPSlice); is {
		addresses, _ = iprange.Parse(slice.Spec.Addresses...)
	}
	return addresses
}

// blocksOf returns the prefixes under which a slice is filed.
func blocksOf(slice *ippoolv1.IPSlice) (blocks []netip.Prefix) {
	for _, r := range addressesOfSlice(slice) {
		blocks = r.AppendPrefixes(blocks)
	}
	return blocks
}

func (r *reader) addSlice(slice *ippoolv1.IPSlice, ip netip.Addr) {
	for _, block := range blocksOf(slice) {
		if block.Addr() == ip {
			r.holders = append(r.holders, Holder{
				Use: Slice, IP: ip, Bits: block.Bits(), Network: slice.Labels[ippoolv1.NetworkLabel], Wrapped: true,
				Pool:      provider.Ref{Group: provider.SliceKind.Group, Kind: provider.SliceKind.Kind, Namespace: slice.Namespace, Name: slice.Name},
				Namespace: slice.Namespace, Cluster: slice.Labels[clusterv1.ClusterNameLabel], Object: slice,
			})
		}
	}
}

// IsIn reports whether a pool has been found to lie in the IPSlice of that name.
func IsIn(pool metav1.Object, slice provider.Ref) bool {
	return stored.IsInSlice(pool) && pool.GetNamespace() == slice.Namespace && pool.GetLabels()[ippoolv1.InSliceLabel] == stored.Token(slice.Name)
}

func (h Holder) surrounds(pool *provider.Pool) bool {
	return h.Use == Slice && IsIn(pool, h.Pool)
}

// Slices returns every IPSlice, read as a pool.
func (x *Inventory) Slices() []*provider.Pool {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return slices.Collect(maps.Values(x.slices))
}

// Rival says what else has one of a slice's addresses, as in "10.0.0.7 is taken by claim a", or returns nothing.
// pools are all pools and slices, of which isOwn accepts those of the slice's own Cluster.
func (x *Inventory) Rival(slice *provider.Pool, pools []*provider.Pool, isOwn func(*provider.Pool) bool) string {
	namespace, cluster := slice.GetNamespace(), slice.GetLabels()[clusterv1.ClusterNameLabel]
	own, rivals := map[provider.Ref]bool{}, []string{}
	for _, pool := range pools {
		shared := pool.Allocatable().Intersect(slice.Addresses)
		if own[pool.Ref()] = len(shared) > 0 && (pool.Ref() == slice.Ref() || IsIn(pool, slice.Ref()) || isOwn(pool)); len(shared) == 0 || own[pool.Ref()] || pool.Network != slice.Network {
			continue
		}
		what := pool.Ref().Title()
		if cmp.Or(pool.GetNamespace(), namespace) != namespace {
			what = "a pool or a slice in another namespace"
		} else if name := pool.GetLabels()[clusterv1.ClusterNameLabel]; name != "" {
			what += " of Cluster " + name
		}
		rivals = append(rivals, message.List(shared.Strings())+" is in "+what)
	}
	if len(rivals) > 0 {
		return slices.Min(rivals)
	}
	for h := range x.On(slice.Network).In(slice.Addresses) {
		if !own[h.Pool] && h.Use != Slice && (h.Namespace != namespace || h.Cluster != cluster) {
			return h.IP.String() + " " + h.Describe(slice.Ref(), namespace)
		}
	}
	return ""
}

// Intruder is Rival for a slice that exists. It counts only what is sure to be a second use of an address.
func (x *Inventory) Intruder(slice *provider.Pool) string {
	for h := range x.On(slice.Network).In(slice.Addresses) {
		if h.Use == Slice && h.Pool != slice.Ref() || h.Use == Address && h.Namespace != slice.GetNamespace() {
			return iprange.Of(h.Range()).Intersect(slice.Addresses).String() + " " + h.Describe(slice.Ref(), slice.GetNamespace())
		}
	}
	return ""
}
