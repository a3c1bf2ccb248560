// Package objects builds the objects that unit tests need.
package objects

import (
	"cmp"
	"fmt"
	"net/netip"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/uuid"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ipamv1 "sigs.k8s.io/cluster-api/api/ipam/v1beta2"

	ippoolv1 "github.com/cluster-api-ippool/ippool/api/v1beta1"
	"github.com/cluster-api-ippool/ippool/internal/network"
	"github.com/cluster-api-ippool/ippool/internal/provider"
	"github.com/cluster-api-ippool/ippool/internal/stored"
	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
)

// Group is that of the in-cluster provider.
const Group = "ipam.cluster.x-k8s.io"

// Meta returns metadata with a new UID.
func Meta(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name, UID: uuid.NewUUID()}
}

// Pool returns a wrapped InClusterIPPool on a network.
func Pool(namespace, name, network, addresses string) *provider.Pool {
	return PoolOf("InClusterIPPool", namespace, name, network, fmt.Sprintf(`{"addresses":[%q],"prefix":8}`, addresses))
}

// PoolOf returns a wrapped pool of any of the provider's kinds, with a spec in JSON.
func PoolOf(kind, namespace, name, network, spec string) *provider.Pool {
	obj := &unstructured.Unstructured{}
	utilruntime.Must(obj.UnmarshalJSON(fmt.Appendf(nil, `{"apiVersion":"%s/v1alpha2","kind":%q,"spec":%s}`, Group, kind, spec)))
	obj.SetNamespace(namespace)
	obj.SetName(name)
	obj.SetUID(uuid.NewUUID())
	obj.SetLabels(map[string]string{ippoolv1.NetworkLabel: network, ippoolv1.PoolLabel: ""})
	return provider.Read(obj)
}

// Claim returns a claim that wants an IP, or any if that is not set.
func Claim(pool *provider.Pool, name string, want stored.Want) *ipamv1.IPAddressClaim {
	claim := &ipamv1.IPAddressClaim{ObjectMeta: Meta(pool.GetNamespace(), name), Spec: ipamv1.IPAddressClaimSpec{PoolRef: pool.Ref().PoolRef()}}
	if want.Recorded {
		claim.Annotations = map[string]string{ippoolv1.RecordAnnotation: stored.Record(provider.RefTo(claim.Spec.PoolRef).String(), name, want.IP)}
	} else if want.IsSet() {
		claim.Annotations = map[string]string{ippoolv1.AddressAnnotation: want.IP.String()}
	}
	return claim
}

// Address returns a claim's address, as its provider makes it.
func Address(claim *ipamv1.IPAddressClaim, ip netip.Addr) *ipamv1.IPAddress {
	address := &ipamv1.IPAddress{ObjectMeta: Meta(claim.Namespace, claim.Name), Spec: ipamv1.IPAddressSpec{
		ClaimRef: ipamv1.IPAddressClaimReference{Name: claim.Name}, PoolRef: claim.Spec.PoolRef, Address: ip.String(),
	}}
	address.OwnerReferences = []metav1.OwnerReference{{APIVersion: ipamv1.GroupVersion.String(), Kind: provider.ClaimKind, Name: claim.Name, UID: claim.UID}}
	return address
}

// Cluster returns a Cluster with an endpoint that was picked by hand. It has the network label if a network is given.
func Cluster(namespace, name string, endpoint netip.Addr, network ...string) *clusterv1.Cluster {
	cluster := &clusterv1.Cluster{ObjectMeta: Meta(namespace, name)}
	cluster.Spec.ControlPlaneEndpoint.Host = endpoint.String()
	for _, value := range network {
		cluster.Labels = map[string]string{ippoolv1.NetworkLabel: value}
	}
	return cluster
}

// Machine returns a Machine of a Cluster that has an IP in its status.
func Machine(cluster *clusterv1.Cluster, name string, ip netip.Addr) *clusterv1.Machine {
	machine := &clusterv1.Machine{ObjectMeta: Meta(cluster.Namespace, name), Spec: clusterv1.MachineSpec{ClusterName: cluster.Name}}
	machine.Status.Addresses = clusterv1.MachineAddresses{{Address: name}, {Address: ip.String()}}
	return machine
}

// IP returns 10.0.0.n.
func IP(n int) netip.Addr {
	return netip.AddrFrom4([4]byte{10, 0, 0, byte(n)})
}

// Inventory returns one that has some pools, and other objects.
func Inventory(pools []*provider.Pool, others ...metav1.Object) *network.Inventory {
	inventory := network.NewInventory(func(ref ipamv1.IPPoolReference, namespace string) *provider.Pool {
		for _, pool := range pools {
			if pool.Ref().PoolRef() == ref && cmp.Or(pool.GetNamespace(), namespace) == namespace {
				return pool
			}
		}
		return nil
	})
	for _, pool := range pools {
		inventory.Change(nil, pool)
	}
	for _, obj := range others {
		inventory.Change(nil, obj)
	}
	return inventory
}

// Reservation returns an operator's reservation on a network.
func Reservation(name, network string, addresses ...string) *ippoolv1.IPReservation {
	r := &ippoolv1.IPReservation{ObjectMeta: Meta("", name), Spec: ippoolv1.IPReservationSpec{Addresses: addresses}}
	r.Labels = map[string]string{ippoolv1.NetworkLabel: network}
	return r
}

// IPs reads a list of IPs, ranges and CIDRs.
func IPs(list string) iprange.Set {
	set, err := iprange.ParseList(list)
	utilruntime.Must(err)
	return set
}
