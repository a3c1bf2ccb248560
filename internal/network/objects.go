package network

import (
	"encoding/json"
	"maps"
	"net/netip"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
	"github.com/cluster-api-ippool/ippool/internal/util/message"
)

// This file says which IPs each kind of object takes.

// ipsOf returns those that an object may take, in order.
func ipsOf(obj metav1.Object) (ips []netip.Addr) {
	switch obj := obj.(type) {
	case *ipamv1.IPAddress:
		ips = append(ips, iprange.ParseAddress(obj.Spec.Address))
	case *ipamv1.IPAddressClaim:
		ips = append(ips, wantOf(obj).IP)
	case *provider.Pool:
		for _, h := range OfPool(obj, obj.Preallocated) {
			ips = append(ips, h.IP)
		}
	case *ippoolv1.IPPool:
		for _, h := range OfIPPool(obj) {
			ips = append(ips, h.IP)
		}
	case *ippoolv1.IPSlice:
		for _, block := range blocksOf(obj) {
			ips = append(ips, block.Addr())
		}
	case *clusterv1.Cluster:
		for _, a := range addressesOf(obj) {
			ips = append(ips, a.ip)
		}
	case *clusterv1.Machine:
		for _, a := range obj.Status.Addresses {
			ips = append(ips, parse(a.Address))
		}
	}
	slices.SortFunc(ips, netip.Addr.Compare)
	return slices.DeleteFunc(slices.Compact(ips), func(ip netip.Addr) bool { return !ip.IsValid() })
}

// parse returns the invalid IP for a text that is none, such as a DNS name.
func parse(text string) netip.Addr {
	ip, _ := iprange.ParseIP(text)
	return ip
}

func wantOf(claim *ipamv1.IPAddressClaim) stored.Want {
	return stored.WantOf(provider.RefTo(claim.Spec.PoolRef).String(), claim)
}

// clusterAddress is an IP that a Cluster has. One in a variable counts only if an IPAddressClaimTemplate fills that.
type clusterAddress struct {
	ip       netip.Addr
	use      Use
	variable string
}

func addressesOf(cluster *clusterv1.Cluster) []clusterAddress {
	all := []clusterAddress{{ip: parse(cluster.Spec.ControlPlaneEndpoint.Host), use: Endpoint}}
	for key, list := range cluster.Annotations {
		if strings.HasPrefix(key, ippoolv1.AddressesAnnotationPrefix) {
			for _, text := range message.Names(list) {
				all = append(all, clusterAddress{ip: parse(text), use: ClusterAddress})
			}
		}
	}
	for _, claimed := range stored.ClaimedBy(cluster) {
		for _, ip := range claimed.IPs {
			all = append(all, clusterAddress{ip: ip, use: ClusterAddress})
		}
	}
	// A variable is JSON of any shape.
	var search func(path string, value any)
	search = func(path string, value any) {
		switch value := value.(type) {
		case string:
			for _, ip := range iprange.ParseAny(value).Each(ippoolv1.MaxClaimCount) {
				all = append(all, clusterAddress{ip: ip, use: ClusterAddress, variable: path})
			}
		case []any:
			for _, item := range value {
				search(path, item)
			}
		case map[string]any:
			for name, field := range value {
				search(path+"."+name, field)
			}
		}
	}
	for _, v := range cluster.Spec.Topology.Variables {
		var value any
		if json.Unmarshal(v.Value.Raw, &value) == nil {
			search(v.Name, value)
		}
	}
	return all
}

// networkOf returns the network of a Cluster, which may be nil, and of its Machines.
func networkOf(cluster *clusterv1.Cluster) (network string, anywhere bool) {
	if cluster == nil {
		return "", true
	}
	network, labelled := cluster.Labels[ippoolv1.NetworkLabel]
	return network, !labelled
}

// reader turns entries into holders, under the inventory's lock.
type reader struct {
	*Inventory
	// own, if not nil, stands for the pool of its name. ownRef is that name.
	own    *provider.Pool
	ownRef provider.Ref
	// holders is used again for each IP.
	holders []Holder
}

func newReader(x *Inventory, own *provider.Pool) *reader {
	r := &reader{Inventory: x, own: own}
	if own != nil {
		r.ownRef = own.Ref()
	}
	return r
}

