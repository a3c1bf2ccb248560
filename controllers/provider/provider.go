// Package provider knows the kinds of pool: which exist in a management cluster, and how each behaves.
package provider

import (
	"net/netip"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/cluster-api-ippool/ippool/controllers/iprange"
)

// Provider is all that the controllers know about a kind of pool.
type Provider interface {
	// Observe reads a pool at its storage version. What it cannot read, it reports as unknown.
	Observe(pool *unstructured.Unstructured) Observation
}

// Observation is what a provider says about one pool. The zero value is the cautious default.
type Observation struct {
	// Total and Free are nil if unknown.
	Total, Free *int64
	Layout
	// NotReady is the provider's account of what is wrong, if anything.
	NotReady string
	// IgnoresPause says why the provider would not honour the paused annotation, if it would not.
	IgnoresPause string
	// WakesClaims is true if the provider looks at waiting claims when their pool is unpaused.
	WakesClaims bool
	// AddressesAreTheRecord is true if the provider keeps no allocation outside its IPAddress objects.
	AddressesAreTheRecord bool
	// KeysOnUID is true if the provider finds an allocation by its claim's UID, which a move changes.
	KeysOnUID bool
	// Needs are the objects in the pool's namespace without which the provider cannot serve it.
	Needs []Need
}

// Layout is where a pool lies in its network. What is unknown is empty.
type Layout struct {
	// Addresses are all that the pool spans, and Excluded those that it never hands out.
	Addresses, Excluded iprange.Set
	// Reserved are the subnet's own addresses, if the provider is known to skip them.
	Reserved iprange.Set
	Gateway  netip.Addr
	// Prefix is the length of the subnet's prefix.
	Prefix int
}

// Allocatable returns the addresses that the pool may hand out.
func (l Layout) Allocatable() iprange.Set {
	return l.Addresses.Without(l.Excluded).Without(l.Reserved).Without(iprange.Single(l.Gateway))
}

// Need is a Secret or a ConfigMap.
type Need struct {
	Kind, Name string
}

var known = map[schema.GroupKind]Provider{
	{Group: ipamGroup, Kind: "InClusterIPPool"}:                                 inCluster{},
	{Group: ipamGroup, Kind: "GlobalInClusterIPPool"}:                           inCluster{},
	{Group: ipamGroup, Kind: "InfobloxIPPool"}:                                  infoblox{},
	{Group: ipamGroup, Kind: "NutanixIPPool"}:                                   nutanix{},
	{Group: ipamGroup, Kind: "NetBoxIPPool"}:                                    netBox{},
	{Group: ipamGroup, Kind: "GlobalNetBoxIPPool"}:                              netBox{},
	{Group: metal3Group, Kind: "IPPool"}:                                        metal3{},
	{Group: "infrastructure.cluster.x-k8s.io", Kind: "OpenStackFloatingIPPool"}: openStack{},
}

// For returns the provider of a kind, or the generic one.
func For(kind schema.GroupKind) Provider {
	if p, ok := known[kind]; ok {
		return p
	}
	return generic{}
}

// read returns a pool's spec or status as a T. It is the zero T if the pool has none of that shape.
func read[T any](pool *unstructured.Unstructured, part string) T {
	var value, zero T
	fields, ok := pool.Object[part].(map[string]any)
	if !ok || runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &value) != nil {
		return zero
	}
	return value
}

// ranges returns the entries that can be read. The others are for the provider's own validation to refuse.
func ranges(entries ...string) iprange.Set {
	set, _ := iprange.Parse(entries...)
	return set
}
