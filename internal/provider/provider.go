// Package provider knows the kinds of pool: which exist in a management cluster, and how each behaves.
package provider

import (
	"net/netip"
	"time"

	"go4.org/netipx"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/cluster-api-ippool/ippool/internal/util/iprange"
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
	// External is true if an outside system allocates, and so keeps two management clusters apart by itself.
	External bool
	// KeysOnUID is true if the provider finds an allocation by its claim's UID, which a move changes.
	KeysOnUID bool
	// KeysOnHostname is true if it finds one by HostnameAnnotation, or else by the claim's name in whichever namespace.
	// A hostname must end in DNSZone.
	KeysOnHostname bool
	DNSZone        string
	// ClaimFinalizer is the provider's finalizer on a claim, if taking it off and deleting the address is all of a release.
	ClaimFinalizer string
	// ExclusionsField is the list in the spec that has what the pool never hands out, if it is known to have one.
	ExclusionsField string
	// ReuseGracePeriod is how long the IP of a deleted claim goes to no other.
	ReuseGracePeriod time.Duration
	// RequestAnnotation is the annotation by which a claim asks the provider for an IP, if it has one. Such a provider
	// looks at a claim only while that has no status.
	RequestAnnotation string
	// Preallocated has the IPs that the pool's spec keeps for a claim, each with the claim's name.
	Preallocated map[netip.Addr]string
	// Cluster names the Cluster that the provider pauses the pool with, and without which it does not serve it.
	Cluster string
	// MatchesByName is true if the provider takes every claim for its own whose poolRef has the pool's name.
	MatchesByName bool
	// Needs are the objects in the pool's namespace without which the provider cannot serve it.
	Needs []Need
}

// CanBeSteered reports whether a claim can be given an IP of our choice.
func (o Observation) CanBeSteered() bool {
	return o.AddressesAreTheRecord || o.RequestAnnotation != ""
}

// Layout is where a pool lies in its network. What is unknown is empty.
type Layout struct {
	// Addresses are all that the pool spans, and Excluded those that it never hands out.
	Addresses, Excluded iprange.Set
	// Boundaries are the subnet's network and broadcast addresses, if the provider is known to skip them.
	Boundaries iprange.Set
	Gateway    netip.Addr
	// Prefix is the length of the subnet's prefix.
	Prefix int
	// OpenEnded is true if the pool also has a range without an end, which Addresses lacks.
	OpenEnded bool
	// AllocationPrefix is the length of the prefix that each claim gets, or zero if each gets one IP.
	AllocationPrefix int
}

// Allocatable returns the addresses that the pool may hand out.
func (l Layout) Allocatable() iprange.Set {
	all := l.Addresses.Without(l.Excluded).Without(l.Boundaries).Without(iprange.Single(l.Gateway))
	if l.AllocationPrefix == 0 {
		return all
	}
	var whole []netipx.IPRange
	for _, r := range all {
		for _, prefix := range r.Prefixes() {
			if prefix.Bits() <= l.AllocationPrefix {
				whole = append(whole, netipx.RangeOfPrefix(prefix))
			}
		}
	}
	return iprange.Of(whole...)
}

// Bounds is Allocatable if the pool hands out nothing else, and otherwise empty.
func (l Layout) Bounds() iprange.Set {
	if l.OpenEnded {
		return nil
	}
	return l.Allocatable()
}

// AllocationOf returns the IP in the IPAddress of a claim that has this IP: itself, or the first of its prefix.
func (l Layout) AllocationOf(ip netip.Addr) netip.Addr {
	return iprange.Block(ip, l.AllocationPrefix).From()
}

// Need is a Secret or a ConfigMap.
type Need struct {
	Kind, Name string
}

var known = map[schema.GroupKind]Provider{
	{Group: ipamGroup, Kind: "InClusterIPPool"}:           inCluster{},
	{Group: ipamGroup, Kind: "GlobalInClusterIPPool"}:     inCluster{},
	{Group: ipamGroup, Kind: "InfobloxIPPool"}:            infoblox{},
	{Group: ipamGroup, Kind: "NutanixIPPool"}:             nutanix{},
	{Group: ipamGroup, Kind: "NetBoxIPPool"}:              netBox{},
	{Group: ipamGroup, Kind: "GlobalNetBoxIPPool"}:        netBox{},
	{Group: ipamGroup, Kind: "InClusterPrefixPool"}:       inClusterPrefixes{},
	{Group: ipamGroup, Kind: "GlobalInClusterPrefixPool"}: inClusterPrefixes{},
	metal3Pool: metal3{},
	{Group: "infrastructure.cluster.x-k8s.io", Kind: "OpenStackFloatingIPPool"}: openStack{},
}

// For returns the provider of a kind, or the generic one.
func For(kind schema.GroupKind) Provider {
	if p, ok := known[kind]; ok {
		return p
	}
	return generic{}
}

// read returns a part of an object, such as its spec, as a T. It is the zero T if the object has none of that shape.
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