// read returns the holders among the entries of one IP, in which Clusters and Machines come last. They are valid until the next call.
func (r *reader) read(entries []entry) []Holder {
	r.holders = r.holders[:0]
	for _, e := range entries {
		switch obj := e.obj.(type) {
		case *ipamv1.IPAddress:
			claim := r.claims[claimKey{obj.Namespace, obj.Spec.ClaimRef.Name, !provider.NativeKind(obj).Empty()}]
			if claim != nil && claim.Spec.PoolRef != obj.Spec.PoolRef {
				claim = nil
			}
			r.addInPool(Holder{Use: Address, IP: e.ip, Namespace: obj.Namespace, Claim: obj.Spec.ClaimRef.Name, Object: obj, Claimant: claim}, obj.Spec.PoolRef)
		case *ipamv1.IPAddressClaim:
			h, _ := OfClaim(obj, wantOf(obj))
			h.Claimant = obj
			r.addInPool(h, obj.Spec.PoolRef)
		case *provider.Pool:
			r.addInPool(ofPoolAt(obj, e.ip), obj.Ref().PoolRef())
		case *ippoolv1.IPPool:
			for _, p := range obj.Spec.PreAllocations {
				if parse(p.Address) == e.ip {
					r.addInPool(Holder{Use: Preallocation, IP: e.ip, Namespace: obj.Namespace, Claim: p.ClaimName, Object: obj}, provider.NamedPool(obj))
				}
			}
		case *ippoolv1.IPSlice:
			r.addSlice(obj, e.ip)
		case *clusterv1.Cluster:
			if use, counts := r.useBy(obj, e.ip); counts {
				r.addUnclaimed(Holder{Use: use, IP: e.ip, Namespace: obj.Namespace, Cluster: obj.Name, Object: obj})
			}
		case *clusterv1.Machine:
			r.addUnclaimed(Holder{Use: MachineAddress, IP: e.ip, Namespace: obj.Namespace, Cluster: obj.Spec.ClusterName, Object: obj})
		}
	}
	return r.holders
}

// ofPoolAt is OfPool for an IP that the pool is known to list.
func ofPoolAt(pool *provider.Pool, ip netip.Addr) Holder {
	h := Holder{Use: GracePeriod, IP: ip, Namespace: pool.GetNamespace(), Claim: pool.Preallocated[ip], Object: pool}
	if h.Claim != "" {
		h.Use = Preallocation
	}
	return h
}

// addInPool gives a holder its pool and its network. One whose pool does not exist is on the default network.
func (r *reader) addInPool(h Holder, ref ipamv1.IPPoolReference) {
	pool := r.own
	if h.Pool = r.ownRef; pool == nil || ref != h.Pool.PoolRef() || h.Pool.Namespace != "" && h.Pool.Namespace != h.Namespace {
		pool, h.Pool = r.poolOf(ref, h.Namespace), provider.RefTo(ref)
		if h.Pool.Namespace = h.Namespace; pool != nil {
			h.Pool.Namespace = pool.GetNamespace()
		}
	}
	if pool != nil {
		h.Network, h.Wrapped, h.Bits = pool.Network, pool.Wrapped, pool.AllocationPrefix
	}
	if h.Claimant != nil {
		h.Cluster = provider.ClusterOf(h.Claimant, h.Claimant.Spec.ClusterName)
	}
	r.holders = append(r.holders, h)
}

func (r *reader) addUnclaimed(h Holder) {
	if !slices.ContainsFunc(r.holders, func(other Holder) bool {
		return other.Claimant != nil && other.Namespace == h.Namespace && other.Cluster == h.Cluster
	}) {
		h.Network, h.Anywhere = networkOf(r.clusters[types.NamespacedName{Namespace: h.Namespace, Name: h.Cluster}])
		r.holders = append(r.holders, h)
	}
}

// useBy returns the first way in which a Cluster uses an IP.
func (r *reader) useBy(cluster *clusterv1.Cluster, ip netip.Addr) (Use, bool) {
	for _, a := range addressesOf(cluster) {
		if a.ip == ip && (a.variable == "" || r.fills(cluster.Namespace, a.variable) || r.fills(cluster.GetClassKey().Namespace, a.variable)) {
			return a.use, true
		}
	}
	return "", false
}

func (r *reader) fills(namespace, variable string) bool {
	return slices.Contains(slices.Collect(maps.Values(r.variables[namespace])), variable)
}
